"""Copies between PyTorch tensors, of any floating type on any device, and numpy arrays."""

import math

import numpy as np
import torch

from p2pdml.errors import InputError
from p2pdml.models.layout import Vector

# What `write_from` stages at a time: small enough to stay in the processor's cache.
_CHUNK_VALUES = 2**16


def type_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def float_type(name: str, tensor: torch.Tensor) -> str:
    """The name of the tensor's floating-point type, or nothing for whole numbers."""
    check_dense(name, tensor)
    if tensor.is_complex():
        raise InputError(
            f"tensor {name!r} is complex; keep it as real pairs, and use torch.view_as_complex"
        )
    return type_name(tensor) if tensor.is_floating_point() else ""


def check_dense(name: str, tensor: torch.Tensor) -> None:
    if torch.nn.parameter.is_lazy(tensor):
        raise InputError(
            f"tensor {name!r} is lazy, and has no shape yet; run one batch through the model "
            "before join"
        )
    if tensor.is_meta:
        raise InputError(f"tensor {name!r} is on the meta device; load its values before join")
    if tensor.layout != torch.strided or tensor.is_quantized or not _is_ordinary(tensor):
        raise InputError(
            f"tensor {name!r} is sparse, quantised or sharded; join a module with dense tensors, "
            "or write a p2pdml.Adapter"
        )


def _is_ordinary(tensor: torch.Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__


def shared_array(tensor: torch.Tensor) -> Vector | None:
    """The tensor's own memory, if numpy can work on it at full speed."""
    if tensor.is_cpu and tensor.dtype in (torch.float32, torch.float64):
        return tensor.detach().numpy()
    return None


def read_into(array: Vector, tensor: torch.Tensor) -> None:
    torch.from_numpy(array).copy_(tensor.detach())


def write_from(array: Vector, tensor: torch.Tensor) -> None:
    """In place, so that optimisers and ties keep pointing at the live values."""
    if (shared := shared_array(tensor)) is not None:
        shared[...] = array
        # Lets autograd refuse a backward pass whose forward pass used the earlier values.
        torch.autograd.graph.increment_version(tensor)
        return
    target = tensor.detach()
    if target.is_contiguous():
        target = target.view(-1)
    source = array.reshape(target.shape)
    rows = math.ceil(_CHUNK_VALUES / max(1, math.prod(target.shape[1:])))
    # PyTorch cannot wrap a read-only array, so each chunk goes through a copy.
    for start in range(0, len(target), rows):
        target[start : start + rows].copy_(torch.from_numpy(source[start : start + rows].copy()))


def to_bytes(tensor: torch.Tensor) -> bytes:
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()


def write_bytes(name: str, content: bytes, tensor: torch.Tensor) -> None:
    if len(content) != tensor.nbytes:
        raise ValueError(f"tensor {name!r} takes {tensor.nbytes} bytes, not {len(content)}")
    if content:
        raw = torch.from_numpy(np.frombuffer(content, np.uint8).copy())
        # A broadcast view takes each of its values once.
        once = tuple(slice(None if stride else 1) for stride in tensor.stride())
        tensor.detach()[once].copy_(raw.view(tensor.dtype).view(tensor.shape)[once])
