"""One node's run with a built-in learner, the same in a process and in the simulator."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import cast

from p2pdml.data.schema import Schema, Totals, agree_schema, check_fits
from p2pdml.data.shares import Share
from p2pdml.errors import InputError
from p2pdml.learners.base import Concludes, HasMoments, HasRateScale, HasSpace, Learner, Task
from p2pdml.learners.catalogue import make_learner, sub_model_count
from p2pdml.models.layout import vector_size
from p2pdml.models.radon import radon_number
from p2pdml.options.learner import KERNEL_LEARNERS, LINEAR_LEARNERS, LearnerOptions
from p2pdml.options.run import RunOptions
from p2pdml.protocol.outer_step import anneal_gain
from p2pdml.protocol.progress import get_mean_step_ratio
from p2pdml.runtime.coverage import make_class_mask
from p2pdml.runtime.member import Member, Pause, Steps
from p2pdml.runtime.rates import get_rate_scale
from p2pdml.runtime.saved import FORMAT_VERSION, SavedModel, read_model
from p2pdml.runtime.scoring import score
from p2pdml.runtime.serial import centralise
from p2pdml.runtime.terms import Opening


class Job:
    """Trains on `share`; a coordinator has none. `is_local` says that no byte leaves the host."""

    schema: Schema
    learner: Learner

    def __init__(
        self,
        member: Member,
        share: Share | None,
        *,
        is_local: bool,
        on_predictions: Callable[[list[str]], None] | None = None,
    ) -> None:
        self._member = member
        self._share = share
        self._is_local = is_local
        self._on_predictions = on_predictions

    def run(self) -> Steps[None]:
        member, share, options = self._member, self._share, self._member.options
        opening = yield from self._open()
        self.learner = self._make_learner(opening)
        is_serial, is_private = options.protocol == "serial", options.epsilon is not None
        yield from member.enrol(
            self.learner.adapter,
            weight=self._get_weight(opening),
            total_steps=share.steps if share else 0,
            moments=self.learner.moments if isinstance(self.learner, HasMoments) else None,
            class_mask=make_class_mask(
                share.get_classes(self.schema) if share and not is_private else ()
            ),
            # These learners' steps are bounded, so a large one comes from the data.
            may_diverge=options.learner not in (*LINEAR_LEARNERS, *KERNEL_LEARNERS),
            can_rewind=not is_private,
        )
        member.counts.drifts = list(share.drifts) if share and not member.node.id else []
        if is_serial:
            yield from centralise(member, self.learner, self.schema, share)
        elif share:
            while not (yield from self._train(share)):
                pass
        sub_models = None
        if isinstance(self.learner, Concludes) and member.counts.examples:
            sub_models = self.learner.conclude()
        yield from member.finish(sub_models)

    def test(self) -> dict[str, float]:
        share = self._share
        return score(self.learner, self.schema, share.test_batches(self.schema)) if share else {}

    def saved_model(self) -> SavedModel:
        options = self._member.options
        chosen = {f.name: getattr(options, f.name) for f in dataclasses.fields(LearnerOptions)}
        # These shape the training, not the model.
        chosen.update(height=None, epsilon=None, privacy_delta=None, clip=None)
        parameters = self._member.replica.space.dump(self.learner.adapter.read())
        return SavedModel(FORMAT_VERSION, chosen, self.schema, self._is_local, parameters)

    def _open(self) -> Steps[Opening]:
        member, share, options = self._member, self._share, self._member.options
        totals = share.totals() if share else None
        if totals and options.epsilon is not None:
            totals = totals.without_statistics()
        if share and share.steps is None and options.protocol in ("serial", "at-end"):
            raise InputError(f"--protocol {options.protocol} needs data that ends; give a file")
        opening = yield from member.open(
            built_in=True,
            totals=totals,
            examples=(share and share.examples) or 0,
            most_steps=(share and share.steps) or 0,
            planned_examples=((share and share.steps) or 0) * options.batch_size,
        )
        # An earlier release's checkpoint has no `planned_examples`, and keeps its own length.
        if share and opening.planned_examples:
            share.set_pooled_row_count(opening.examples)
        assert opening.totals is not None
        self.schema, self._start = settle_schema(opening.totals, options)
        if totals:
            check_fits(totals, self.schema)
        return opening

    def _get_weight(self, opening: Opening) -> float:
        """Return the weight per step that gives each row of the network the same influence."""
        share, batch_size = self._share, self._member.options.batch_size
        if share is None or share.steps == 0:
            return 0.0
        if not (share.steps and share.examples and opening.planned_examples):
            return batch_size
        return share.examples * opening.planned_examples / (share.steps * opening.examples)

    def _get_rate_scale(self) -> float:
        if not isinstance(self.learner, HasRateScale):
            return 1.0
        return get_rate_scale(self._member.options, self._member.count_learners())

    def _make_learner(self, opening: Opening) -> Learner:
        options, share = self._member.options, self._share
        task = Task(
            self.schema.features,
            len(self.schema.classes),
            options.seed,
            max(0, self._member.node.id),
            share.examples if share else 0,
            share.steps if share else 0,
        )
        learner = build_learner(options, task, opening.examples, is_local=self._is_local)
        if self._start:
            self._start.load_into(learner)
        return learner

    def _train(self, share: Share) -> Steps[bool]:
        """Train from `gate.steps` on. Return False if a reconciliation moves that position."""
        member, learn = self._member, self.learner.learn
        gate, counts, node = member.gate, member.counts, member.node
        # This loop runs for every example, so it looks nothing up that it need not.
        is_timed, stepped, on_predictions = (
            member.options.timed,
            Pause.STEPPED,
            self._on_predictions,
        )
        step_count, total_steps = gate.steps, share.steps
        # Rates and running means follow the steps of the averaged model, not this site's own.
        sites = member.replica.sites.values()
        step_ratio = get_mean_step_ratio(sites, gate.progress.length) if total_steps else 1.0
        rate_scale = self._get_rate_scale() if total_steps else 1.0
        scalable = cast(HasRateScale, self.learner)
        for x, y in share.batches(self.schema, step_count):
            if not gate.is_open() or node.is_closed:
                member.raise_if_stopped()
                yield from member.wait(gate.is_open)
            if gate.steps != step_count:
                return False
            if on_predictions:
                on_predictions(self.schema.labels(self.learner.predict(x)))
            if rate_scale > 1:
                scalable.rate_scale = anneal_gain(rate_scale, gate.tick / gate.progress.length)
            step_count += 1
            loss, errors = learn(x, y, 1 + int(gate.tick * step_ratio))
            counts.examples += len(y)
            if loss or errors:
                counts.errors += errors
                counts.loss += loss
            if is_timed:
                yield Pause.WORK
            gate.step(step_count == total_steps)
            yield stepped
        yield from member.wait(gate.is_open)
        return gate.steps == step_count


def settle_schema(pooled: Totals, options: RunOptions) -> tuple[Schema, SavedModel | None]:
    """The run's schema, and the model that it starts from, if there is one."""
    start = read_model(Path(options.start_from)) if options.start_from else None
    # A model that goes on training must see its features scaled as before.
    return start.schema if start else agree_schema(pooled, options), start


