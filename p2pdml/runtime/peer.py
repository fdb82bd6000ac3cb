"""`join`: makes a user's own training loop one node of a network."""

import asyncio
import contextlib
import itertools
import math
import operator
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from types import TracebackType
from typing import Any, Self, TypeVar

from p2pdml.data.schema import Totals
from p2pdml.errors import Error, InputError
from p2pdml.learners.adapters.adapt import adapt, known_labels
from p2pdml.learners.adapters.optimizers import find_moments, list_optimizers
from p2pdml.learners.adapters.parts import Label, plain
from p2pdml.learners.base import HasRateScale, HasSpace
from p2pdml.models.layout import vector_size
from p2pdml.packing import pack, unpack
from p2pdml.protocol.anchor import MeanStep
from p2pdml.protocol.outer_step import anneal_gain
from p2pdml.runtime import terms
from p2pdml.runtime.coverage import make_class_mask
from p2pdml.runtime.job import check_radon_number
from p2pdml.runtime.member import Steps
from p2pdml.runtime.placement import Placement, find_placement
from p2pdml.runtime.rates import get_adaptive_rate_scale
from p2pdml.runtime.report import Summary, is_majority, summarise
from p2pdml.runtime.standardizer import Standardizer, measure
from p2pdml.runtime.station import Station, defer_termination

T = TypeVar("T")
_sessions = itertools.count()


def join(
    model: object,
    *,
    steps: int | None,
    weight: float = 1.0,
    classes: Iterable[Label] | None = None,
    features: Iterable[Label] | None = None,
    optimizer: object = None,
) -> "Peer":
    """Train `model` together with the other nodes. Use it in `with` or `async with`.

    `model` is a PyTorch module, a scikit-learn estimator with `partial_fit`, a river linear model,
    a dict of arrays or an `Adapter`. `steps` is how many steps this node will take, so that nodes
    keep pace, or None for a stream. `weight` is its relative number of examples per step.
    `classes` and `features` name those that this node will meet, for a model that has yet to.
    `optimizer` is the PyTorch optimiser, or a list of them, whose second moment the nodes share;
    by default it is found at its first step.

    >>> import numpy as np
    >>> model = {"w": np.zeros(2)}
    >>> with join(model, steps=3) as peer:
    ...     for _ in range(3):
    ...         model["w"] += 1
    ...         peer.step()
    >>> model["w"].tolist(), peer.size
    ([3.0, 3.0], 1)
    """
    return Peer(model, steps, weight, classes, features, optimizer)


