"""The space of flat vectors, which holds linear models and neural networks alike."""

import math

import numpy as np

from p2pdml.models import encoding
from p2pdml.models.layout import Layout, Vector, vector_dtype, vector_size
from p2pdml.models.space import Payload
from p2pdml.names import NodeId

# Differences are taken in blocks that stay in the processor's cache.
_BLOCK = 65_536
_TINY = 256


class VectorSpace:
    """A `Space` of vectors with this layout, cut into pieces of at most `piece_bytes`."""

    def __init__(self, layout: Layout, piece_bytes: int = 1 << 20) -> None:
        self.dtype = np.dtype(vector_dtype(layout))
        self.size = vector_size(layout)
        self._trained = vector_size(tensor for tensor in layout if tensor.trained)
        longest = max(1, piece_bytes // self.dtype.itemsize)
        lossy = _cut(0, self._trained, longest)
        self._pieces = lossy + _cut(self._trained, self.size, longest) or [slice(0, 0)]
        self.piece_count = len(self._pieces)
        self.lossy_piece_count = len(lossy)
        self._blocks = _cut(0, self._trained, _BLOCK)
        self._is_small = self._trained == self.size <= _BLOCK
        self._is_tiny = self._is_small and self.size <= _TINY
        self._last_measured: tuple[bytes, Vector | None, float] = b"", None, 0.0

    def distance(self, model: Vector, other: Vector) -> float:
        if self._is_tiny:
            # Most steps of an online learner change nothing, and comparing beats measuring.
            content, (last_content, last_other, distance) = model.tobytes(), self._last_measured
            if content != last_content or other is not last_other:
                gap = model - other
                distance = float(gap.dot(gap))
                self._last_measured = content, other, distance
            return distance
        if self._is_small:
            gap = model - other
            return float(gap.dot(gap))
        if not np.isfinite(model[self._trained :]).all():
            return math.nan
        gaps = (model[block] - other[block] for block in self._blocks)
        return sum(float(gap.dot(gap)) for gap in gaps)

    def get_squared_norm(self, model: Vector) -> float:
        return float(np.vdot(model[: self._trained], model[: self._trained]))

    def piece(self, model: Vector, index: int) -> Vector:
        return model if self.piece_count == 1 else model[self._pieces[index]]

    def place(
        self, model: Vector | None, index: int, piece: Vector, origin: Vector | None
    ) -> Vector:
        if self.piece_count == 1:
            return piece if origin is None else origin + piece
        if model is None:
            model = np.empty(self.size, self.dtype)
        part = self._pieces[index]
        if origin is None:
            model[part] = piece
        else:
            np.add(origin[part], piece, out=model[part])
        return model

    def extrapolate(self, model: Vector, origin: Vector, gain: float) -> Vector:
        result = model.copy()
        for block in self._blocks:
            result[block] += (model[block] - origin[block]) * (gain - 1)
        return result

    def limit(self, mean: Vector, origin: Vector | None) -> Vector:
        return mean

    def encode(self, piece: Vector, error: float) -> Payload:
        return encoding.encode(piece, error)

    def decode(self, payload: Payload, index: int) -> Vector:
        part = self._pieces[index]
        return encoding.decode(payload, part.stop - part.start, self.dtype)

    def supplement(self, payload: Payload, peer: NodeId) -> bytes:
        return b""

    def absorb(self, supplement: bytes, peer: NodeId) -> None:
        raise ValueError("support vectors, which this model does not have")

    def forget(self, peer: NodeId) -> None:
        pass

    def dump(self, model: Vector) -> bytes:
        return model.tobytes()

    def load(self, dumped: bytes) -> Vector:
        if len(dumped) != self.size * self.dtype.itemsize:
            raise ValueError(f"{len(dumped)} bytes, not {self.size} {self.dtype.name} numbers")
        return encoding.decode(dumped, self.size, self.dtype)


def _cut(start: int, stop: int, longest: int) -> list[slice]:
    """Even slices that cover the range."""
    count = -(-(stop - start) // longest)
    ends = [start + (stop - start) * i // count for i in range(1, count + 1)]
    return [slice(a, b) for a, b in zip([start, *ends], ends, strict=False)]
