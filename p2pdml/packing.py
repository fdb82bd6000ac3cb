"""Typed values to msgpack and back. Unpacking validates, and never runs code."""

from typing import Any

import msgpack
import msgspec


def pack(value: Any) -> bytes:
    return msgpack.packb(msgspec.to_builtins(value, builtin_types=(bytes, memoryview)))


def unpack[T](packed: bytes | memoryview, kind: type[T]) -> T:
    """Raise ValueError unless `packed` holds exactly one `kind`."""
    try:
        plain = msgpack.unpackb(packed, strict_map_key=False)
        return msgspec.convert(plain, kind, builtin_types=(bytes,))
    except (ValueError, TypeError, msgspec.ValidationError, msgpack.UnpackException) as error:
        raise ValueError(str(error) or "not valid msgpack") from error