class Peer:
    """This process's node. Call its methods from the thread that trains the model."""

    def __init__(
        self,
        model: object,
        steps: int | None,
        weight: float,
        classes: Iterable[Label] | None,
        features: Iterable[Label] | None,
        optimizer: object = None,
    ) -> None:
        if steps is not None and not (hasattr(steps, "__index__") and steps >= 0):
            raise InputError(
                f"steps cannot be {steps!r}; give a whole number, or None for a stream"
            )
        if not (hasattr(weight, "__float__") and (1e-9 <= weight <= 1e9 or steps == 0)):
            raise InputError(f"weight cannot be {weight!r}; give a number from 1e-9 to 1e9")
        self._model = model
        self._optimizers = list_optimizers(optimizer)
        self._scaled_optimizer: HasRateScale | None = None
        self._rate_scale = 1.0
        self._total_steps = None if steps is None else operator.index(steps)
        self._weight = 0.0 if steps == 0 else float(weight)
        known_classes, known_features = known_labels(model)
        self._columns = plain(features, "features")
        self._own_classes = plain(classes, "classes")
        self._classes = [*known_classes, *self._own_classes]
        self._features = [*known_features, *self._columns]
        self._placement = find_placement()
        self.rank = self._placement.node if self._placement else 0
        self.size = self._placement.size if self._placement else 1
        self._station: Station | None = None
        self._is_joined = self._has_stepped = self._has_read_steps = False
        self._cleanup = contextlib.ExitStack()
        self._poolings = itertools.count()

    @property
    def steps(self) -> int:
        """The index of the next step. A node that resumes or joins late starts above 0."""
        self._has_read_steps = True
        return self._started().member.gate.steps

    @property
    def stats(self) -> Summary:
        """This node's summary so far, in the shape of `--json`."""
        report = self._started().member.report()
        summary = summarise([report], time.monotonic() - self._began_s)
        return {**summary, "lost": self._started().lost_names()}

    def step(self, *, examples: int = 1, loss: float = 0.0, errors: int = 0) -> None:
        """Call after each training step. Silent unless the model has drifted; may update it.

        The arguments only feed the summary's counts.
        """
        if not self._count_step(examples, loss, errors):
            self._joined().wait(self._gate.is_open)

    def average(self) -> None:
        """Wait until every node has called this or finished, and take the weighted mean."""
        station = self._begin_average()
        station.wait(self._gate.is_open)

    def standardizer(self, rows: Any) -> Standardizer:
        """Pool each column's mean and deviation with all other nodes, which call this too.

        `rows` is an array, a data frame or a list of dicts. Only totals leave this node.
        """
        station, own = self._joined(), measure(rows, self.rank)
        topic = f"{terms.MOMENTS}:{next(self._poolings)}"
        offer = pack(own) if own.columns else b""
        pooled = station.drive(station.member.agree(topic, offer))
        names = [column.name for column in own.columns]
        return Standardizer.from_totals(unpack(pooled, Totals) if pooled else own, names)

    async def astep(self, *, examples: int = 1, loss: float = 0.0, errors: int = 0) -> None:
        """`step`, letting the event loop run while it waits."""
        if not self._count_step(examples, loss, errors):
            await self._off_loop(
                self._joined().wait, partial(self._gate.is_open, takes_result=False)
            )
            # The model is written here, on the loop, where other tasks may be predicting with it.
            self._gate.take_result()

    async def aaverage(self) -> None:
        """`average`, letting the event loop run while it waits."""
        station = self._begin_average()
        await self._off_loop(station.wait, partial(self._gate.is_open, takes_result=False))
        self._gate.take_result()

    def __enter__(self) -> Self:
        if self._station is not None:
            raise InputError("this peer has already joined; call p2pdml.join again")
        self._began_s = time.monotonic()
        with contextlib.ExitStack() as cleanup:
            placement = self._placement or _alone(cleanup)
            station = cleanup.enter_context(Station(placement, next(_sessions), self._total_steps))
            self._station = station
            station.drive(self._enrol(station, cleanup))
            station.duties.check_joined()
            self._cleanup = cleanup.pop_all()
        self._gate, self._counts = station.member.gate, station.member.counts
        self._node, self._is_joined = station.member.node, True
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        station, self._is_joined = self._started(), False
        if error is not None:
            self._cleanup.__exit__(kind, error, trace)
            return
        with self._cleanup:
            station.drive(station.member.finish())
        lost = station.lost_names()
        if not is_majority(station.member.node.membership.roster.graph, lost):
            raise Error(
                f"this node finished without {', '.join(lost)}, so its model is not the network's"
            )

    async def __aenter__(self) -> Self:
        with contextlib.ExitStack() as signal_handlers:
            # Only the main thread can set a handler, and `__enter__` runs on another.
            signal_handlers.enter_context(defer_termination(self._placement))
            await self._off_loop(self.__enter__)
            self._signal_handlers = signal_handlers.pop_all()
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        with self._signal_handlers:
            await self._off_loop(self.__exit__, kind, error, trace)

    def _count_step(self, examples: int, loss: float, errors: int) -> bool:
        """Check the model, and say whether training may go on at once."""
        if not self._is_joined or self._node.is_closed:
            self._joined().member.raise_if_stopped()
        if not self._weight:
            raise InputError("this node joined with steps=0, so its training would not count")
        if not self._has_stepped:
            self._begin_loop()
        counts = self._counts
        counts.examples += int(examples)
        counts.errors += int(errors)
        # A PyTorch loss still has its graph, and warns if it is given to float().
        if loss and math.isfinite(loss := loss.item() if hasattr(loss, "item") else loss):
            counts.loss += loss
        self._gate.step()
        if self._scaled_optimizer:
            done_fraction = self._gate.tick / self._gate.progress.length
            self._scaled_optimizer.rate_scale = anneal_gain(self._rate_scale, done_fraction)
        if self._station and self._station.needs_attention:
            self._station.attend()
        return self._gate.is_open()

    def _begin_average(self) -> Station:
        station = self._joined()
        station.duties.begin_loop(starts_from_zero=False)
        self._gate.average()
        return station

    def _begin_loop(self) -> None:
        """At the first step, whether the loop has read `steps` shows where it has started."""
        station = self._joined()
        starts_from_zero = bool(self._total_steps and self._gate.steps and not self._has_read_steps)
        station.duties.begin_loop(starts_from_zero=starts_from_zero)
        self._has_stepped = True
        if starts_from_zero:
            self._gate.restart_loop()

    def _enrol(self, station: Station, cleanup: contextlib.ExitStack) -> Steps[None]:
        member, options = station.member, station.placement.options
        opening = yield from member.open(
            built_in=False, classes=self._classes, features=self._features
        )
        adapter = adapt(
            self._model,
            classes=opening.classes or None,
            features=opening.features or None,
            columns=self._columns or None,
        )
        if options.aggregate == "radon" and not isinstance(adapter, HasSpace):
            check_radon_number(vector_size(adapter.layout), self.size)
        moments = cleanup.enter_context(find_moments(adapter, self._optimizers))
        own_classes = set(self._own_classes)
        yield from member.enrol(
            adapter,
            weight=self._weight,
            total_steps=self._total_steps,
            moments=moments,
            class_mask=make_class_mask(
                index for index, label in enumerate(opening.classes) if label in own_classes
            ),
            # Repeating a private step would spend its privacy budget again.
            can_rewind="opacus" not in sys.modules,
        )
        # Once the loop has its first index, its position in the data cannot be changed.
        member.replica.can_rewind = member.gate.can_skip = False
        if self._total_steps and isinstance(moments, HasRateScale):
            self._rate_scale = get_adaptive_rate_scale(options, member.count_learners())
            self._scaled_optimizer = moments if self._rate_scale > 1 else None
        if self._total_steps and self.size > 1 and not isinstance(adapter, HasSpace):
            trained_size = vector_size(tensor for tensor in adapter.layout if tensor.trained)
            member.gate.publisher.mean_step = MeanStep(trained_size)

    async def _off_loop(self, function: Callable[..., T], *arguments: object) -> T:
        try:
            return await asyncio.to_thread(function, *arguments)
        except asyncio.CancelledError:
            if self._station:
                self._station.interrupt()
            raise

    def _started(self) -> Station:
        if self._station is None:
            raise InputError("this peer has not joined; write `with p2pdml.join(...) as peer:`")
        return self._station

    def _joined(self) -> Station:
        station = self._started()
        if not self._is_joined:
            raise InputError("this peer has left; call it inside its `with` block")
        return station


def _alone(cleanup: contextlib.ExitStack) -> Placement:
    """A network of one, which needs no certificate and opens no port."""
    work = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="p2pdml-"))
    return Placement(0, {0: ()}, {"nodes": 1}, b"", b"", b"", work, bind=None)
