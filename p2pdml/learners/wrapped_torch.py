"""A PyTorch module as a learner. It maps rows to one logit a class, or to a single number."""

import math

import numpy as np
import torch
from torch.nn import functional

from p2pdml.errors import InputError
from p2pdml.learners.adapters.pytorch import ModuleAdapter
from p2pdml.learners.adapters.torch_moments import TorchMoments
from p2pdml.learners.base import Features, Targets, Task
from p2pdml.learners.rows import Matrix
from p2pdml.learners.rules import decide, output_count, shown
from p2pdml.options.learner import LearnerOptions

_BLOCK_ROWS = 512


class TorchLearner:
    """Cross-entropy or squared loss, at a constant rate."""

    def __init__(self, module: torch.nn.Module, options: LearnerOptions, task: Task) -> None:
        self._module, self._classes = module, task.classes
        self.adapter = ModuleAdapter(module)
        self._like = next(module.parameters())
        try:
            self._outputs(np.zeros((2, task.features), np.float32))
        except RuntimeError as error:
            raise InputError(
                f"{type(module).__name__} cannot take rows of {task.features} features ({error}); "
                "build it from task.features, and reshape rows inside it"
            ) from error
        adam = options.optimizer == "adam"
        usual = (0.0005 if adam else 0.03) * math.sqrt(min(options.batch_size, 64))
        # No one rate suits every module, so the default one comes with a guard against divergence.
        self._clips = not adam and options.learning_rate is None
        # Cross-entropy's healthy gradients are mostly above 1, and clipping those slows learning.
        self._largest_norm = 5.0 if task.classes else 1.0
        self._optimizer = (torch.optim.Adam if adam else torch.optim.SGD)(
            module.parameters(),
            lr=options.learning_rate or usual,
            weight_decay=options.regularisation,
        )
        self.moments = TorchMoments(self.adapter.get_trained_tensors(), [self._optimizer])

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        outputs = self._forward(x)
        targets = torch.tensor(y, device=outputs.device)
        if self._classes > 2:
            loss = functional.cross_entropy(outputs, targets)
        elif self._classes:
            loss = functional.binary_cross_entropy_with_logits(outputs[:, 0], targets.float())
        else:
            loss = functional.mse_loss(outputs[:, 0], targets.float()) / 2
        self._optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        if self._clips:
            torch.nn.utils.clip_grad_norm_(self._module.parameters(), self._largest_norm)
        self._optimizer.step()
        self.moments.update_count += 1
        wrong = decide(outputs.numpy(force=True), self._classes) != y
        return loss.item() * len(y), int(wrong.sum()) if self._classes else 0

    def predict(self, x: Features) -> Targets:
        return decide(self._outputs(x), self._classes)

    def scores(self, x: Features) -> Matrix:
        return shown(self._outputs(x), self._classes)

    def _outputs(self, x: Features) -> Matrix:
        modes = [(part, part.training) for part in self._module.modules()]
        self._module.eval()
        with torch.no_grad():
            starts = range(0, x.shape[0] or 1, _BLOCK_ROWS)
            blocks = [self._forward(x[start : start + _BLOCK_ROWS]) for start in starts]
        for part, training in modes:
            part.training = training
        return torch.cat(blocks).numpy(force=True)

    def _forward(self, x: Features) -> torch.Tensor:
        rows = torch.tensor(x if isinstance(x, np.ndarray) else x.toarray()).to(self._like)
        outputs: torch.Tensor = self._module(rows).float()
        outputs = outputs[:, None] if outputs.ndim == 1 else outputs.flatten(1)
        if self._classes == outputs.shape[1] == 2:
            return outputs[:, 1:] - outputs[:, :1]
        if outputs.shape[1] != output_count(self._classes):
            raise InputError(
                f"{type(self._module).__name__} gives {outputs.shape[1]} numbers a row; make its "
                f"last layer {self._classes or 1} wide (task.classes, or 1 for regression)"
            )
        return outputs
