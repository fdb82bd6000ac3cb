"""A node as its learner sees it: agree, enrol a model, step, finish.

Whatever has to wait is a generator that yields `Pause.WAIT`. A process drives it by sleeping until
the network has news, and the simulator by moving its clock, so both run this same code.
"""

import copy
import hashlib
import math
from collections.abc import Callable, Generator
from enum import Enum, auto
from functools import partial
from typing import Any, TypeVar

import numpy as np

from p2pdml.errors import Error, InputError
from p2pdml.learners.base import Adapter, HasFrozen, HasSpace, Moments
from p2pdml.models.layout import Layout, Vector, vector_dtype, vector_size
from p2pdml.models.moments import MomentSpace
from p2pdml.models.space import Model, Space
from p2pdml.models.vectors import VectorSpace
from p2pdml.names import is_coordinator, node_name
from p2pdml.network.frames import MAX_MESSAGE_BYTES
from p2pdml.network.ledger import Ledger
from p2pdml.options.run import RunOptions
from p2pdml.protocol.anchor import Anchor
from p2pdml.protocol.gate import Gate, Post
from p2pdml.protocol.lineage import Lineage
from p2pdml.protocol.messages import MAX_COUNT
from p2pdml.protocol.moments import MomentPublisher, MomentReplica
from p2pdml.protocol.node import Node
from p2pdml.protocol.progress import Progress, SitePlan, get_effective_learner_count
from p2pdml.protocol.publisher import Publisher
from p2pdml.protocol.replica import Replica, Standing
from p2pdml.protocol.sizing import is_large, piece_bytes
from p2pdml.protocol.threshold import make_threshold
from p2pdml.runtime import coverage, terms
from p2pdml.runtime.checkpoint import Checkpoint
from p2pdml.runtime.corruption import Misreporter
from p2pdml.runtime.report import TIMELINE_POINTS, NodeReport, Sample
from p2pdml.runtime.terms import Claim, ModelTerms, Opening, seal, unseal


class Pause(Enum):
    WAIT = auto()
    # The learner has done a step's work, and has yet to check its model.
    WORK = auto()
    STEPPED = auto()


T = TypeVar("T")
Steps = Generator[Pause, None, T]


