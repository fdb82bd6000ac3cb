"""Options that choose the learning algorithm."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from p2pdml.errors import InputError
from p2pdml.options.common import CommonOptions, flag

GRADIENT_LEARNERS = ("logistic", "svm", "perceptron", "least-squares", "svr")
LINEAR_LEARNERS = (*GRADIENT_LEARNERS, "pa")
KERNEL_LEARNERS = ("kernel", "kernel-pa", "one-class", "density")
LEARNERS = (*LINEAR_LEARNERS, "mlp", *KERNEL_LEARNERS)

MAX_BUDGET = 2048

_CUSTOM = "module:factory"
# What a factory's PyTorch module is trained with; its other models bring their own settings.
TORCH_OPTIONS = ("learning_rate", "regularisation", "optimizer")

_READ_BY = {
    "learning_rate": (*GRADIENT_LEARNERS, "mlp", "kernel", _CUSTOM),
    "constant_rate": (*GRADIENT_LEARNERS, "kernel"),
    "regularisation": (*GRADIENT_LEARNERS, "mlp", "kernel", _CUSTOM),
    "no_intercept": LINEAR_LEARNERS,
    "averaged": LINEAR_LEARNERS,
    "delay": GRADIENT_LEARNERS,
    "tube": ("svr", "pa", "kernel-pa"),
    "pa_variant": ("pa", "kernel-pa"),
    "aggressiveness": ("pa", "kernel-pa"),
    "hidden": ("mlp",),
    "optimizer": ("mlp", _CUSTOM),
    "bandwidth": KERNEL_LEARNERS,
    "budget": KERNEL_LEARNERS,
    "budget_by": KERNEL_LEARNERS,
    "fourier_features": KERNEL_LEARNERS,
    "share_support_vectors": KERNEL_LEARNERS,
    "outlier_share": ("one-class",),
    "epsilon": GRADIENT_LEARNERS,
    "privacy_delta": GRADIENT_LEARNERS,
    "clip": GRADIENT_LEARNERS,
}


def _positive(description: str) -> Meta:
    # The upper bound also keeps out infinity.
    return Meta(gt=0, le=1e12, description=description)


@dataclass(frozen=True, kw_only=True)
class LearnerOptions(CommonOptions):
    learner: Annotated[
        str, Meta(description=f"{', '.join(LEARNERS)}, or your own module:factory.")
    ] = "logistic"
    learning_rate: (
        Annotated[float, _positive("Step t moves by rate / sqrt(t); mlp's rate is constant.")]
        | None
    ) = None
    constant_rate: Annotated[bool, Meta(description="Do not shrink the rate over time.")] = False
    regularisation: Annotated[
        float, Meta(ge=0, le=1e12, description="The L2 penalty on the weights.")
    ] = 0.0
    no_intercept: Annotated[bool, Meta(description="Fit a linear model through zero.")] = False
    averaged: Annotated[
        bool, Meta(description="Predict with the mean of all steps' weights (averaged perceptron).")
    ] = False
    delay: Annotated[
        int, Meta(ge=0, le=100_000, description="Apply each gradient this many steps late.")
    ] = 0
    tube: (
        Annotated[
            float, Meta(ge=0, le=1e12, description="Regression errors up to this are free (0).")
        ]
        | None
    ) = None
    pa_variant: (
        Annotated[
            Literal["hard", "I", "II"],
            Meta(description="The passive-aggressive update (I; II in regression)."),
        ]
        | None
    ) = None
    aggressiveness: Annotated[float, _positive("C of PA-I and PA-II.")] | None = None

    hidden: (
        Annotated[str, Meta(description="Widths of mlp's hidden layers, such as 128,64 (64).")]
        | None
    ) = None
    optimizer: (
        Annotated[Literal["sgd", "adam"], Meta(description="How mlp steps (sgd).")] | None
    ) = None

    bandwidth: Annotated[float, _positive("The Gaussian kernel's standard deviation.")] | None = (
        None
    )
    budget: (
        Annotated[int, Meta(ge=1, le=MAX_BUDGET, description="Most support vectors (256).")] | None
    ) = None
    budget_by: (
        Annotated[
            Literal["projection", "truncation"],
            Meta(description="How support vectors over the budget are removed (projection)."),
        ]
        | None
    ) = None
    fourier_features: (
        Annotated[
            int,
            Meta(
                ge=1,
                le=1_000_000,
                description="Replace support vectors by this many random Fourier features "
                "(1024 across hosts).",
            ),
        ]
        | None
    ) = None
    share_support_vectors: Annotated[
        bool, Meta(description="Let support vectors, which are raw examples, leave their host.")
    ] = False
    outlier_share: (
        Annotated[
            float, Meta(gt=0, lt=1, description="Share of examples that one-class flags (0.05).")
        ]
        | None
    ) = None

    height: (
        Annotated[
            int,
            Meta(ge=1, le=20, description="Levels of Radon points (as many as the data allows)."),
        ]
        | None
    ) = None

    epsilon: (
        Annotated[
            float,
            Meta(ge=0.001, le=100, description="Train with this differential privacy per example."),
        ]
        | None
    ) = None
    privacy_delta: (
        Annotated[float, Meta(ge=1e-15, le=0.1, description="The delta beside epsilon (1e-8).")]
        | None
    ) = None
    clip: Annotated[float, _positive("Largest norm of an example's gradient (1).")] | None = None

    def check(self) -> None:
        super().check()
        if self.learner not in LEARNERS and ":" not in self.learner:
            raise InputError(
                f"there is no learner {self.learner!r}; choose one of {', '.join(LEARNERS)}, "
                "or give your own as module:factory"
            )
        kind = self.learner if self.learner in LEARNERS else _CUSTOM
        for name, readers in _READ_BY.items():
            if self.given(name) and kind not in readers:
                raise InputError(
                    f"--learner {self.learner} has no use for {flag(name)}; "
                    f"drop it, or choose one of {', '.join(readers)}"
                )
        for name in ("privacy_delta", "clip"):
            if self.given(name) and self.epsilon is None:
                raise InputError(f"{flag(name)} belongs to private training; add --epsilon")
        for name in ("budget", "budget_by", "share_support_vectors"):
            if self.given(name) and self.fourier_features:
                raise InputError(
                    f"{flag(name)} is about support vectors, which --fourier-features replaces; "
                    "drop one of them"
                )
        if self.pa_variant == "hard" and self.aggressiveness:
            raise InputError(
                "--pa-variant hard has no --aggressiveness; drop it, or choose I or II"
            )
        if self.delay and self.epsilon is not None:
            raise InputError("private training applies each gradient at once; drop --delay")
        if self.learner in ("one-class", "density") and self.budget_by == "truncation":
            raise InputError(
                f"{self.learner} weighs all examples alike, so truncation would lose most of them; "
                "drop --budget-by"
            )
        self.hidden_widths()

    def hidden_widths(self) -> list[int]:
        widths = [
            width.strip() for width in ("64" if self.hidden is None else self.hidden).split(",")
        ]
        if len(widths) > 100 or not all(
            width.isdecimal() and len(width) <= 6 and int(width) for width in widths
        ):
            raise InputError(
                f"--hidden {self.hidden!r} is not a list of widths; "
                "give up to 100 numbers from 1 to 999999, such as 128,64"
            )
        return [int(width) for width in widths]

    def given(self, name: str) -> bool:
        return bool(getattr(self, name) != getattr(LearnerOptions, name))
