"""PyTorch modules.

Trainable parameters are averaged and watched for drift. Floating-point buffers are only averaged.
Frozen parameters are sent at most once. Integer and non-persistent buffers are left alone.

Walking a module costs more than reading a small one, so the adapter keeps what it found, and walks
again only when one of the module's tables holds another object or a tensor has moved in memory.
"""

import operator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import torch

from p2pdml.errors import InputError
from p2pdml.learners.adapters import tensors
from p2pdml.learners.adapters.parts import Label, Labels, pieces, refusal
from p2pdml.models.layout import Layout, Tensor, Vector, vector_dtype, vector_size

_address = torch.Tensor.data_ptr
_trainable_and_version = operator.attrgetter("requires_grad", "_version")
_SAMPLED_VALUES = 1024


def known_labels(model: object) -> tuple[list[Label], list[Label]]:
    ModuleAdapter(model)
    return [], []


def adapt(model: object, labels: Labels) -> "ModuleAdapter":
    return ModuleAdapter(model)


@dataclass
class _Found:
    trained: dict[str, torch.Tensor] = field(default_factory=dict)
    buffers: dict[str, torch.Tensor] = field(default_factory=dict)
    frozen: dict[str, torch.Tensor] = field(default_factory=dict)


class ModuleAdapter:
    def __init__(self, model: object) -> None:
        if not isinstance(model, torch.nn.Module):
            raise refusal(model, 'pass the torch.nn.Module, or tensors in a dict such as {"w": w}')
        self._model = model
        self._found = _find(model, None)
        if not self._found.trained:
            raise refusal(model, "it has no trainable parameter; unfreeze what it should learn")
        self.layout = _layout(self._found.trained) + _layout(self._found.buffers, trained=False)
        self._frozen_layout = _layout(self._found.frozen, trained=False)
        self._dtype = np.dtype(vector_dtype(self.layout))
        self._size = vector_size(self.layout)
        self._samples = {name: _sample(tensor) for name, tensor in self._found.frozen.items()}
        self._remember()

    def read(self) -> Vector:
        self._follow()
        if self._arrays:
            return np.concatenate(self._arrays, dtype=self._dtype)
        vector = np.empty(self._size, self._dtype)
        for piece, tensor in zip(pieces(self.layout, vector), self._averaged, strict=True):
            tensors.read_into(piece, tensor)
        return vector

    def write(self, vector: Vector) -> None:
        self._follow()
        # Changes made through `.data` leave no trace that a read could afford to look for.
        self._check_frozen(self._found)
        for piece, tensor in zip(pieces(self.layout, vector), self._averaged, strict=True):
            tensors.write_from(piece, tensor)

    def get_trained_tensors(self) -> list[torch.Tensor]:
        return list(self._found.trained.values())

    def frozen_layout(self) -> Layout:
        return self._frozen_layout

    def read_frozen(self, name: str) -> bytes:
        return tensors.to_bytes(self._found.frozen[name])

    def write_frozen(self, name: str, content: bytes) -> None:
        tensor = self._found.frozen[name]
        tensors.write_bytes(name, content, tensor)
        self._samples[name] = _sample(tensor)

    def _remember(self) -> None:
        tables: list[Any] = [
            table
            for m in self._model.modules()
            for table in (m._parameters, m._buffers, m._modules)
        ]
        self._tables = [table.values() for table in tables]
        # Held, so that no new object can take one's id.
        self._members = list(chain.from_iterable(self._tables))
        # TorchScript's tables are copies, which never show a change.
        is_live = all(isinstance(table, dict) for table in tables)
        self._ids = list(map(id, self._members)) if is_live else None
        self._averaged = [*self._found.trained.values(), *self._found.buffers.values()]
        self._addresses = list(map(_address, self._averaged))
        self._frozen = [t for t in self._found.frozen.values() if not t.is_inference()]
        self._frozen_states = list(map(_trainable_and_version, self._frozen))
        shared = [tensors.shared_array(t) if t.is_contiguous() else None for t in self._averaged]
        arrays = [array.reshape(-1) for array in shared if array is not None]
        self._arrays = arrays if len(arrays) == len(shared) else []

    def _follow(self) -> None:
        if (
            [*map(id, chain(*self._tables))] == self._ids
            and [*map(_address, self._averaged)] == self._addresses
            and not (
                self._frozen and [*map(_trainable_and_version, self._frozen)] != self._frozen_states
            )
        ):
            return
        found = _find(self._model, self._found)
        self._check_unchanged(found)
        self._found = found
        self._remember()

    def _check_unchanged(self, found: _Found) -> None:
        for name in sorted(found.trained.keys() & self._found.frozen.keys()):
            raise InputError(
                f"parameter {name!r} was unfrozen after join, so it would never be averaged; "
                "have it trainable at join and freeze it afterwards, or join again"
            )
        before = {t.name: t for t in self.layout + self._frozen_layout}
        now = {t.name: t for t in _layout(found.trained | found.buffers | found.frozen)}
        for name in sorted(before.keys() | now.keys()):
            if (old := _described(before.get(name))) != (new := _described(now.get(name))):
                raise InputError(
                    f"tensor {name!r} was {old} at join, and is now {new}; "
                    "finish building the model before join, or join again"
                )
        for name, tensor in self._found.trained.items():
            if found.trained.get(name) is not tensor:
                raise InputError(
                    f"parameter {name!r} was replaced after join; "
                    "change it in place with copy_, or join again"
                )
        self._check_frozen(found)
        # A buffer that is assigned anew can move within its table.
        found.trained = self._found.trained
        found.buffers = {name: found.buffers[name] for name in self._found.buffers}

    def _check_frozen(self, found: _Found) -> None:
        for name, tensor in found.frozen.items():
            if _sample(tensor) != self._samples[name]:
                raise InputError(
                    f"frozen tensor {name!r} changed after join, and frozen ones are not averaged; "
                    "make it a buffer of finite values, or join only the module that is trained"
                )


