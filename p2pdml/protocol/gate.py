"""The learner's side of the protocol: the check after each step, and the wait before the next.

Nothing here blocks. The caller asks `is_open` until it says yes, sleeping or yielding in between,
so the same code serves a thread and the simulator.
"""

import math
import random
from collections.abc import Callable
from functools import lru_cache, partial

from p2pdml.models.space import Model
from p2pdml.names import NodeId, is_coordinator
from p2pdml.options.sync import SyncOptions
from p2pdml.protocol.messages import AVERAGE_BARRIER, FINAL_BARRIER, STREAM_BARRIER
from p2pdml.protocol.moments import MomentPublisher
from p2pdml.protocol.outer_step import has_outer_step
from p2pdml.protocol.pacing import DONE, stage_after
from p2pdml.protocol.progress import Progress
from p2pdml.protocol.publisher import Publisher
from p2pdml.protocol.replica import Replica, Standing
from p2pdml.protocol.syncer import SYNCS_ON_THE_WAY, Syncer
from p2pdml.protocol.view import View

# Runs a callback on the network's thread.
Post = Callable[[Callable[[], object]], object]

# How far a node may be ahead of the slowest.
LEAD_STAGES = 1
# A single node that nobody can join needs its checks only to notice a broken model.
LONE_CHECK_STEPS = 32


@lru_cache(maxsize=4)
def fedavg_sample(view: View, fraction: float, seed: int, number: int) -> frozenset[NodeId]:
    """The learners that FedAvg picks for a round. Every node draws the same from the seed."""
    learners = sorted(node for node in view.graph if not is_coordinator(node))
    count = min(len(learners), max(1, round(fraction * len(learners))))
    return frozenset(random.Random(seed * 1_000_003 + number).sample(learners, count))


