"""Update rules: how far one example pushes a model. Linear and kernel learners share them.

A rule takes the example's margin (classification) or absolute error (regression), the rate and
the example's squared norm. It returns the loss, and the multiple of the example to add.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from p2pdml.learners.base import Targets, Task
from p2pdml.learners.rows import Matrix
from p2pdml.options.learner import LearnerOptions

Rule = Callable[[float, float, float], tuple[float, float]]


def logistic(margin: float, rate: float, norm: float) -> tuple[float, float]:
    if margin > 0:
        odds = math.exp(-margin)
        return math.log1p(odds), rate * odds / (1 + odds)
    odds = math.exp(margin)
    return math.log1p(odds) - margin, rate / (1 + odds)


def hinge(margin: float, rate: float, norm: float) -> tuple[float, float]:
    return (0.0, 0.0) if margin >= 1 else (1 - margin, rate)


def perceptron(margin: float, rate: float, norm: float) -> tuple[float, float]:
    return (0.0, 0.0) if margin > 0 else (-margin, rate)


def squared(error: float, rate: float, norm: float) -> tuple[float, float]:
    """A gradient step that stops at the target, so that no rate or row makes it diverge."""
    return error * error / 2, error * rate if rate * norm <= 1 else error / norm


def insensitive(tube: float) -> Rule:
    def rule(error: float, rate: float, norm: float) -> tuple[float, float]:
        loss = error - tube
        if loss <= 0:
            return 0.0, 0.0
        return loss, rate if rate * norm <= loss else loss / norm

    return rule


def in_units_of_loss(rule: Rule) -> Rule:
    """Scale the rate by the recent loss. A step of fixed length suits only one scale of target."""
    recent = 0.0

    def scaled(value: float, rate: float, norm: float) -> tuple[float, float]:
        nonlocal recent
        loss, push = rule(value, rate * recent, norm)
        # An outlier counts as ten times the usual loss at most.
        recent += ((min(loss, 10 * recent) if recent else loss) - recent) / 32
        return loss, push

    return scaled


def passive_aggressive(variant: str, aggressiveness: float, tube: float | None) -> Rule:
    """The three updates of Crammer et al. (2006). `tube` is None for classification."""
    cap = aggressiveness if variant == "I" else math.inf
    slack = 1 / (2 * aggressiveness) if variant == "II" else 0.0

    def rule(value: float, rate: float, norm: float) -> tuple[float, float]:
        loss = 1 - value if tube is None else value - tube
        if loss <= 0:
            return 0.0, 0.0
        return loss, min(cap, loss / (norm + slack)) if norm else 0.0

    return rule


def output_count(classes: int) -> int:
    return classes if classes > 2 else 1


def decide(scores: Matrix, classes: int) -> Targets:
    """A score of exactly 0 predicts the second of two classes."""
    if classes > 2:
        return np.asarray(scores.argmax(axis=1))
    return (scores[:, 0] >= 0).astype(np.int64) if classes else scores[:, 0].astype(float)


def shown(scores: Matrix, classes: int) -> Matrix:
    """In the shape that `Learner.scores` promises."""
    return scores if classes > 2 else scores[:, 0]


def softmax_pushes(scores: Matrix, y: Targets) -> tuple[Matrix, float]:
    """Minus the gradient of the cross-entropy in the scores, and its sum over the batch."""
    truth = np.arange(len(y)), y
    shifted = scores - scores.max(axis=1, keepdims=True)
    pushes = np.exp(shifted)
    totals = pushes.sum(axis=1, keepdims=True)
    loss = float(np.log(totals).sum() - shifted[truth].sum())
    pushes /= -totals
    pushes[truth] += 1
    return pushes, loss


@dataclass(frozen=True)
class Objective:
    """A rule and its rate, applied to the scores of a batch (one row an example)."""

    rule: Rule
    classes: int
    rate: float
    decays: bool

    @property
    def needs_norms(self) -> bool:
        return self.rule not in (logistic, hinge, perceptron)

    def rate_at(self, step: int) -> float:
        return self.rate / math.sqrt(step) if self.decays else self.rate

    def errors(self, scores: Matrix, y: Targets) -> int:
        return int(np.count_nonzero(decide(scores, self.classes) != y)) if self.classes else 0

    def judge(self, scores: Matrix, y: Targets) -> tuple[float, int]:
        return self.pushes(scores, y, 0.0, None)[1], self.errors(scores, y)

    def pushes(
        self, scores: Matrix, y: Targets, rate: float, norms: Matrix | None
    ) -> tuple[Matrix, float]:
        """The multiple of each example that it alone would add to each output, and the loss."""
        if self.classes > 2:
            return self._contrast_classes(scores, y, rate, norms)
        if self.classes:
            signs = 2.0 * y - 1
            values = signs * scores[:, 0]
        else:
            residuals = y - scores[:, 0]
            signs, values = np.sign(residuals), np.abs(residuals)
        sizes, loss = self._apply_rule(values, rate, norms)
        return (signs * sizes).astype(np.float32)[:, None], loss

    def _contrast_classes(
        self, scores: Matrix, y: Targets, rate: float, norms: Matrix | None
    ) -> tuple[Matrix, float]:
        if self.rule is logistic:
            pushes, loss = softmax_pushes(scores, y)
            pushes *= rate
            return pushes, loss
        # The margin is the lead of the true class over its best rival, and both of them move.
        rows = np.arange(len(y))
        others = scores.copy()
        others[rows, y] = -np.inf
        rivals = others.argmax(axis=1)
        margins = scores[rows, y] - scores[rows, rivals]
        sizes, loss = self._apply_rule(margins, rate, None if norms is None else 2 * norms)
        pushes = np.zeros(scores.shape, np.float32)
        pushes[rows, y] = sizes
        pushes[rows, rivals] = -sizes
        return pushes, loss

    def _apply_rule(
        self, values: Matrix, rate: float, norms: Matrix | None
    ) -> tuple[Matrix, float]:
        count = len(values)
        known = [0.0] * count if norms is None else norms.tolist()
        losses, sizes = zip(*map(self.rule, values.tolist(), [rate] * count, known), strict=True)
        return np.array(sizes), sum(losses)


def choose_objective(options: LearnerOptions, task: Task) -> Objective:
    """The rule that `--learner` stands for, at its default rate unless one was given."""
    name, tube = options.learner, options.tube or 0.0
    if name in ("pa", "kernel-pa"):
        # PA-I caps a step in the target's units, which in regression could be anything.
        rule = passive_aggressive(
            options.pa_variant or ("I" if task.classes else "II"),
            options.aggressiveness
            or (1.0 if name == "kernel-pa" else 0.1 if task.classes else 0.01),
            None if task.classes else tube,
        )
        return Objective(rule, task.classes, rate=1.0, decays=False)
    rule, rate = {
        "logistic": (logistic, 1.0),
        "svm": (hinge, 1.0),
        "perceptron": (perceptron, 1.0),
        "least-squares": (squared, 0.1),
        "svr": (insensitive(tube), 0.2),
        "kernel": (hinge if task.classes else squared, 8.0),
    }[name]
    if name == "svr" and options.learning_rate is None and options.epsilon is None:
        rule = in_units_of_loss(rule)
    return Objective(rule, task.classes, options.learning_rate or rate, not options.constant_rate)
