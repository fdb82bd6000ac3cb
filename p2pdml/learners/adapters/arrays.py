"""A dict of numpy arrays, PyTorch tensors or floats.

Entries are looked up at every step, so `model["w"] = model["w"] - step` is as good as `-=`.
"""

import functools
from collections.abc import Mapping, MutableMapping
from typing import Any

import numpy as np

from p2pdml.errors import InputError
from p2pdml.learners.adapters.parts import Label, Labels, pieces, refusal, some
from p2pdml.models.layout import Layout, Tensor, Vector, vector_dtype, vector_size

_FLOATS = {"bfloat16", "float16", "float32", "float64"}


def known_labels(model: Mapping[Any, Any]) -> tuple[list[Label], list[Label]]:
    ArraysAdapter(model)
    return [], []


def adapt(model: Mapping[Any, Any], labels: Labels) -> "ArraysAdapter":
    return ArraysAdapter(model)


class ArraysAdapter:
    """Floating-point entries are averaged; whole numbers, such as counters, are left alone."""

    def __init__(self, model: Mapping[Any, Any]) -> None:
        if not isinstance(model, MutableMapping):
            raise refusal(model, "it cannot be changed; pass a dict")
        self._model = model
        self._names = set(model)
        # Sorted, because hosts may have filled their dicts in different orders.
        dtypes = {key: _dtype(key, model[key]) for key in sorted(model, key=str)}
        self._keys = [key for key, dtype in dtypes.items() if dtype]
        self._counters = [key for key, dtype in dtypes.items() if not dtype]
        if not self._keys:
            raise refusal(model, "it holds no floating-point array, such as np.zeros(3)")
        # One Python float must not double the bytes of a float32 model.
        arrays = {dtypes[key] for key in self._keys if type(model[key]) is not float}
        scalar = "float32" if arrays and "float64" not in arrays else "float64"
        self._shapes = [tuple(np.shape(model[key])) for key in self._keys]
        self.layout: Layout = tuple(
            Tensor(str(key), shape, scalar if type(model[key]) is float else dtypes[key])
            for key, shape in zip(self._keys, self._shapes, strict=True)
        )
        self._entries = list(zip(self._keys, self._shapes, strict=True))
        self._dtype = np.dtype(vector_dtype(self.layout))
        self._size = vector_size(self.layout)

    def read(self) -> Vector:
        model, flat = self._model, []
        if len(model) == len(self._names):
            for key, shape in self._entries:
                value = model.get(key)
                if type(value) is np.ndarray and value.shape == shape:
                    flat.append(value if len(shape) == 1 else value.reshape(-1))
                elif not shape and isinstance(value, float | np.floating):
                    flat.append(np.array((value,)))
                elif (shared := _shared_array(value)) is not None and shared.shape == shape:
                    flat.append(shared.reshape(-1))
                else:
                    break
            else:
                if self._counters:
                    self._check_counters()
                return np.concatenate(flat, dtype=self._dtype)
        self._check()
        vector = np.empty(self._size, self._dtype)
        for key, piece in zip(self._keys, pieces(self.layout, vector), strict=True):
            if _is_tensor(value := model[key]):
                _tensors().read_into(piece, value)
            else:
                piece[...] = value
        return vector

    def write(self, vector: Vector) -> None:
        self._check()
        for key, piece in zip(self._keys, pieces(self.layout, vector), strict=True):
            value = self._model[key]
            if _is_tensor(value):
                _tensors().write_from(piece, value)
            elif not isinstance(value, np.ndarray):
                self._model[key] = (type(value) if isinstance(value, np.floating) else float)(piece)
            elif value.flags.writeable and value.dtype.kind not in "biu":
                value[...] = piece
            else:
                self._model[key] = piece.copy()

    def get_trained_tensors(self) -> list[Any]:
        return [self._model[key] for key in self._keys]

    def _check(self) -> None:
        if self._names != self._model.keys():
            raise InputError(
                f"{some(self._names ^ self._model.keys())} came into or left the model after "
                "join; put every entry into the dict before join"
            )
        for key, shape in self._entries:
            value = self._model[key]
            if type(value) is np.ndarray and value.dtype is self._dtype and value.shape == shape:
                continue
            _dtype(key, value)
            if (now := tuple(np.shape(value))) != shape:
                raise InputError(f"the shape of {key!r} was {shape} at join, and is now {now}")
        self._check_counters()

    def _check_counters(self) -> None:
        for key in self._counters:
            if type(value := self._model.get(key)) is not int and _dtype(key, value):
                raise InputError(
                    f"{key!r} held whole numbers at join, so it is not averaged, and now holds "
                    "floats; start it as floats, such as 0.0"
                )


def _dtype(key: object, value: object) -> str:
    """The name of a floating-point type, or nothing for whole numbers."""
    if _is_tensor(value):
        return str(_tensors().float_type(str(key), value))
    if isinstance(value, np.ndarray | np.generic | float | int):
        dtype = np.asarray(value).dtype
        if dtype.kind in "biu":
            return ""
        if dtype.name in _FLOATS:
            return dtype.name
        held = f"holds {dtype.name} values"
    else:
        held = f"is a {type(value).__name__}"
    raise refusal("dict", f"its entry {key!r} {held}; use one flat dict of real numpy arrays")


def _is_tensor(value: object) -> bool:
    return hasattr(value, "data_ptr")


def _shared_array(value: object) -> Any:
    return _tensors().shared_array(value) if _is_tensor(value) else None


@functools.cache
def _tensors() -> Any:
    from p2pdml.learners.adapters import tensors

    return tensors
