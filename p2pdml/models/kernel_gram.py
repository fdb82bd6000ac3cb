"""Norms of a drift that changes by a few support vectors a step, without recomputing its kernel."""

import threading

import numpy as np
from numpy.typing import NDArray

from p2pdml.models.kernel import Expansion, GaussianKernel


class GramCache:
    """The kernel matrix of the last `capacity` vectors seen. Any thread may call it."""

    def __init__(self, kernel: GaussianKernel, features: int, capacity: int) -> None:
        self._kernel = kernel
        self._lock = threading.Lock()
        self._ids = np.zeros(capacity, np.uint64)
        self._slots_by_id = np.arange(capacity)
        self._points = np.zeros((capacity, features), np.float32)
        self._gram = np.zeros((capacity, capacity))

    def squared_norm(self, model: Expansion) -> float:
        if not len(model) or len(model) > len(self._ids):
            return self._kernel.squared_norm(model)
        with self._lock:
            slots = self._admit(model)
            used = slots.max() + 1
            spread = np.zeros((used, len(model.offset)))
            spread[slots] = model.coefficients
            norm = np.vdot(spread, self._gram[:used, :used] @ spread)
        return abs(float(norm)) + float(model.offset @ model.offset)

    def _admit(self, model: Expansion) -> NDArray[np.intp]:
        """The slot of each vector. New ones take the lowest slots that `model` does not use."""
        places = self._ids.searchsorted(model.ids, sorter=self._slots_by_id)
        slots = self._slots_by_id.take(places, mode="clip")
        new = self._ids[slots] != model.ids
        if new.any():
            free = np.ones(len(self._ids), bool)
            free[slots[~new]] = False
            slots[new] = taken = np.flatnonzero(free)[: new.sum()]
            self._ids[taken], self._points[taken] = model.ids[new], model.points[new]
            self._slots_by_id = self._ids.argsort()
            filled = np.flatnonzero(self._ids).max(initial=taken[-1]) + 1
            rows = self._kernel(model.points[new], self._points[:filled])
            self._gram[taken, :filled], self._gram[:filled, taken] = rows, rows.T
        return slots
