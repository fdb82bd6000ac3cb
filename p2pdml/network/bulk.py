"""Frames for large payloads, made and read without the five copies that protobuf would take.

Protobuf merges repeated occurrences of a message field. So a frame may be written as one that holds
only the payload, followed by one that holds the rest, and any protobuf reader sees the two as one.
"""

from p2pdml.models.space import Payload

_PAYLOADS_TAG = 3 << 3 | 2
_HEAD_BYTES = 8
# The sizes whose lengths are varints of three bytes, which leaves the numbers aligned.
SIZES = range(1 << 14, (1 << 21) - 4)


def join(payload: Payload, rest: bytes) -> bytes:
    """The frame `rest`, with `payload` as its one payload."""
    return b"".join((_head(rest[0], len(payload)), payload, rest))


def split(frame: bytes) -> tuple[memoryview, bytes] | None:
    """Undo `join`; None for a long frame that is laid out in any other way."""
    size = frame[5] & 0x7F | (frame[6] & 0x7F) << 7 | frame[7] << 14
    end = _HEAD_BYTES + size
    if (
        size in SIZES
        and frame.startswith(_head(frame[0], size))
        and frame[end : end + 1] == frame[:1]
    ):
        return memoryview(frame)[_HEAD_BYTES:end], frame[end:]
    return None


def _head(kind_tag: int, size: int) -> bytes:
    return bytes((kind_tag, *_varint(size + 4), _PAYLOADS_TAG, *_varint(size)))


def _varint(number: int) -> tuple[int, int, int]:
    return number & 0x7F | 0x80, number >> 7 & 0x7F | 0x80, number >> 14
