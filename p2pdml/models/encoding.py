"""Vectors to bytes and back.

The length of a payload says which form it has:

- no bytes: all zeros;
- exactly the vector's size: the raw little-endian numbers;
- anything shorter: a byte of flags; if masked, a bit for each non-zero number; then those numbers,
  raw or, if rounded, as a step and the zstd-coded multiples of it.
"""

import math
import struct
import threading
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from p2pdml.models.layout import Vector
from p2pdml.models.space import Payload

_MASKED, _ROUNDED = 1, 2
_MASK_HEAD = struct.Struct("<I")  # bytes of coded mask
_LEVELS_HEAD = struct.Struct("<Bd")  # bytes per level, step
# Picking out non-zeros costs time, so it has to save a quarter of the bytes.
_MOST_NONZERO = 0.72
# zstd spends a whole bit on a level however common it is, which wastes much on mostly zeros.
_MOST_NONZERO_LEVELS = 0.3
_LONGEST_PLAIN_MASK = 64
_LONG = 16_384
# Steps of the golden ratio fall in line with no length of row.
_PROBES = np.arange(256) * (math.sqrt(5) - 1) / 2 % 1
_BITS: dict[int, np.dtype[Any]] = {4: np.dtype("<i4"), 8: np.dtype("<i8")}


class _Coders(threading.local):
    def __init__(self) -> None:
        # Rounded drifts hardly repeat, so short matches would only hide their entropy.
        parameters = zstandard.ZstdCompressionParameters.from_level(1, min_match=7)
        self.compressor = zstandard.ZstdCompressor(compression_params=parameters)
        self.decompressor = zstandard.ZstdDecompressor()


_coders = _Coders()


def encode(vector: Vector, error: float = 0.0) -> Payload:
    """The shortest form whose squared error is at most `error` times the squared norm.

    >>> [len(encode(np.float32(v))) for v in ([0] * 8, [0] * 7 + [5], [5] * 8)]
    [0, 6, 32]
    """
    if not error and len(vector) >= _LONG and _looks_dense(vector):
        return vector.data.cast("B")
    bits = vector.view(_BITS[vector.itemsize])
    nonzero = np.count_nonzero(bits)
    if not nonzero:
        return b""
    if error:
        rounded = _encode_rounded(vector, error)
        if rounded is not None and len(rounded) < nonzero * vector.itemsize:
            return rounded
    if nonzero > _MOST_NONZERO * len(vector):
        return vector.tobytes() if len(vector) < _LONG else vector.data.cast("B")
    present = bits.astype(bool)
    return b"".join((bytes((_MASKED,)), _encode_mask(present), vector[present].data))


def decode(payload: Payload, size: int, dtype: np.dtype[Any]) -> Vector:
    """Raise ValueError unless `payload` encodes `size` finite numbers."""
    if not payload:
        return np.zeros(size, dtype)
    vector: Vector
    if len(payload) == size * dtype.itemsize:
        vector = np.frombuffer(payload, dtype)
    else:
        try:
            vector = _decode_short(payload, size, dtype)
        except (struct.error, zstandard.ZstdError) as error:
            raise ValueError(f"a damaged payload ({error})") from error
    # The norm is the quicker test, but overflows for numbers that are merely huge.
    if not (math.isfinite(np.vdot(vector, vector)) or np.isfinite(vector).all()):
        raise ValueError("numbers that are not finite")
    return vector


def _looks_dense(vector: Vector) -> bool:
    """Judged by some scattered numbers, which spares a pass over all."""
    sample = vector[(_PROBES * len(vector)).astype(int)]
    return bool(np.count_nonzero(sample) > 0.9 * len(sample))


def _decode_short(payload: Payload, size: int, dtype: np.dtype[Any]) -> Vector:
    flags, rest = payload[0], payload[1:]
    if not 0 < flags <= _MASKED | _ROUNDED:
        raise ValueError(f"{len(payload)} bytes that are not {size} {dtype.name} numbers")
    if not flags & _MASKED:
        return _decode_levels(rest, size, dtype)
    places, rest = _decode_mask(rest, size)
    count = len(places)
    values = _decode_levels(rest, count, dtype) if flags & _ROUNDED else np.frombuffer(rest, dtype)
    if len(values) != count:
        raise ValueError(f"{len(values)} numbers for {count} places")
    vector = np.zeros(size, dtype)
    vector[places] = values
    return vector