def _find(model: torch.nn.Module, earlier: _Found | None) -> _Found:
    """Sort the module's tensors. Those known `earlier` keep their part, unless unfrozen."""
    found = _Found()
    parameters = {_plain(name): p for name, p in model.named_parameters()}
    learning = {
        name
        for name, parameter in parameters.items()
        if parameter.requires_grad or (earlier and name in earlier.trained)
    }
    places = set()
    for name in sorted(parameters, key=lambda name: name not in learning):
        parameter = parameters[name]
        tensors.check_dense(name, parameter)
        # Weights can be tied by sharing memory, as well as by being one object.
        place = (parameter.device, _address(parameter), parameter.shape, parameter.stride())
        if place not in places or not parameter.numel():
            (found.trained if name in learning else found.frozen)[name] = parameter
        places.add(place)
        if name in learning:
            tensors.float_type(name, parameter)
    for prefix, module in model.named_modules():
        transient = getattr(module, "_non_persistent_buffers_set", ())
        for key, buffer in module._buffers.items():
            name = _plain(f"{prefix}.{key}" if prefix else key)
            if buffer is None or key in transient or buffer.layout != torch.strided:
                continue
            if buffer.is_floating_point() or buffer.is_complex():
                is_frozen = name in earlier.frozen if earlier else _is_constant(name, buffer)
                (found.frozen if is_frozen else found.buffers)[name] = buffer
    return found


def _is_constant(name: str, buffer: torch.Tensor) -> bool:
    """Masks of -inf, complex rotations and broadcast views are tables, and cannot be averaged."""
    tensors.check_dense(name, buffer)
    is_broadcast = any(n > 1 and not s for n, s in zip(buffer.shape, buffer.stride(), strict=True))
    return is_broadcast or buffer.is_complex() or not buffer.isfinite().all()


def _plain(name: str) -> str:
    """A host that uses torch.compile has the same model as one that does not."""
    return name.replace("_orig_mod.", "")


def _layout(named: dict[str, torch.Tensor], *, trained: bool = True) -> Layout:
    return tuple(Tensor(n, tuple(t.shape), tensors.type_name(t), trained) for n, t in named.items())


def _described(tensor: Tensor | None) -> str:
    return f"{tensor.dtype} of shape {tensor.shape}" if tensor else "absent"


def _sample(tensor: torch.Tensor) -> bytes:
    """Tells a frozen tensor that was changed from one that was loaded again or moved."""
    return tensors.to_bytes(
        tensor.detach().reshape(-1)[:: tensor.numel() // _SAMPLED_VALUES | 1].clone()
    )
