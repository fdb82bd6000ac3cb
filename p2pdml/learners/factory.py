"""`--learner module:factory`: finds the user's function, and makes a `Learner` of its result."""

import functools
import importlib.util
import inspect
import operator
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np

from p2pdml.errors import InputError
from p2pdml.learners.base import Learner, Task
from p2pdml.options.common import flag
from p2pdml.options.learner import TORCH_OPTIONS, LearnerOptions


def load_factory(spec: str) -> Callable[..., Any]:
    """Import `package.module:name`, also from the current directory, or `path/to/file.py:name`."""
    source, _, name = spec.rpartition(":")
    path = Path(source).expanduser().absolute() if source.endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"--learner {spec}: there is no file {source}; check the path")
    folder = str(path.parent if path else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        module = _run_file(path) if path else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"--learner {spec}: importing {source!r} raised {type(error).__name__}: {error}; "
            "name a module or a .py file that imports cleanly from here"
        ) from error
    try:
        factory = operator.attrgetter(name)(module)
    except AttributeError:
        factory = None
    if not callable(factory):
        raise InputError(
            f"--learner {spec}: {source} has no function or class {name!r}; "
            "name one that returns a new model"
        )
    return cast(Callable[..., Any], factory)


@functools.cache
def _run_file(path: Path) -> Any:
    # Under its own name, a file such as random.py would hide the module of that name.
    spec = importlib.util.spec_from_file_location(f"_p2pdml_factory_{path.stem}", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def make_custom(options: LearnerOptions, task: Task, *, at_end: bool, sub_models: int) -> Learner:
    had_torch = "torch" in sys.modules
    factory = load_factory(options.learner)
    model = _call(factory, task)
    if not had_torch and "torch" in sys.modules:
        # The factory may have imported torch itself, too late for us to seed it.
        model = _call(factory, task)
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    is_learner = all(hasattr(model, name) for name in ("adapter", "learn", "predict", "scores"))
    if "torch" in packages and not is_learner:
        from p2pdml.learners.wrapped_torch import TorchLearner

        return TorchLearner(model, options, task)
    if unused := [name for name in TORCH_OPTIONS if options.given(name)]:
        raise InputError(
            f"{flag(unused[0])} reaches only PyTorch modules; "
            f"set it on the {type(model).__name__} in {options.learner}"
        )
    if is_learner:
        return cast(Learner, model)
    from p2pdml.learners import wrapped

    if "river" in packages:
        return wrapped.RiverLearner(model, task)
    if "sklearn" in packages:
        return wrapped.wrap_estimator(model, task, at_end=at_end, sub_models=sub_models)
    raise InputError(
        f"{options.learner} returned a {type(model).__name__}; return a scikit-learn estimator, a "
        "river model, a PyTorch module, or a Learner (adapter, learn, predict, scores)"
    )


def _call(factory: Callable[..., Any], task: Task) -> Any:
    """With the task, if the factory asks for an argument or names one `task`."""
    random.seed(task.seed)
    np.random.seed(task.seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(task.seed)
    for parameter in inspect.signature(factory).parameters.values():
        gathers = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.name == "task" and parameter.kind is not parameter.POSITIONAL_ONLY:
            return factory(task=task)
        if parameter.default is parameter.empty and not gathers:
            return factory(task)
    return factory()
