"""Kernel learners, on support vectors or on random Fourier features of the same kernel."""

import math
from dataclasses import replace

import numpy as np

from p2pdml.errors import InputError
from p2pdml.learners.base import Features, Learner, Targets, Task
from p2pdml.learners.flat import check_size
from p2pdml.learners.linear import LinearFunction, online_learner
from p2pdml.learners.online import Function, OnlineLearner
from p2pdml.learners.rows import Matrix
from p2pdml.learners.rules import choose_objective, output_count
from p2pdml.learners.unsupervised import DensityLearner, OneClassLearner
from p2pdml.models.kernel import Expansion, GaussianKernel
from p2pdml.models.kernel_space import KernelSpace
from p2pdml.models.layout import Tensor
from p2pdml.options.learner import LearnerOptions

DEFAULT_BUDGET = 256
DEFAULT_FOURIER_FEATURES = 1024
# Support vectors are dense, and every step reads them all.
MAX_SUPPORT_NUMBERS = 2**24
_BLOCK_NUMBERS = 2**22


class SupportVectors:
    """A budgeted kernel expansion: a `Function`, and its own adapter."""

    usual_norm = 1.0

    def __init__(
        self, options: LearnerOptions, features: int, outputs: int, bandwidth: float
    ) -> None:
        budget = options.budget or DEFAULT_BUDGET
        if budget * features > MAX_SUPPORT_NUMBERS:
            raise InputError(
                f"{budget} support vectors of {features:,} features are more than "
                f"{MAX_SUPPORT_NUMBERS:,} numbers; lower --budget, or use --fourier-features"
            )
        self._kernel = GaussianKernel(bandwidth)
        self._model = Expansion.zero(features, outputs)
        self.layout = (
            Tensor("support vectors", (budget, features)),
            Tensor("coefficients", (budget, outputs)),
        )
        self.space = KernelSpace(
            self._kernel,
            features=features,
            outputs=outputs,
            budget=budget,
            projects=options.budget_by != "truncation",
            nodes=options.nodes,
        )

    @property
    def adapter(self) -> "SupportVectors":
        return self

    @property
    def intercept(self) -> Matrix:
        return self._model.offset

    def read(self) -> Expansion:
        return self._model

    def write(self, model: Expansion) -> None:
        self._model = self.space.within_budget(model)

    def outputs(self, x: Features) -> Matrix:
        if isinstance(x, np.ndarray):
            return self._kernel.evaluate(self._model, x)
        blocks = _blocks(x, x.shape[1])
        return np.concatenate([self._kernel.evaluate(self._model, b.toarray()) for b in blocks])

    def squared_norms(self, x: Features) -> Matrix:
        return np.ones(x.shape[0])

    def move(self, x: Features, pushes: Matrix, *, keep: float, shift: Matrix | float) -> None:
        model = self._model
        if keep != 1:
            model = replace(model * keep, offset=model.offset)
        rows = np.flatnonzero(pushes.any(axis=1))
        if len(rows) or np.any(shift):
            points = x[rows] if isinstance(x, np.ndarray) else x[rows].toarray()
            model += Expansion.of(points, pushes[rows], np.full_like(model.offset, shift))
        self.write(model)


class FourierLearner:
    """A linear learner on features whose inner products approach the Gaussian kernel."""

    def __init__(self, learner: Learner, task: Task, count: int, bandwidth: float) -> None:
        check_size(task.features * count)
        self.adapter, self._learner = learner.adapter, learner
        # Unlike Generator's, RandomState's numbers are the same in every release of numpy, and
        # hosts and saved models must agree on them.
        random = np.random.RandomState(task.seed)
        self._phases = random.uniform(0, 2 * math.pi, count).astype(np.float32)
        self._frequencies = random.normal(0, 1 / bandwidth, (task.features, count)).astype("f4")
        self._height = math.sqrt(2 / count)

    def learn(self, x: Features, y: Targets, step: int) -> tuple[float, int]:
        return self._learner.learn(self._map(x), y, step)

    def predict(self, x: Features) -> Targets:
        blocks = _blocks(x, len(self._phases))
        return np.concatenate([self._learner.predict(self._map(block)) for block in blocks])

    def scores(self, x: Features) -> Matrix:
        blocks = _blocks(x, len(self._phases))
        return np.concatenate([self._learner.scores(self._map(block)) for block in blocks])

    def _map(self, x: Features) -> Matrix:
        waves: Matrix = np.cos(x @ self._frequencies + self._phases)
        waves *= self._height
        return waves


def _blocks(x: Features, width: int) -> list[Features]:
    """Few enough rows at a time that they fit in memory when `width` wide."""
    rows = max(1, _BLOCK_NUMBERS // width)
    return [x] if x.shape[0] <= rows else [x[i : i + rows] for i in range(0, x.shape[0], rows)]


def make_kernel(options: LearnerOptions, task: Task, *, local: bool) -> Learner:
    name = options.learner
    bandwidth = options.bandwidth or _usual_bandwidth(name, task.features)
    outputs = 1 if name in ("one-class", "density") else output_count(task.classes)
    intercept = name == "one-class" or (name != "density" and not task.classes)
    count = _fourier_count(options, local=local)
    function: Function
    if count:
        function = LinearFunction(count, outputs, intercept=intercept)
    else:
        function = SupportVectors(options, task.features, outputs, bandwidth)

    learner: Learner
    if name == "one-class":
        learner = OneClassLearner(function, task, options.outlier_share or 0.05)
    elif name == "density":
        learner = DensityLearner(function, task, bandwidth)
    elif isinstance(function, LinearFunction):
        learner = online_learner(options, choose_objective(options, task), function)
    else:
        objective = choose_objective(options, task)
        learner = OnlineLearner(options, objective, function, intercept=intercept)
    return FourierLearner(learner, task, count, bandwidth) if count else learner


def _fourier_count(options: LearnerOptions, *, local: bool) -> int:
    if options.fourier_features or local or options.share_support_vectors:
        return options.fourier_features or 0
    if options.budget or options.budget_by:
        raise InputError(
            "--budget and --budget-by are about support vectors, which are raw examples and stay "
            "on their host; add --share-support-vectors, or drop them to use Fourier features"
        )
    return DEFAULT_FOURIER_FEATURES


def _usual_bandwidth(name: str, features: int) -> float:
    """For standardised features. Every node must get the same, so the data has no say."""
    if name == "density":
        return float(DEFAULT_BUDGET ** (-1 / (features + 4)))  # Scott's rule
    return math.sqrt(features / 2)