class Relay:
    """Stands in for a model on a coordinator, which only adds up drifts."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def read(self) -> Vector:
        return np.zeros(vector_size(self.layout), vector_dtype(self.layout))

    def write(self, vector: Vector) -> None:
        pass


class Member:
    gate: Gate
    replica: Replica

    def __init__(
        self,
        node: Node,
        options: RunOptions,
        ledger: Ledger,
        post: Post,
        time_s: Callable[[], float],
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.node = node
        self.options = options
        self.counts = copy.deepcopy(checkpoint.report) if checkpoint else NodeReport(node.id)
        self.is_enrolled = False
        self.started_at_s = self.waiting_since_s = 0.0
        self._ledger = ledger
        self._post = post
        self._time_s = time_s
        self._resumes_from = checkpoint
        self._sample_gap = 0.0
        self._misreports_by = 1.0
        self.counts.has_started = self.counts.has_finished = False
        self.counts.timeline, self.counts.shortfalls, self.counts.missing_data = [], [], None
        ledger.restore(self.counts.ledger)

    def start(self) -> None:
        """Call on the network's thread, before any link is up."""
        self.node.start(self._resumes_from.agreed if self._resumes_from else None)

    def wait(self, condition: Callable[[], bool]) -> Steps[None]:
        if condition():
            return
        self.node.is_learner_waiting, self.waiting_since_s = True, self._time_s()
        while not condition():
            self.raise_if_stopped()
            yield Pause.WAIT
        self.node.is_learner_waiting = False

    def raise_if_stopped(self) -> None:
        if self.node.is_closed:
            raise self.node.failure or Error(f"{node_name(self.node.id)} has left the network")

    def agree(self, topic: str, content: bytes, *, only_to_root: bool = False) -> Steps[bytes]:
        agreements = self.node.agreements
        self._post(partial(agreements.offer, topic, content, only_to_root))
        if self.is_enrolled:
            self.gate.block()
        yield from self.wait(lambda: topic in agreements.results)
        return agreements.gathered.pop(topic, b"") if only_to_root else agreements.results[topic]

    def open(self, *, built_in: bool, **offer: Any) -> Steps[Opening]:
        """Wait for the whole roster, compare settings, and pool the `Opening` fields offered."""
        if is_coordinator(self.node.id) and not built_in:
            # It cannot know what else the users' programs will agree on.
            self._post(self.node.agreements.abstain)
        own = Claim(self.node.id, terms.shared_settings(self.options, built_in=built_in))
        opening = unseal(
            (yield from self.agree(terms.OPENING, seal(Opening([own], **offer)))), Opening
        )
        terms.check_settings(own, opening.settings)
        return opening

    def enrol(
        self,
        adapter: Adapter | None,
        *,
        weight: float,
        total_steps: int | None,
        moments: Moments | None = None,
        class_mask: bytes = b"",
        may_diverge: bool = True,
        can_rewind: bool = False,
    ) -> Steps[None]:
        """Begin syncing a model, and return once it is the network's. A relay passes None.

        `can_rewind` says that the learner follows when `gate.steps` is lowered.
        """
        options, site = self.options, SitePlan(total_steps, float(weight), class_mask)
        if adapter is None:
            agreed = unseal((yield from self.agree(terms.MODEL, b"")), ModelTerms)
            terms.check_layout(agreed.layouts[0], agreed.layouts)
            adapter = Relay(agreed.layouts[0].value)
            space = make_space(adapter, options)
        else:
            space = make_space(adapter, options)
            agreed = yield from self._agree_on_model(adapter, space, site)
        if self._resumes_from:
            adapter.write(space.load(self._resumes_from.model))
        self._adapter, model = adapter, adapter.read()
        self.replica = replica = self._make_replica(space, model, site, agreed)
        replica.can_rewind = can_rewind
        is_vector = isinstance(space, VectorSpace)
        publisher = Publisher(
            adapter, replica, model, options.protocol, may_diverge=may_diverge and is_vector
        )
        del model
        moment_replica = self._make_moment_replica(adapter.layout, site) if is_vector else None
        if moment_replica and not moments:
            moment_replica.tick = MAX_COUNT  # No round needs to wait for this node.
        large = is_large(_model_bytes(adapter.layout))
        alike = len(agreed.starts) == 1
        progress = Progress(total_steps, replica.lineage.length)
        replica.tick = progress.get_tick(replica.step)
        self._post(
            partial(self.node.attach, replica, moment_replica, is_large=large, starts_alike=alike)
        )
        yield from self.wait(lambda: self.node.syncer is not None)
        assert self.node.syncer is not None
        self.gate = Gate(
            publisher,
            MomentPublisher(moments, moment_replica) if moments and moment_replica else None,
            replica,
            self.node.syncer,
            options,
            self._post,
            progress=progress,
        )
        self._resumes_from = None
        self.counts.total_steps, self.counts.has_started = total_steps, True
        self.started_at_s, self.is_enrolled = self._time_s(), True
        self.misreport(self._misreports_by)
        yield from self.wait(self.gate.is_open)

    def finish(self, sub_models: list[Model] | None = None) -> Steps[None]:
        """Relay until all nodes are done, and take the final model."""
        gate, syncer = self.gate, self.node.syncer
        assert syncer is not None
        self._post(self.node.agreements.abstain)
        gate.flush()
        merged_fraction, is_represented = coverage.measure_own(gate, self.replica)
        if merged_fraction < 1:
            self._post(partial(syncer.announce_shortfall, merged_fraction, is_represented))
        self.replica.anchor = self._make_anchor()
        gate.finish([model * self._misreports_by for model in sub_models or ()])
        yield from self.wait(lambda: self.node.is_closed)
        if self.node.failure or self.node.lost is None:
            self.raise_if_stopped()
        gate.take_result()
        counts = self.counts
        counts.training_s = self._time_s() - self.started_at_s
        if not is_coordinator(self.node.id):
            counts.model_digest = _digest(self.replica.space.dump(self._adapter.read()))
        counts.shortfalls, counts.missing_data = coverage.assess(
            self.node, self.replica, syncer.shortfalls, self.options.protocol
        )
        counts.lost, counts.has_finished = self.node.lost or [], True

    def count_learners(self) -> int:
        """Return the number of nodes that have data."""
        return sum(site.weight > 0 for site in self.replica.sites.values())

    def misreport(self, factor: float) -> None:
        """A simulated fault: from now on, publish the model times `factor`."""
        self._misreports_by = factor
        if self.is_enrolled:
            publisher = self.gate.publisher
            publisher.adapter = self._adapter if factor == 1 else Misreporter(self._adapter, factor)
            if factor != 1:
                publisher.guard = None  # A node that lies does not police itself.

    def checkpoint(self) -> Checkpoint:
        """Call between steps, on the learner's thread."""
        gate, replica = self.gate, self.replica
        gate.take_result()
        model, report = self._adapter.read(), copy.deepcopy(self.report())
        with replica.lock:
            if not gate.publisher.has_latest_result:
                # A sync has just ended, and the lineage already describes its result.
                gate.publisher.take_result()
                model = self._adapter.read()
            lineage = copy.copy(replica.lineage)
            is_finite = math.isfinite(replica.space.distance(model, replica.reference))
            if gate.publisher.is_withholding or not is_finite:
                model, report.steps = replica.published, replica.step
            lineage.unmerged_count += replica.weight * (report.steps - replica.step)
        agreed = self.node.agreements.results.copy()
        return Checkpoint(agreed, replica.space.dump(model), report, lineage, replica.sites)

    def sample(self, time: float, *, is_last: bool = False) -> None:
        """Add to the timeline, which is thinned as it grows."""
        counts, syncer = self.counts, self.node.syncer
        line = counts.timeline
        if not (self.is_enrolled and syncer):
            return
        if line and time < line[-1].time + self._sample_gap and not is_last:
            return
        sample = Sample(
            time,
            self.gate.steps,
            counts.examples,
            counts.errors,
            counts.loss,
            self._ledger.total_bytes,
            counts.full_syncs + syncer.tally.full,
            counts.partial_syncs + syncer.tally.partial,
        )
        line.append(sample)
        if len(line) > 2 * TIMELINE_POINTS and not is_last:
            counts.timeline = line[::2]
            self._sample_gap = time / TIMELINE_POINTS

    def report(self) -> NodeReport:
        """Safe to call from any thread."""
        report, node = copy.copy(self.counts), self.node
        report.ledger = self._ledger.entries()
        report.members = sorted(node.membership.view.graph)
        report.links = sorted(node.membership.linked.copy())
        if self.is_enrolled and node.syncer:
            replica, tally = self.replica, node.syncer.tally
            report.steps = self.gate.steps
            report.resets += self.gate.publisher.reset_count
            report.merged_fraction = coverage.measure_own(self.gate, replica)[0]
            report.full_syncs += tally.full
            report.partial_syncs += tally.partial
            report.waits_s = list(tally.waits_s.copy())
            report.generation, report.drift = replica.generation, replica.drift
            report.threshold = replica.threshold.at(replica.tick)
        return report

    def _make_replica(
        self, space: Space, model: Model, site: SitePlan, agreed: ModelTerms
    ) -> Replica:
        checkpoint, step_count = self._resumes_from, site.step_count or 0
        sites = agreed.get_sites()
        length = max((each.step_count or 0 for each in sites.values()), default=0) or step_count
        # Not from the checkpoint's sites, so that the threshold is the same on every node.
        learner_count = get_effective_learner_count(sites.values()) if sites else None
        threshold = make_threshold(self.options, learner_count)
        weight = site.weight
        if self.options.protocol == "at-end" and step_count:
            # Each model is then fitted to its own site, however many steps that took.
            weight *= step_count / length
        replica = Replica(self.node.id, space, model, weight, threshold)
        replica.step, replica.generation = self.counts.steps, self.counts.generation
        replica.standing = Standing.STALE if checkpoint else Standing.FRESH
        replica.sites = sites | (checkpoint.sites if checkpoint else {}) | {self.node.id: site}
        replica.lineage = checkpoint.restore_lineage(site) if checkpoint else Lineage(length=length)
        return replica

    def _make_moment_replica(self, layout: Layout, site: SitePlan) -> MomentReplica:
        space = MomentSpace(layout, piece_bytes(_model_bytes(layout), self.options))
        steps_per_tick = site.step_count / self.replica.lineage.length if site.step_count else 1
        return MomentReplica(self.node.id, space, site.weight * steps_per_tick)

    def _make_anchor(self) -> Anchor | None:
        gate, replica = self.gate, self.replica
        mean_step, progress = gate.publisher.mean_step, gate.progress
        if not mean_step or mean_step.value is None:
            return None
        share = replica.weight / sum(site.weight for site in replica.sites.values())
        steps_per_tick = progress.total_steps / progress.length
        return Anchor(mean_step.value, replica.published, gate.tick, steps_per_tick, share)

    def _agree_on_model(self, adapter: Adapter, space: Space, site: SitePlan) -> Steps[ModelTerms]:
        node = self.node.id
        start = adapter.read()
        if not space.distance(start, start) == 0:
            raise InputError(
                f"{node_name(node)}'s model holds NaN or infinity before training; initialise it"
            )
        layout, frozen_layout = Claim(node, tuple(adapter.layout)), Claim[Layout](node, ())
        digests: dict[str, list[Claim[str]]] = {}
        if isinstance(adapter, HasFrozen):
            frozen_layout = Claim(node, tuple(adapter.frozen_layout()))
            for tensor in frozen_layout.value:
                digests[tensor.name] = [Claim(node, _digest(adapter.read_frozen(tensor.name)))]
        starts = [Claim(node, _digest(space.dump(start)))]
        own = ModelTerms([layout], [frozen_layout], starts, digests, [(site, [node])])
        del start
        agreed = unseal((yield from self.agree(terms.MODEL, seal(own))), ModelTerms)
        terms.check_layout(layout, agreed.layouts)
        terms.check_layout(frozen_layout, agreed.frozen_layouts, "frozen ")
        if isinstance(adapter, HasFrozen):
            for name, (claim,) in digests.items():
                yield from self._share_frozen(adapter, name, claim, agreed.frozen[name])
        return agreed

    def _share_frozen(
        self, adapter: HasFrozen, name: str, own: Claim[str], agreed: list[Claim[str]]
    ) -> Steps[None]:
        """Where a frozen tensor differs between nodes, everyone takes the lowest node's."""
        first = agreed[0]
        if len(agreed) > 1:
            content = adapter.read_frozen(name) if own == first else b""
            if len(content) > MAX_MESSAGE_BYTES - 4096:
                raise InputError(
                    f"frozen tensor {name!r} differs between nodes and, at over 1 GiB, is too "
                    "large to send; load the same weights on every node"
                )
            content = yield from self.agree(f"{terms.FROZEN}:{name}", content)
            if _digest(content) != first.value:
                raise Error(f"{node_name(first.node)} was lost before it had shared {name!r}")
            adapter.write_frozen(name, content)
        elif own.value != first.value:
            raise InputError(
                f"frozen tensor {name!r} differs between {node_name(own.node)} and "
                f"{node_name(first.node)}, whose run is under way; load the same weights"
            )


def make_space(adapter: Adapter, options: RunOptions) -> Space:
    if isinstance(adapter, HasSpace):
        return adapter.space
    return VectorSpace(adapter.layout, piece_bytes(_model_bytes(adapter.layout), options))


def _model_bytes(layout: Layout) -> int:
    return vector_size(layout) * np.dtype(vector_dtype(layout)).itemsize


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
