"""Decides what each column holds, and turns its cells into numbers."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from p2pdml.data.cells import (
    LARGEST,
    MISSING,
    NO_NUMBER,
    category_key,
    class_key,
    named_as,
    number,
    quoted,
    tidy,
)
from p2pdml.data.schema import MAX_CLASSES
from p2pdml.data.table import Block, Table
from p2pdml.errors import InputError

MAX_CATEGORIES = 1000
MAX_ASKED_CATEGORIES = 100_000
_SAMPLE = 200
_NO_NUMBER = pa.array(sorted(NO_NUMBER))
_NULL = pa.scalar(None, pa.string())

Values = NDArray[np.float64]

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?([-/.])\d\d?\1(\d\d|\d{{4}})\b(?!\.)"
    r"|\d\d?:\d\d|\d{4}-[01]\d$"
    rf"|\d\d?\.?[ -]{_MONTH}[ ,-]+\d\d|(\w+,? )?{_MONTH}\.? \d\d?,? \d\d",
    re.IGNORECASE,
)
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?[^\d\s.,+-][^\d\s]{0,7}|[A-Z]{3} [-+]?\d[\d.,]*")
# Numbers that make sense with only this decimal mark (M), given the other mark (O).
_PROOF = (
    r"^[^\w.,]*((\d[\dO '\x{a0}\x{202f}]*)?M(\d\d?|\d{4,})"
    r"|(0|\d{4,}|\d+(O\d{3})+)M\d+|\d+(O\d{3}){2,})([eE][-+]?\d+)?[^\w.,]*$"
)


@dataclass(frozen=True)
class Origin:
    """Where a block's cells came from, and how that file writes numbers."""

    table: Table
    block: Block
    decimal: str | None


