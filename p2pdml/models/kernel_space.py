"""The `Space` of kernel expansions. A payload holds ids and coefficients; vectors travel apart."""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from p2pdml.models.kernel import (
    Array,
    Expansion,
    GaussianKernel,
    Ids,
    fit_budget,
    sparse_expansion,
)
from p2pdml.models.kernel_exchange import VectorExchange
from p2pdml.models.kernel_gram import GramCache
from p2pdml.models.space import Payload
from p2pdml.names import NodeId
from p2pdml.packing import pack, unpack

_NumberType = Literal["<f4", "<i1", "<i2"]


class _Payload(Struct, array_like=True):
    ids: bytes
    offset: bytes
    # Coefficients are these numbers times `step`.
    numbers: bytes
    number_type: _NumberType
    step: float


class _Dump(Struct, array_like=True):
    version: Literal[1]
    points: bytes
    coefficients: bytes
    offset: bytes


class KernelSpace:
    """Expansions of up to `budget` vectors, in a network of about `nodes` learners."""

    piece_count = lossy_piece_count = 1

    def __init__(
        self,
        kernel: GaussianKernel,
        *,
        features: int,
        outputs: int,
        budget: int,
        projects: bool,
        nodes: int,
    ) -> None:
        self._features, self._outputs, self._budget = features, outputs, budget
        self._projector = kernel if projects else None
        # A drift has the vectors of one model and of its reference.
        self._gram = GramCache(kernel, features, 2 * budget)
        # A sum has every node's vectors. The limit leaves room for nodes that join later.
        limit = budget * (4 * nodes + 1024)
        self.exchange = VectorExchange(features, window=16 * budget, limit=limit)

    def within_budget(self, model: Expansion) -> Expansion:
        return fit_budget(model, self._budget, self._projector)

    def distance(self, model: Expansion, other: Expansion) -> float:
        return self._gram.squared_norm(model - other)

    def get_squared_norm(self, model: Expansion) -> float:
        return self._gram.squared_norm(model)

    def piece(self, model: Expansion, index: int) -> Expansion:
        return model

    def place(
        self, model: Expansion | None, index: int, piece: Expansion, origin: Expansion | None
    ) -> Expansion:
        # Rounding in `encode` leaves crumbs of the vectors that `limit` cancelled. Truncating
        # them, unlike a projection, gives the same bits on every machine.
        return piece if origin is None else fit_budget(origin + piece, self._budget, None)

    def extrapolate(self, model: Expansion, origin: Expansion, gain: float) -> Expansion:
        return origin + (model - origin) * gain

    def limit(self, mean: Expansion, origin: Expansion | None) -> Expansion:
        if origin is None:
            return self.within_budget(mean)
        total = origin + mean
        return mean if len(total) <= self._budget else self.within_budget(total) - origin

    def encode(self, piece: Expansion, error: float) -> Payload:
        numbers, number_type, step = self._round(piece, error)
        used = numbers.any(axis=1)
        self.exchange.offer(piece)
        ids, content = piece.ids[used].astype("<u8"), numbers[used].astype(number_type)
        offset = _bytes(piece.offset)
        return pack(_Payload(ids.tobytes(), offset, content.tobytes(), number_type, step))

    def decode(self, payload: Payload, index: int) -> Expansion:
        fields = unpack(payload, _Payload)
        ids = _ids(fields)
        numbers = np.frombuffer(fields.numbers, fields.number_type)
        with np.errstate(over="ignore", invalid="ignore"):
            coefficients = _scaled(numbers.reshape(len(ids), self._outputs), fields.step)
        offset = _finite(np.frombuffer(fields.offset, "<f4").reshape(self._outputs))
        return sparse_expansion(ids, self.exchange.look_up(ids), _finite(coefficients), offset)

    def supplement(self, payload: Payload, peer: NodeId) -> bytes:
        return self.exchange.supplement(_ids(unpack(payload, _Payload)), peer)

    def absorb(self, supplement: bytes, peer: NodeId) -> None:
        self.exchange.absorb(supplement, peer)

    def forget(self, peer: NodeId) -> None:
        self.exchange.forget(peer)

    def dump(self, model: Expansion) -> bytes:
        # Adding zero turns -0.0 into 0.0.
        numbers = _bytes(model.coefficients + 0), _bytes(model.offset + 0)
        return pack(_Dump(1, _bytes(model.points), *numbers))

    def load(self, dumped: bytes) -> Expansion:
        fields = unpack(dumped, _Dump)
        points = np.frombuffer(fields.points, "<f4").reshape(-1, self._features)
        coefficients = np.frombuffer(fields.coefficients, "<f4").reshape(len(points), self._outputs)
        offset = np.frombuffer(fields.offset, "<f4").reshape(self._outputs)
        return Expansion.of(_finite(points), _finite(coefficients), _finite(offset))

    def _round(self, piece: Expansion, error: float) -> tuple[Array, _NumberType, float]:
        """The coarsest uniform step whose error, in the kernel's norm, is within bounds."""
        exact = piece.coefficients
        allowed = error * self._gram.squared_norm(piece) if error and len(piece) else 0.0
        if allowed > 0:
            # Independent rounding errors would each have a variance of step^2 / 12.
            step = math.sqrt(12 * allowed / exact.size)
            while (largest := float(np.abs(exact).max()) / step) < 2**15 - 1:
                numbers = np.rint(exact / step)
                lost = exact - _scaled(numbers, step)
                residual = Expansion(piece.ids, piece.points, lost, np.zeros_like(piece.offset))
                if self._gram.squared_norm(residual) <= allowed:
                    return numbers, "<i1" if largest < 127 else "<i2", step
                step /= 2
        return exact, "<f4", 1.0


def _scaled(numbers: Array, step: float) -> Array:
    return np.asarray(numbers.astype(float) * step, np.float32)


def _ids(payload: _Payload) -> Ids:
    ids = np.frombuffer(payload.ids, "<u8")
    if (ids[1:] <= ids[:-1]).any():
        raise ValueError("support vectors are repeated or out of order")
    return ids


def _bytes(numbers: Array) -> bytes:
    return numbers.astype("<f4", copy=False).tobytes()


def _finite(numbers: Array) -> Array:
    if not np.isfinite(numbers).all():
        raise ValueError("a kernel model holds a number that is not finite")
    return numbers
