"""Options that choose the examples and deal them out."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from p2pdml.errors import InputError
from p2pdml.options.common import CommonOptions

STDIN = "-"
GENERATOR_ROUNDS = 2000
MAX_ROUNDS = 10**12
PARTITIONS = "iid, dirichlet:A, shards:K, by:COLUMN or round-robin"


@dataclass(frozen=True, kw_only=True)
class DataOptions(CommonOptions):
    data: Annotated[
        str,
        Meta(
            description="A file (CSV, TSV, Parquet, NPZ, LIBSVM), - for rows on stdin, or a "
            "generator: disjunctions, drifting-disjunctions, two-layer, regression or "
            "checkerboard, with settings as in disjunctions:d=100."
        ),
    ] = "disjunctions"
    test: (
        Annotated[str, Meta(description="A file of held-out examples. Default: a fifth of --data.")]
        | None
    ) = None
    target: (
        Annotated[
            str | int,
            Meta(description="The column to predict, by name or number from 1. Default: the last."),
        ]
        | None
    ) = None
    target_kind: Annotated[
        Literal["auto", "classes", "numbers"],
        Meta(description="Whether to classify or regress, where the learner can do either."),
    ] = "auto"
    classes: (
        Annotated[str, Meta(description="Every class, separated by commas; for rows on stdin.")]
        | None
    ) = None
    ignore: (
        Annotated[str, Meta(description="Columns to leave out, separated by commas.")] | None
    ) = None
    categorical: (
        Annotated[str, Meta(description="Columns to read as categories, separated by commas.")]
        | None
    ) = None
    decimal: Annotated[
        Literal["auto", "point", "comma"],
        Meta(description="The decimal mark, for files that leave it in doubt."),
    ] = "auto"
    no_scale: Annotated[bool, Meta(description="Do not standardise features from a file.")] = False
    partition: Annotated[str, Meta(description=f"How a file is dealt out: {PARTITIONS}.")] = "iid"
    rounds: (
        Annotated[
            int,
            Meta(
                ge=1,
                le=MAX_ROUNDS,
                description=f"Steps per node. Default: {GENERATOR_ROUNDS} on a generator.",
            ),
        ]
        | None
    ) = None
    epochs: (
        Annotated[
            int,
            Meta(
                ge=1,
                le=1_000_000,
                description="Passes over a file. Default: 1, or more on fewer than 20,000 rows.",
            ),
        ]
        | None
    ) = None

    def check(self) -> None:
        super().check()
        parse_partition(self.partition)
        if self.rounds is not None and self.epochs is not None:
            raise InputError("--rounds and --epochs both set the run's length; give one of them")
        if self.classes is not None and len(set(listed(self.classes))) < 2:
            raise InputError("--classes needs two or more classes, as in --classes no,yes")
        if self.classes is not None and self.target_kind == "numbers":
            raise InputError("--classes does not go with --target-kind numbers; drop one of them")
        if self.test == STDIN:
            raise InputError("--test must be a file; only --data can come from stdin")


def listed(text: str | None) -> list[str]:
    """
    >>> listed("id, date"), listed(None)
    (['id', 'date'], [])
    """
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def parse_partition(spec: str) -> tuple[str, str]:
    """Return the partition's name and its checked argument."""
    name, _, argument = spec.partition(":")
    try:
        valid = (
            spec in ("iid", "round-robin")
            or (name == "by" and argument != "")
            or (name == "dirichlet" and 0 < float(argument) < math.inf)
            or (name == "shards" and 1 <= int(argument) <= 1000)
        )
    except ValueError:
        valid = False
    if not valid:
        raise InputError(
            f"--partition {spec!r} is not one of {PARTITIONS} "
            "(A is a number above 0, and K a whole number from 1 to 1000)"
        )
    return name, argument
