"""Machines learn one model together, with no server, and talk only when they have drifted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from p2pdml.errors import Error as Error
    from p2pdml.errors import InputError as InputError
    from p2pdml.experiments.compare import compare as compare
    from p2pdml.learners.adapters.checks import check_adapter as check_adapter
    from p2pdml.learners.base import Adapter as Adapter
    from p2pdml.learners.base import Learner as Learner
    from p2pdml.learners.base import Task as Task
    from p2pdml.learners.radon_machine import RadonMachine as RadonMachine
    from p2pdml.models.layout import Tensor as Tensor
    from p2pdml.runtime.launcher import launch as launch
    from p2pdml.runtime.peer import Peer as Peer
    from p2pdml.runtime.peer import join as join
    from p2pdml.runtime.placement import rank as rank
    from p2pdml.runtime.placement import size as size
    from p2pdml.runtime.result import Result as Result
    from p2pdml.runtime.simulator import simulate as simulate

# Loaded on first use, so that a command pays only for what it needs.
_HOMES = {
    "Adapter": "learners.base",
    "Error": "errors",
    "InputError": "errors",
    "Learner": "learners.base",
    "Peer": "runtime.peer",
    "RadonMachine": "learners.radon_machine",
    "Result": "runtime.result",
    "Task": "learners.base",
    "Tensor": "models.layout",
    "check_adapter": "learners.adapters.checks",
    "compare": "experiments.compare",
    "join": "runtime.peer",
    "launch": "runtime.launcher",
    "rank": "runtime.placement",
    "simulate": "runtime.simulator",
    "size": "runtime.placement",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'p2pdml' has no attribute {name!r}")
    return getattr(import_module(f"p2pdml.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
