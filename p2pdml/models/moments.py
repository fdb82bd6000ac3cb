"""The space of an optimiser's second moments. They need relative, not absolute, precision."""

import numpy as np
import zstandard

from p2pdml.models.layout import Layout, Tensor, Vector, vector_size
from p2pdml.models.space import Payload
from p2pdml.models.vectors import VectorSpace

# A code is a float32 with 3 of its 23 mantissa bits, so the relative error is at most 1/16.
_DROPPED_BITS = 20
_MAX_CODE = (255 << 3) - 1


class MomentSpace(VectorSpace):
    """One non-negative float32 for each trained parameter of `layout`."""

    def __init__(self, layout: Layout, piece_bytes: int) -> None:
        size = vector_size(tensor for tensor in layout if tensor.trained)
        super().__init__((Tensor("second moment", (size,)),), piece_bytes)

    def encode(self, piece: Vector, error: float) -> Payload:
        bits = np.abs(piece).view(np.uint32)
        codes = np.minimum((bits + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS, _MAX_CODE)
        # Exponents and mantissas compress better apart.
        planes = np.concatenate([codes >> 3, codes & 7]).astype(np.uint8)
        return zstandard.compress(planes.data, 1)

    def decode(self, payload: Payload, index: int) -> Vector:
        part = self._pieces[index]
        expected_size = 2 * (part.stop - part.start)
        try:
            if zstandard.frame_content_size(payload) != expected_size:
                raise ValueError(f"a second moment that is not {expected_size} bytes long")
            planes = np.frombuffer(zstandard.decompress(payload), np.uint8)
        except zstandard.ZstdError as error:
            raise ValueError(f"an unreadable second moment ({error})") from error
        exponents, mantissas = planes.astype(np.uint32).reshape(2, -1)
        codes = np.minimum(exponents << 3 | mantissas & 7, _MAX_CODE)
        moment: Vector = (codes << _DROPPED_BITS).view(np.float32)
        return moment
