"""Safety under faults: every average that any node applies is worked out again from its parts."""

import contextlib
from unittest import mock

import numpy as np

from p2pdml.protocol.balance import Balancer
from p2pdml.protocol.full_sync import FullSync
from p2pdml.protocol.replica import Replica


class Audit:
    def __init__(self, *, is_exact):
        self._is_exact = is_exact
        # By view and round, then node: (standing, weight, model, reference).
        self._entered = {}
        # By view and node: the snapshot that it last took into a balance.
        self._seated = {}
        # By snapshot: the mean of its group.
        self._means = {}
        self._rounds = set()
        self._references = {}
        self._applied = {}

    @contextlib.contextmanager
    def watching(self):
        with contextlib.ExitStack() as stack:
            for owner, name, before, after in (
                (FullSync, "_enter", None, self._note_entry),
                (FullSync, "_commit", self._check_full_sync, None),
                (Balancer, "begin", None, self._note_seat),
                (Balancer, "_commit", self._check_balance, None),
                (Replica, "_replace", self._check_applied_once, None),
            ):
                wrapper = _around(getattr(owner, name), before, after)
                stack.enter_context(mock.patch.object(owner, name, wrapper))
            yield self

    def check(self, replica):
        """What holds of a node after every event."""
        assert np.isfinite(replica.published).all(), "a non-finite model was published"
        if replica.digest:
            bits = replica.reference.tobytes()
            name = replica.generation, replica.digest
            assert self._references.setdefault(name, bits) == bits, "one name, two references"

    def _note_entry(self, sync):
        replica, own = sync._replica, sync._own
        standing, weight = replica.claim() if sync._absolute else (0, own.weight)
        parts = self._entered.setdefault((sync._port.view.key, sync.number), {})
        # A restarted node passes through old views as it catches up, so this is by life.
        assert (replica, sync._port.view.key, sync.number) not in self._rounds, "entered twice"
        self._rounds.add((replica, sync._port.view.key, sync.number))
        parts[replica.node] = standing * own.gives, weight * own.gives, own.model

    def _check_full_sync(self, sync, _message):
        view = sync._port.view
        parts = self._entered[view.key, sync.number]
        assert parts.keys() == view.graph.keys(), "a full sync left a node out"
        if sync._result.count:
            assert sync._result.is_whole, "part of a result was applied"
            best = max(standing for standing, _, _ in parts.values())
            counted = [(w, model) for standing, w, model in parts.values() if standing == best]
            self._check_mean(sync._result.model, counted)

    def _note_seat(self, balancer):
        self._seated[balancer._key, balancer._port.node] = balancer.seat.own

    def _check_balance(self, balancer, seat, result, _message):
        assert result.is_whole, "part of a result was applied"
        if seat.group is not None:
            members = [self._seated[balancer._key, node] for node in seat.group.members]
            self._check_mean(result.model, [(own.weight, own.model) for own in members])
            self._means.update({id(own): (own, result.model) for own in members})
        assert id(seat.own) in self._means, "a node took the mean of a group that it is not in"
        assert np.array_equal(self._means[id(seat.own)][1], result.model), "members' means differ"

    def _check_applied_once(self, _replica, snapshot, *_):
        assert id(snapshot) not in self._applied, "one sync was applied twice"
        self._applied[id(snapshot)] = snapshot

    def _check_mean(self, result, parts):
        if self._is_exact:
            weights, models = zip(*parts, strict=True)
            mean = np.average(models, axis=0, weights=weights)
            assert np.allclose(result, mean, atol=1e-8), "a result is not the mean of its parts"


def _around(method, before, after):
    def wrapper(self, *arguments, **keywords):
        if before:
            before(self, *arguments, **keywords)
        result = method(self, *arguments, **keywords)
        if after:
            after(self)
        return result

    return wrapper