class Gate:
    def __init__(
        self,
        publisher: Publisher,
        moments: MomentPublisher | None,
        replica: Replica,
        syncer: Syncer,
        options: SyncOptions,
        post: Post,
        *,
        progress: Progress,
    ) -> None:
        self.publisher = publisher
        self.progress = progress
        self.steps = replica.step
        # The last tick before the next step is due.
        self.tick = progress.get_tick(self.steps)
        # Whether the learner follows when `steps` is raised to the network's position.
        self.can_skip = True
        self._moments = moments
        self._replica = replica
        self._syncer = syncer
        self._options = options
        self._post = post
        self._period = options.period
        self._is_dynamic = options.protocol == "dynamic"
        self._checks = options.protocol in SYNCS_ON_THE_WAY
        self._lone_check_steps = LONE_CHECK_STEPS if options.network in (None, "local") else 1
        self._is_paced = progress.total_steps > 0
        self._planned_weight = replica.weight
        # The tick at which the last step was due.
        self._due_tick = replica.lineage.tick
        # The last round that this node has taken part in, and the last before its next step.
        self._round = self._last_round = self.tick // self._period
        self._wait_from_step = self._taken_step_count = 0
        self._stage = 0
        self._next_report_tick = math.inf
        self._is_excused = False
        self._shared_at_sync_count = -1
        if self._is_dynamic:
            self._report_progress()

    def step(self, is_last: bool = False) -> None:
        """The learner has taken a step. After the last, `finish` takes the check's place."""
        self.steps = steps = self.steps + 1
        tick = steps if self.progress.is_identity else self.progress.get_tick(steps)
        self._due_tick = self.tick + 1 if tick > self.tick else tick
        self.tick = tick
        self.publisher.has_trained = True
        self._taken_step_count += 1
        last_round = (tick - is_last) // self._period
        if self._syncer.is_alone:
            self._round = self._last_round = last_round
            if not steps % self._lone_check_steps:
                self._publish(is_alone=True)
        elif last_round > self._last_round and self._checks:
            self._last_round = last_round
            self._check()
        if tick >= self._next_report_tick:
            self._report_progress()

    def is_open(self, takes_result: bool = True) -> bool:
        """Whether the learner may go on. If so, it holds the latest result, unless told not to."""
        replica = self._replica
        if replica.violated and self.steps >= self._wait_from_step:
            return False
        if replica.barrier or replica.gossiping or replica.awaits_start or replica.handing_in:
            return False
        if replica.is_reconciling and self._is_paced:
            return False
        if replica.seek_tick is not None:
            self._seek()
        if self._round < self._last_round:
            self._start_round()
            return replica.seek_tick is not None and self.is_open(takes_result)
        if self._is_excused:
            self._is_excused = False
            self._report_progress()
        elif self._stage > self._syncer.pacer.slowest + LEAD_STAGES or (
            self.tick >= replica.hold_tick and self._is_paced
        ):
            self.block()
            return False
        replica.is_blocked = False
        if takes_result:
            self.publisher.take_result()
            if self._moments:
                self._moments.take_result()
        return True

    def block(self) -> None:
        """The learner waits for other nodes, so until `is_open` no sync must wait for it."""
        if not self._replica.is_blocked:
            self._replica.is_blocked = True
            self._notify_if_awaited(math.inf)

    def take_result(self) -> None:
        self.publisher.take_result()
        if self._moments:
            self._moments.take_result()

    def skip_to(self, tick: int) -> None:
        """Record progress that took no steps of this node's own, as under `serial`."""
        self.steps = self.progress.get_planned_step_count(tick)
        self.tick = self._due_tick = self._replica.lineage.tick = tick

    def restart_loop(self) -> None:
        """The learner takes all its steps from the first, in what remains of the run."""
        self.steps = self.publisher.step = self._replica.step = 0
        self._align(self._due_tick)

    def average(self) -> None:
        """Wait for every node, and take the mean of all."""
        replica = self._replica
        self._publish()
        if self._is_dynamic and self._is_paced:
            # Others may have far to go before their call, and must not wait for this node.
            self._is_excused = True
            self._post(partial(self._syncer.report_progress, DONE))
        with replica.lock:
            # A loop that never calls `step` has trained too.
            replica.lineage.unmerged_count = replica.lineage.unmerged_count or replica.weight
            replica.gives = replica.wants = True
            replica.barrier = AVERAGE_BARRIER
        self._post(self._syncer.ask)

    def hand_in(self) -> None:
        """Before leaving, get what this node has learned into the others' models."""
        self.flush()
        if self._is_dynamic:
            self._replica.handing_in = True
            self._post(self._syncer.ask)

    def flush(self) -> None:
        """Publish the model as it stands. Call it before `finish`."""
        self._publish(is_alone=self._syncer.is_alone or not self._checks)

    def finish(self, sub_models: list[Model] | None = None) -> None:
        """The learner is out of data. The node relays until everyone is."""
        replica, protocol = self._replica, self._options.protocol
        with replica.lock:
            replica.sub_models = sub_models or []
            replica.wants = protocol != "nosync"
            replica.gives = replica.wants and (protocol != "serial" or replica.weight > 0)
            if protocol == "fedavg" and not self._is_sampled(self._round + 1):
                replica.standing = Standing.STALE
            if self._is_paced and self.steps >= self.progress.total_steps:
                replica.lineage.tick = replica.lineage.length
            replica.barrier = FINAL_BARRIER
        self._stage = 0
        if self._is_dynamic:
            self._post(partial(self._syncer.report_progress, DONE))
        self._post(self._syncer.ask)

    def _check(self) -> None:
        due_tick = self._due_tick if self._is_paced else None
        is_violation = self.publisher.publish(self.steps, self.tick, due_tick, self._is_dynamic)
        if self._moments and self.tick >= self._moments.next_tick:
            self._share_moments(self._moments)
        if not self._is_dynamic:
            self._start_round()
            return
        self._round = self._last_round
        if is_violation:
            self._wait_from_step = self.steps + self._options.overlap
            self._post(self._syncer.ask)
        elif self.tick >= self._replica.awaited_tick:
            self._notify_if_awaited(self.tick)

    def _publish(self, *, is_alone: bool = False) -> None:
        """Publish with no check for a violation, and without withholding a suspect model."""
        due_tick = self._due_tick if self._is_paced else None
        self.publisher.publish(
            self.steps, self.tick, due_tick, may_withhold=False, is_alone=is_alone
        )

    def _share_moments(self, moments: MomentPublisher) -> None:
        updates_per_step = moments.update_count / self._taken_step_count
        self._replica.takes_outer_steps = self._is_paced and has_outer_step(
            self._options, updates_per_step
        )
        if self.publisher.has_diverged:
            moments.disable()
        if not self.publisher.is_withholding:
            # While the models need no sync, the moments need none either.
            sync_count = self.publisher.result_count
            moments.publish(self.tick, requests_sync=sync_count != self._shared_at_sync_count)
            self._shared_at_sync_count = sync_count
            self._replica.is_adaptive = self._replica.takes_outer_steps and moments.is_sharing
            self._post(self._syncer.advance_moments)

    def _notify_if_awaited(self, tick: float) -> None:
        if self._replica.awaited_tick <= tick and self._replica.awaited_tick < math.inf:
            self._replica.awaited_tick = math.inf
            self._post(self._syncer.advance)

    def _start_round(self) -> None:
        """A small site takes part in several rounds between two of its steps."""
        replica, protocol = self._replica, self._options.protocol
        self._round = number = self._round + 1
        with replica.lock:
            if replica.seek_tick is not None:
                return  # This round is from before the seek, which `is_open` applies next.
            if protocol == "fedavg":
                replica.gives, replica.wants = map(self._is_sampled, (number, number + 1))
            if self._is_paced:
                replica.advance_tick(number * self._period)
            if protocol == "gossip":
                replica.gossiping = True
            else:
                replica.barrier = number if self._is_paced else STREAM_BARRIER
        self._post(self._syncer.ask)

    def _seek(self) -> None:
        """Continue at the tick that a reconciliation has assigned to this node."""
        replica, progress = self._replica, self.progress
        with replica.lock:
            tick, replica.seek_tick = replica.seek_tick or 0, None
            progress.length = replica.lineage.length
        step_count = progress.get_planned_step_count(tick)
        if self.can_skip and (step_count > self.steps or replica.can_rewind):
            self.publisher.step += step_count - self.steps
            self.steps, replica.step = step_count, self.publisher.step
        if self._moments:
            self._moments.seek(tick)
        self._align(tick)

    def _align(self, tick: int) -> None:
        replica = self._replica
        weight = self._planned_weight * self.progress.align(self.steps, tick)
        self._due_tick, self.tick = tick, self.progress.get_tick(self.steps)
        with replica.lock:
            replica.weight, replica.tick = weight, self.tick
        self._last_round = min(self.tick, self.progress.length - 1) // self._period
        self._round = self._last_round if self._is_dynamic else tick // self._period
        if self._is_dynamic:
            self._report_progress()
            self._notify_if_awaited(self.tick)

    def _is_sampled(self, fedavg_round: int) -> bool:
        options, view = self._options, self._syncer.view
        return self._replica.node in fedavg_sample(
            view, options.fraction, options.seed, fedavg_round
        )

    def _report_progress(self) -> None:
        if self._is_paced:
            self._stage, self._next_report_tick = stage_after(self.tick, self.progress.length)
        self._post(partial(self._syncer.report_progress, self._stage if self._is_paced else DONE))
