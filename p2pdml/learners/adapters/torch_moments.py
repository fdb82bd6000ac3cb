"""The second moments of PyTorch's adaptive optimisers, laid out like the trained parameters."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from p2pdml.errors import InputError
from p2pdml.models.layout import Vector

# The state that scales a step, in: Adam, AdamW, NAdam, RAdam and SparseAdam; Adamax; RMSprop and
# Adadelta; Adagrad; PyTorch's Adafactor; the Adafactor of Transformers.
_STATE_KEYS = (
    *("exp_avg_sq", "exp_inf", "square_avg", "sum"),
    *("variance", "row_var", "col_var", "exp_avg_sq_row", "exp_avg_sq_col"),
)


class TorchMoments:
    """Implements `Moments`. A parameter without state has had no gradient, and reads as zero."""

    def __init__(self, parameters: Sequence[Any], optimizers: Sequence[Any]) -> None:
        ends = [0, *accumulate(math.prod(np.shape(parameter)) for parameter in parameters)]
        self._size = ends[-1]
        # Held, so that no other tensor can take one of their ids.
        self._parameters = parameters
        self._slices = {
            id(p): slice(*ends[index : index + 2]) for index, p in enumerate(parameters)
        }
        self._optimizers = list(optimizers)
        self._adopts_optimizers = not optimizers
        self.update_count = 0
        # The factor on the rate of each parameter group whose second moment is shared.
        self.rate_scale = 1.0
        self._adaptive_group_ids: set[int] = set()
        self._unscaled_rates: list[tuple[dict[str, Any], Any]] = []
        # AMSGrad's running maximum of the shared moments.
        self._maxima: dict[int, torch.Tensor] = {}
        for optimizer in optimizers:
            if not self._find_parameter_ids(optimizer):
                raise InputError(
                    f"the {type(optimizer).__name__} given as optimizer= trains no parameter of "
                    "this model; pass the optimiser that was built on model.parameters()"
                )

    @property
    def decay(self) -> float:
        decays = (_get_decay(key, group) for _, key, _, group in self._iterate_states())
        return min(filter(None, decays), default=1.0)

    @contextlib.contextmanager
    def watch_optimizers(self) -> Iterator[None]:
        """Apply `rate_scale` and, unless optimisers were given, adopt those that step the model."""
        with (
            register_optimizer_step_pre_hook(self._scale_rates),
            register_optimizer_step_post_hook(self._end_step),
        ):
            try:
                yield
            finally:
                self._restore_rates()

    def read(self) -> Vector | None:
        moment, self._adaptive_group_ids = None, set()
        for state, key, part, group in self._iterate_states():
            self._adaptive_group_ids.add(id(group))
            correction = _get_bias_correction(key, state, group)
            moment = np.zeros(self._size, np.float32) if moment is None else moment
            torch.from_numpy(moment[part]).copy_(state[key].reshape(-1)).div_(correction)
        return moment

    def write(self, moment: Vector) -> None:
        for state, key, part, group in self._iterate_states():
            tensor, correction = state[key], _get_bias_correction(key, state, group)
            tensor.copy_(torch.from_numpy(moment[part] * correction).view(tensor.shape))
            if "max_exp_avg_sq" in state:
                maximum = torch.maximum(self._maxima.get(part.start, tensor), tensor)
                self._maxima[part.start] = maximum
                state["max_exp_avg_sq"].copy_(maximum)

    def _scale_rates(self, optimizer: Any, *_: object) -> None:
        """Only for the length of a step, so that schedulers and the user see their own rate."""
        self._restore_rates()
        if self.rate_scale != 1 and optimizer in self._optimizers:
            for group in optimizer.param_groups:
                if group.get("lr") is not None and id(group) in self._adaptive_group_ids:
                    self._unscaled_rates.append((group, group["lr"]))
                    group["lr"] = group["lr"] * self.rate_scale

    def _restore_rates(self) -> None:
        while self._unscaled_rates:
            group, rate = self._unscaled_rates.pop()
            group["lr"] = rate

    def _end_step(self, optimizer: Any, *_: object) -> None:
        self._restore_rates()
        is_candidate = self._adopts_optimizers and optimizer not in self._optimizers
        if is_candidate and (ids := self._find_parameter_ids(optimizer)):
            # A loop may build a new optimiser for each epoch.
            kept = [each for each in self._optimizers if not ids & self._find_parameter_ids(each)]
            self._optimizers = [*kept, optimizer]
        self.update_count += optimizer in self._optimizers[:1]

    def _find_parameter_ids(self, optimizer: Any) -> set[int]:
        ids = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
        return ids & self._slices.keys()

    def _iterate_states(self) -> Iterator[tuple[dict[str, Any], str, slice, dict[str, Any]]]:
        """Yield each state table and key, its part of the vector, and its parameter group."""
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                for parameter in group["params"]:
                    state, part = optimizer.state.get(parameter), self._slices.get(id(parameter))
                    if not (state and part):
                        continue
                    keys = [key for key in _STATE_KEYS if torch.is_tensor(state.get(key))]
                    ends = [*accumulate((state[key].numel() for key in keys), initial=part.start)]
                    # The factors of a single row or column are larger than the parameter.
                    if ends[-1] <= part.stop:
                        for index, key in enumerate(keys):
                            yield state, key, slice(*ends[index : index + 2]), group


def _get_decay(key: str, group: dict[str, Any]) -> float:
    """Return the decay of a moving average that starts at zero, or 0 for any other state."""
    if key == "exp_avg_sq" and "betas" in group:
        return float(group["betas"][1])
    return float(group.get("alpha", group.get("rho", 0))) if key == "square_avg" else 0.0


def _get_bias_correction(key: str, state: dict[str, Any], group: dict[str, Any]) -> float:
    """Return the weight of the gradients so far in that moving average."""
    step = float(state.get("step", 0))
    return float(1 - _get_decay(key, group) ** step) if step else 1.0