def find_decimal(block: Block) -> str | None:
    """The decimal mark that the numbers in a block prove, if any; 1,234 proves nothing."""
    rows = max(2, 1000 * _SAMPLE // len(block.columns))
    texts = [column[:rows] for column in block.columns if column.type == pa.string()]
    cells = pa.chunked_array(texts, pa.string())
    votes = {}
    for mark, other in (".,", ",."):
        proof = _PROOF.replace("M", f"[{mark}]").replace("(O", f"([{other}]").replace("O", other)
        votes[mark] = pc.sum(pc.match_substring_regex(cells, proof), min_count=0).as_py()
    return max(votes, key=lambda mark: votes[mark]) if any(votes.values()) else None


class ColumnReader:
    """Reads one column, block after block. Its first values decide its kind."""

    def __init__(
        self, name: str, kind: Literal["empty", "number", "text", "unused"] = "empty"
    ) -> None:
        self.name, self.kind = name, kind
        self.why_unused = "as asked"
        self.codes: dict[str, int] = {}
        # Once settled, a column is not left out for what it turns out to hold.
        self._settled = kind != "empty"
        self._most = MAX_ASKED_CATEGORIES if self._settled else MAX_CATEGORIES
        self._filled = 0

    def read(self, cells: pa.Array, origin: Origin) -> Values:
        if self.kind != "unused" and pa.types.is_nested(cells.type):
            self._refuse(cells, 0, origin, "is not one value; leave the column out with --ignore")
        if self.kind == "empty":
            self._decide(cells, origin)
        if self.kind == "number":
            return self._numbers(cells, origin)
        if self.kind == "text":
            return self._categories(cells, origin)
        return np.full(len(cells), np.nan)

    def settle(self) -> None:
        """Call after the training file. Text that hardly repeats names rows, and may be private."""
        distinct, filled = len(self.codes), self._filled
        unique = distinct == filled >= 5 or 2 * distinct > filled >= 20
        if self.kind == "text" and not self._settled and unique:
            self._leave_out("identifiers or free text")
        if self.kind == "empty" or (self.kind == "text" and not self.codes):
            self._leave_out("no values")
        self._settled = True

    def _leave_out(self, why: str) -> None:
        self.kind, self.why_unused, self.codes = "unused", why, {}

    def _decide(self, cells: pa.Array, origin: Origin) -> None:
        sample = _sample(cells)
        if not sample:
            return
        distinct = set(sample)
        values = {text: number(text, origin.decimal or ".") for text in distinct}
        numbers = [value for text in sample if (value := values[text]) is not None]
        # One written with the wrong mark is a number to refuse, not a category.
        miswritten = sum(number(t, ",") is not None for t in sample if values[t] is None)
        if 2 * (len(numbers) + miswritten) > len(sample):
            self.kind = "number"
            self._judge_numbers(numbers, cells, origin)
        else:
            self.kind = "text"
            self._judge_text(sample, cells, origin)

    def _judge_numbers(self, numbers: list[float], cells: pa.Array, origin: Origin) -> None:
        announced = named_as(self.name)
        whole = bool(numbers) and all(value.is_integer() for value in numbers)
        if announced == "identifiers" and whole and len(set(numbers)) >= 0.9 * len(numbers):
            self._leave_out(announced)
        # With no header to say so, a first column that counts the rows numbers them.
        if self.name == "column 1" and len(origin.table.names) > 2 and len(cells) >= 20:
            values = _cast_numbers(cells, origin.decimal)
            if values is not None and (np.diff(values) == 1).all():
                self._leave_out("identifiers")
        # Days since 1900, seconds since 1970, or digits such as 20240131.
        if announced == "dates" and min(numbers, default=0) > 10_000:
            self._leave_out(announced)

    def _judge_text(self, sample: list[str], cells: pa.Array, origin: Origin) -> None:
        if 2 * sum(bool(_DATE.match(text)) for text in sample) > len(sample):
            self._leave_out("dates")
            return
        measured = [text for text in sample if _WITH_UNIT.fullmatch(text)]
        units = {text.strip("-+0123456789., ") for text in measured}
        varied = len(set(measured)) > min(10, len(sample) / 2)
        if len(measured) > 0.8 * len(sample) and len(units) <= 2 and varied:
            at = [tidy(text or "") for text in _text(cells).to_pylist()].index(measured[0])
            remedy = "remove the units, or name the column in --categorical or --ignore"
            self._refuse(cells, at, origin, f"looks like a number with a unit; {remedy}")

    def _numbers(self, cells: pa.Array, origin: Origin) -> Values:
        values = _cast_numbers(cells, origin.decimal)
        if values is None:

            def parse(text: str) -> float:
                value = number(text.strip(' "'), origin.decimal)
                return math.inf if value is None else value

            values = _by_value(cells, parse)
        if (wrong := np.abs(values) > LARGEST).any():
            at = int(wrong.argmax())
            self._refuse(cells, at, origin, self._why_no_number(str(cells[at]), origin.decimal))
        return values

    def _why_no_number(self, text: str, decimal: str | None) -> str:
        if number(text, decimal) is not None:
            return "is too large to learn from; correct it, or leave the cell empty"
        if number(text, ".") is not None or number(text, ",") is not None:
            return "leaves the decimal mark in doubt; use one throughout, or give --decimal"
        return (
            "is not a number; correct it, leave the cell empty, or name the column in "
            "--categorical or --ignore"
        )

    def _categories(self, cells: pa.Array, origin: Origin) -> Values:
        def code(text: str) -> float:
            key = category_key(text.strip(' "'))
            if key in MISSING or (key not in self.codes and len(self.codes) > self._most):
                return math.nan
            return self.codes.setdefault(key, len(self.codes))

        values = _by_value(cells, code)
        self._filled += int(np.count_nonzero(~np.isnan(values)))
        if len(self.codes) > self._most and not self._settled:
            self._leave_out(f"over {self._most:,} different texts")
        return values

    def _refuse(self, cells: pa.Array, at: int, origin: Origin, cause: str) -> NoReturn:
        raise InputError(
            f"{origin.table.source}, {origin.table.unit} {origin.block.places[at]}, column "
            f"{self.name!r}: {quoted([str(cells[at])])} {cause}"
        )


class TargetReader(ColumnReader):
    """Keeps numbers as they are, so that the whole column can decide whether they are classes."""

    def __init__(
        self, name: str, classes: list[str], *, regression: bool | None, as_text: bool
    ) -> None:
        super().__init__(name, "number" if regression else "text" if as_text else "empty")
        # Each stored value's first spelling, until there are too many to be classes.
        self.labels: dict[float, str] = {}
        self._collects = not regression
        self._missing = MISSING - {label.lower() for label in classes}

    def _decide(self, cells: pa.Array, origin: Origin) -> None:
        super()._decide(cells, origin)
        # A sorted file can open with a whole block of a class such as "none" or "-".
        if self.kind == "empty" and not np.isnan(self._categories(cells, origin)).all():
            self.kind = "text"

    def _judge_numbers(self, numbers: list[float], cells: pa.Array, origin: Origin) -> None:
        """A target is never left out."""

    def _judge_text(self, sample: list[str], cells: pa.Array, origin: Origin) -> None:
        """A target is never left out."""

    def _why_no_number(self, text: str, decimal: str | None) -> str:
        if number(text, ".") is not None or number(text, ",") is not None:
            return super()._why_no_number(text, decimal)
        if self._collects:
            return "is not a number like the other targets; correct it, or give --classes"
        return "is not a number; correct it, or use another --target, or a --learner for classes"

    def _numbers(self, cells: pa.Array, origin: Origin) -> Values:
        values = super()._numbers(cells, origin)
        if self._collects and len(self.labels) <= MAX_CLASSES:
            distinct, first = np.unique(values, return_index=True)
            for value, text in zip(distinct, _text(cells.take(first)).to_pylist(), strict=True):
                if not math.isnan(value):
                    self.labels.setdefault(float(value), tidy(text).strip('"'))
        return values

    def _categories(self, cells: pa.Array, origin: Origin) -> Values:
        def code(text: str) -> float:
            label = tidy(text).strip('"')
            if label.lower() in self._missing:
                return math.nan
            if re.search(r"[\0-\x1f]", label):
                at = pc.index(_text(cells), text).as_py()
                self._refuse(cells, at, origin, "has a line break or control character; remove it")
            index = self.codes.setdefault(class_key(label), len(self.codes))
            self.labels.setdefault(float(index), label)
            return index

        values = _by_value(cells, code)
        if len(self.codes) > MAX_CLASSES:
            raise InputError(
                f"the target {self.name!r} has over {MAX_CLASSES:,} different values, the limit "
                "for classes; choose another column with --target"
            )
        return values


def _text(cells: pa.Array) -> pa.Array:
    return cells if cells.type == pa.string() else pc.cast(cells, pa.string())


def _without_missing(cells: pa.Array) -> pa.Array:
    cells = pc.ascii_trim_whitespace(_text(cells))
    missing = pc.is_in(pc.ascii_lower(cells), _NO_NUMBER)
    return pc.if_else(missing, _NULL, cells)


def _sample(cells: pa.Array) -> list[str]:
    """Values from all over the block, which may be sorted."""
    filled = _without_missing(cells).drop_null()
    spread = np.linspace(0, len(filled) - 1, min(len(filled), _SAMPLE)).astype(int)
    texts = filled.take(spread).to_pylist()
    tidied = {text: tidy(text).strip('"') for text in set(texts)}
    return [tidied[text] for text in texts]


def _cast_numbers(cells: pa.Array, decimal: str | None) -> Values | None:
    """The quick ways; None leaves the rest to `cells.number`."""
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return np.asarray(cells.to_numpy(zero_copy_only=False), float)
    cells = _text(cells)
    if decimal == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    for prepare in (_text, _without_missing):
        prepared = prepare(cells)
        try:
            # A cast pays dearly for each cell that fails, so try a few first.
            pc.cast(prepared[:32], pa.float64())
            return np.asarray(pc.cast(prepared, pa.float64()).to_numpy(zero_copy_only=False))
        except pa.ArrowInvalid:
            continue
    return None


def _by_value(cells: pa.Array, convert: Callable[[str], float]) -> Values:
    """Convert each distinct text once."""
    encoded = _text(cells).fill_null("").dictionary_encode()
    converted = np.array([convert(text) for text in encoded.dictionary.to_pylist()], float)
    values: Values = converted[encoded.indices.to_numpy()]
    return values