def _encode_mask(present: NDArray[np.bool_]) -> bytes:
    mask = np.packbits(present).tobytes()
    if len(mask) <= _LONGEST_PLAIN_MASK:
        return mask
    coded = _coders.compressor.compress(mask)
    return _MASK_HEAD.pack(len(coded)) + coded


def _decode_mask(payload: Payload, size: int) -> tuple[NDArray[np.intp], Payload]:
    """The places that the mask marks, and the rest of the payload."""
    end = mask_size = -(-size // 8)
    mask = payload[:end]
    if mask_size > _LONGEST_PLAIN_MASK:
        end = _MASK_HEAD.size + _MASK_HEAD.unpack_from(payload)[0]
        mask = _inflate(payload[_MASK_HEAD.size : end], mask_size)
    elif len(mask) < mask_size:
        raise ValueError("a payload that ends within its mask")
    present = np.unpackbits(np.frombuffer(mask, np.uint8), count=size).view(bool)
    return present.nonzero()[0], payload[end:]


def _encode_rounded(vector: Vector, error: float) -> bytes | None:
    found = _round(vector, error)
    if found is None:
        return None
    step, levels = found
    reach = max(levels.max(), -levels.min())
    width = 1 if reach < 2**7 else 2 if reach < 2**15 else 4
    signed, head = levels.astype(f"<i{width}"), bytes((_ROUNDED,))
    if np.count_nonzero(signed) < _MOST_NONZERO_LEVELS * len(signed):
        present = signed != 0
        signed, head = (
            signed.compress(present),
            bytes((_ROUNDED | _MASKED,)) + _encode_mask(present),
        )
    # Zigzag and byte planes turn small levels of either sign into runs of zero high bytes.
    zigzag = (signed + signed) ^ (signed >> (8 * width - 1))
    planes = zigzag.view(np.uint8).reshape(-1, width).T
    # A block for each plane, so that each gets a code of its own.
    stream = _coders.compressor.compressobj(planes.size)
    coded: list[bytes] = []
    for plane in planes:
        if coded:
            coded.append(stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
        coded.append(stream.compress(plane.tobytes()))
    return b"".join((head, _LEVELS_HEAD.pack(width, step), *coded, stream.flush()))


def _round(vector: Vector, error: float) -> tuple[float, Vector] | None:
    """Search for the coarsest step that stays within the error; None if there is none."""
    squared_norm = float(vector.dot(vector))
    allowed = error * squared_norm
    # Right for evenly spread numbers. Real drifts crowd around zero and allow a coarser step.
    step = math.sqrt(12 * allowed / len(vector))
    best = None
    for _ in range(6):
        if not 1e-30 < step < 1e30 or allowed < 1e-18 * squared_norm * len(vector):
            break
        scaled = vector * (1 / step)
        levels = np.rint(scaled)
        scaled -= levels
        used = float(scaled.dot(scaled)) * step * step / allowed
        if used <= 1:
            best = step, levels
            if used > 0.9:
                break
        step *= min(4.0, (0.97 / max(used, 1e-6)) ** 0.6)
    return best


def _decode_levels(payload: Payload, size: int, dtype: np.dtype[Any]) -> Vector:
    width, step = _LEVELS_HEAD.unpack_from(payload)
    if width not in (1, 2, 4) or not 1e-30 < step < 1e30:
        raise ValueError("a damaged payload (its step or level width is out of range)")
    planes = np.frombuffer(_inflate(payload[_LEVELS_HEAD.size :], size * width), np.uint8)
    zigzag: NDArray[Any] = planes[:size].astype(f"<u{width}")
    for byte in range(1, width):
        zigzag.view(np.uint8)[byte::width] = planes[byte * size : (byte + 1) * size]
    levels = ((zigzag >> 1) ^ -(zigzag & 1)).view(f"<i{width}")
    vector: Vector = np.multiply(levels, dtype.type(step), dtype=dtype)
    return vector


def _inflate(coded: Payload, size: int) -> bytes:
    # The frame states its own size, which the library would allocate on trust.
    if zstandard.frame_content_size(coded) != size:
        raise ValueError("a payload of the wrong size")
    return _coders.decompressor.decompress(coded)