def build_learner(
    options: RunOptions, task: Task, pooled_examples: int, *, is_local: bool
) -> Learner:
    """A node's learner. Refuses one that does not go with the run's aggregate."""
    at_end = options.protocol == "at-end"
    keeps_means = options.learner in ("one-class", "density") or options.averaged
    if options.start_from and (keeps_means or (options.learner == "mlp" and not task.classes)):
        raise InputError(
            "this learner keeps means over all its steps, which --start-from would erase by "
            "counting from 1 again; train it anew on all the data"
        )
    learner = make_learner(options, task, at_end=at_end, local=is_local)
    if options.aggregate == "mean":
        return learner
    if isinstance(learner.adapter, HasSpace):
        raise InputError(
            f"--aggregate {options.aggregate} needs models of a fixed size, and support vectors "
            "are not; add --fourier-features 1024"
        )
    parameters = vector_size(learner.adapter.layout)
    if options.aggregate == "radon" and at_end:
        count = sub_model_count(parameters, options.nodes, pooled_examples, options.height)
        return make_learner(options, task, at_end=True, sub_models=count, local=is_local)
    if options.aggregate == "radon":
        check_radon_number(parameters, round(options.nodes * options.fraction))
    return learner


def check_radon_number(parameters: int, models: int) -> None:
    if models < (needed := radon_number(parameters)):
        raise InputError(
            f"a Radon point of {parameters:,} parameters takes {needed:,} models, and each "
            f"sync would have {models}; add nodes, use --aggregate median, or let a built-in "
            "learner fit several models a node with --protocol at-end"
        )
