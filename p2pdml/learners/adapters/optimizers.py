"""Finds the second moment of the optimiser that trains a user's model."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from p2pdml.errors import InputError
from p2pdml.learners.base import Adapter, HasMoments, Moments


def list_optimizers(optimizer: object) -> list[Any]:
    """Validate the `optimizer` argument of `join`."""
    if optimizer is None:
        return []
    optimizers = list(optimizer) if isinstance(optimizer, list | tuple) else [optimizer]
    for each in optimizers:
        if not (hasattr(each, "param_groups") and hasattr(each, "state")):
            raise InputError(
                f"optimizer cannot be a {type(each).__name__}; "
                "give a torch.optim.Optimizer or a list of them, or leave it out"
            )
    return optimizers


@contextlib.contextmanager
def find_moments(adapter: Adapter, optimizers: list[Any]) -> Iterator[Moments | None]:
    """Without `optimizers`, PyTorch's are found as they step, for as long as the context lasts."""
    if "torch" in sys.modules and hasattr(adapter, "get_trained_tensors"):
        from p2pdml.learners.adapters.torch_moments import TorchMoments

        moments = TorchMoments(adapter.get_trained_tensors(), optimizers)
        with moments.watch_optimizers():
            yield moments
    elif optimizers:
        raise InputError(
            "optimizer= needs a PyTorch module or a dict of tensors as the model; leave it out"
        )
    else:
        yield adapter.moments if isinstance(adapter, HasMoments) else None
