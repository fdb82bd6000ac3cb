"""A node's share of the examples: dealt once before the run, then opened by each node.

The file readers are imported only to deal, so that a node process starts without pyarrow.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from p2pdml.data.generators import GENERATORS, GeneratedShare, Recipe, parse_generator
from p2pdml.data.schema import Batch, Schema, Totals
from p2pdml.data.stdin import StdinShare, prepare_stdin
from p2pdml.data.stored import Store, StoredShare
from p2pdml.errors import InputError
from p2pdml.options.data import STDIN, DataOptions
from p2pdml.wording import closest


class Share(Protocol):
    @property
    def steps(self) -> int | None:
        """The steps this node will take; None for stdin."""

    @property
    def examples(self) -> int | None:
        """Its training rows; None for stdin."""

    @property
    def drifts(self) -> Sequence[int]:
        """The first step of each new concept, counted from 1."""

    def set_pooled_row_count(self, row_count: int) -> None:
        """Derive the default number of passes, and so `steps`, from all nodes' rows."""

    def get_classes(self, schema: Schema) -> Sequence[int]:
        """The classes of which it holds enough rows to say so; none if that is not known."""

    def totals(self) -> Totals:
        """For stdin, this waits for the header."""

    def batches(self, schema: Schema, start: int = 0) -> Iterator[Batch]:
        """One batch a step, skipping the first `start`. An epoch's last batch may be short."""

    def test_batches(self, schema: Schema) -> Iterator[Batch]:
        """The held-out rows, if there are any, in large blocks."""


def deal(options: DataOptions, folder: Path, *, regression: bool | None) -> list[str]:
    """Check the data and write every learner's share in `folder`. Return notes for people.

    `regression` is what the learner demands; None leaves it to the target column.
    """
    if options.data == STDIN:
        raise InputError(
            "rows on stdin cannot be dealt out to several nodes; give --data a file, or pipe "
            "them to one node with `p2pdml node --data -`"
        )
    return _deal(options, folder, None, regression)


def deal_own(
    options: DataOptions, folder: Path, rank: int, *, regression: bool | None
) -> list[str]:
    """Like `deal`, where all of the data is this one node's."""
    return _deal(options, folder, rank, regression)


def open_share(options: DataOptions, folder: Path, rank: int) -> Share:
    if recipe := parse_generator(options.data):
        return GeneratedShare(recipe, options, rank)
    if options.data == STDIN:
        return StdinShare(options, folder, rank)
    return StoredShare(options, folder, rank)


def _deal(
    options: DataOptions, folder: Path, owner: int | None, regression: bool | None
) -> list[str]:
    options.check()
    regression = _settle_task(options, regression)
    if recipe := parse_generator(options.data):
        _check_generator(recipe, options, regression)
        return []
    if options.data != STDIN and not Path(options.data).exists():
        close = closest(options.data.partition(":")[0], GENERATORS)
        hint = f"did you mean {close}?" if close else f"generators: {', '.join(GENERATORS)}"
        raise InputError(f"--data {options.data!r} is neither a file nor a generator; {hint}")
    try:
        Store(folder).clear()
        if options.data == STDIN and options.test is None:
            return prepare_stdin(options, folder, regression)
        from p2pdml.data.dealing import deal_file

        return deal_file(options, folder, owner, regression)
    except OSError as error:
        raise InputError(
            f"cannot write the nodes' shares in {folder}: {error.strerror}; they need about "
            "8 bytes for each value in the file, so free space there or set TMPDIR"
        ) from error


def _settle_task(options: DataOptions, regression: bool | None) -> bool | None:
    if options.target_kind == "auto" and options.classes is None:
        return regression
    asked = options.target_kind == "numbers"
    if regression not in (None, asked):
        option = "--classes" if options.classes else f"--target-kind {options.target_kind}"
        does = "numbers" if regression else "classes"
        raise InputError(f"this learner predicts {does}; drop {option}, or change --learner")
    return asked


def _check_generator(recipe: Recipe, options: DataOptions, regression: bool | None) -> None:
    for name in ("test", "target", "classes", "ignore", "categorical", "partition", "epochs"):
        if getattr(options, name) != getattr(DataOptions, name):
            remedy = "use --rounds" if name == "epochs" else "drop it, or give --data a file"
            raise InputError(f"--{name} is for files, and {recipe.name} is a generator; {remedy}")
    if recipe.regression and regression is False:
        raise InputError(
            "--data regression has numbers to predict, not classes; use --learner least-squares"
        )
    if regression and not recipe.regression:
        raise InputError(
            f"--data {recipe.name} has classes to predict, not numbers; use --data regression, "
            "or a classifier such as --learner logistic"
        )
    GeneratedShare(recipe, options, 0)
