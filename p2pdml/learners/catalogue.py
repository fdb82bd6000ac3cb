"""From `--learner` to a `Learner`. Each family is imported only when it is chosen."""

import importlib.util
from dataclasses import replace

from p2pdml.errors import InputError
from p2pdml.learners.base import Concludes, HasSpace, Learner, Task
from p2pdml.models.radon import radon_number
from p2pdml.options.learner import KERNEL_LEARNERS, LEARNERS, LINEAR_LEARNERS, LearnerOptions


def wants_regression(options: LearnerOptions) -> bool | None:
    """None if the learner can do either, so that the data decides."""
    if options.learner in ("logistic", "svm", "perceptron", "one-class"):
        return False
    return True if options.learner in ("least-squares", "svr", "density") else None


def check_learner(options: LearnerOptions) -> None:
    """Raise InputError now for what would otherwise fail in every node."""
    if options.learner not in LEARNERS:
        from p2pdml.learners.factory import load_factory

        load_factory(options.learner)
    if options.epsilon is not None and not importlib.util.find_spec("dp_accounting"):
        raise InputError(
            "--epsilon needs dp-accounting, which installs on Python 3.14 but not on 3.15; "
            "in p2pdml's checkout, run: pip install '.[privacy]'"
        )


def make_learner(
    options: LearnerOptions,
    task: Task,
    *,
    at_end: bool = False,
    sub_models: int = 1,
    local: bool = True,
) -> Learner:
    """Build this node's learner.

    `at_end` admits learners that fit all their data at once. Those, and any learner with several
    `sub_models`, also implement `Concludes`. Unless the run is `local`, support vectors stay at
    home. A saved model loads only into a learner built with the same options, seed and `local`.
    """
    # Data with a single class still trains a classifier of two.
    task = replace(task, classes=2) if task.classes == 1 else task

    def make(task: Task) -> Learner:
        if options.learner in LEARNERS:
            return _make_built_in(options, task, local=local)
        from p2pdml.learners.factory import make_custom

        return make_custom(options, task, at_end=at_end, sub_models=sub_models)

    learner = make(task)
    if sub_models == 1 or isinstance(learner, Concludes):
        return learner
    if isinstance(learner.adapter, HasSpace):
        raise InputError("support vectors have no Radon point; add --fourier-features")
    from p2pdml.learners.sub_models import SubModelLearner

    return SubModelLearner(learner, make, options, task, sub_models)


def _make_built_in(options: LearnerOptions, task: Task, *, local: bool) -> Learner:
    regression = wants_regression(options)
    if regression is not None and regression != (task.classes == 0):
        raise InputError(
            f"--learner {options.learner} needs {'numbers' if regression else 'classes'} as its "
            f"target; choose another --target, or {'logistic' if regression else 'least-squares'}"
        )
    if options.learner in LINEAR_LEARNERS:
        from p2pdml.learners.linear import make_linear

        return make_linear(options, task)
    if options.learner in KERNEL_LEARNERS:
        from p2pdml.learners.kernel import make_kernel

        return make_kernel(options, task, local=local)
    from p2pdml.learners.mlp import MlpLearner

    return MlpLearner(options, task)


def sub_model_count(parameters: int, nodes: int, examples: int, height: int | None) -> int:
    """How many sub-models each node fits, so that the network has r^h or more.

    `examples` is the pooled count. Without a `height`, h is the greatest that the data allows.
    """
    from p2pdml.learners.subsets import count_subsets

    if height is None and nodes >= radon_number(parameters):
        return 1
    return -(-count_subsets(parameters, examples, height) // nodes)
