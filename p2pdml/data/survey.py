"""One pass over a training file: sorts out its columns, holds out rows, and sums up the rest."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import default_rng

from p2pdml.data.cells import DECIMAL_MARKS, choose_columns, find_column, quoted
from p2pdml.data.columns import ColumnReader, TargetReader
from p2pdml.data.formats import open_table
from p2pdml.data.reading import RowReader, locate
from p2pdml.data.rows import RowFile, Rows, targets
from p2pdml.data.schema import (
    MAX_CLASSES,
    MAX_SCALED_SPARSE_FEATURES,
    Column,
    Kind,
    Moments,
    Totals,
    pool,
)
from p2pdml.data.table import Table
from p2pdml.errors import InputError
from p2pdml.options.data import DataOptions, listed

HOLD_OUT_ONE_IN = 5


class Survey:
    def __init__(
        self, table: Table, options: DataOptions, regression: bool | None, group_by: str | None
    ) -> None:
        self._table, self._options, self._regression = table, options, regression
        names, source = table.names, table.source
        if table.sparse and (options.target or options.ignore or options.categorical or group_by):
            raise InputError(
                f"{source} is a LIBSVM file, with its target first and no named columns; drop "
                "--target, --ignore, --categorical and --partition by:COLUMN"
            )
        if len(names) < 2 and not table.sparse:
            raise InputError(
                f"{source} has one column, and needs features and a target; separate columns "
                "with commas, semicolons, tabs, bars or spaces"
            )
        target, ignored, categorical = choose_columns(names, options, source)
        classes = listed(options.classes)
        as_text = bool(classes) or target in categorical
        self.target = TargetReader(names[target], classes, regression=regression, as_text=as_text)
        positions = [at for at in range(len(names)) if at != target]
        self.features = [
            ColumnReader(
                names[at], "unused" if at in ignored else "text" if at in categorical else "empty"
            )
            for at in positions
        ]
        # A row's group, if any, is stored last.
        self._groups = [ColumnReader(group_by, "text")] if group_by else []
        if group_by:
            positions.append(find_column(group_by, names, "--partition", source))
        readers = [self.target, *self.features, *self._groups]
        self._reader = RowReader(
            table, readers, [target, *positions], decimal=DECIMAL_MARKS[options.decimal]
        )
        self.width = 0 if table.sparse else len(readers)
        self.rows = self.test_rows = self._unlabelled = self._sparse_width = 0
        # Training rows of each class, or of each group.
        self.counts: Counter[float] = Counter()
        self._moments = [Moments()] * len(self.features)
        self._sparse_sums = np.zeros((2, MAX_SCALED_SPARSE_FEATURES + 1))

    def training_rows(self, held_out: RowFile | None) -> Iterator[Rows]:
        """Read the file. One row of every five, drawn by the seed, goes to `held_out` instead."""
        # A long cycle of draws, so that the choice does not depend on where blocks end.
        draws = default_rng([self._options.seed, 1]).integers(HOLD_OUT_ONE_IN, size=10_007)
        for rows in self._labelled(self._reader):
            if self._table.sparse:
                self._sparse_width = max(self._sparse_width, int(rows.indices.max()))
            if held_out is not None:
                done = self.rows + self.test_rows
                run, place = np.divmod(np.arange(done, done + rows.shape[0]), HOLD_OUT_ONE_IN)
                chosen = draws[run % len(draws)] == place
                self._hold_out(rows[chosen], held_out)
                rows = rows[~chosen]
            if rows.shape[0]:
                self._add(rows)
                yield rows
        if not self.rows:
            lack = f"no row with a {self.target.name!r}" if self._unlabelled else "too few rows"
            raise InputError(f"{self._table.source} has {lack} to learn from; check the file")
        for reader in self.features:
            reader.settle()

    def read_test_file(self, path: Path, held_out: RowFile) -> None:
        training, readers = self._table, [self.target, *self.features]
        used = [reader.name for reader in readers if reader.kind != "unused"]
        with open_table(path, training.names, training.named) as table:
            found = locate(
                table,
                used,
                header=training.names,
                target=self.target.name,
                named=training.named,
                sparse=training.sparse,
            )
            positions = dict(zip(used, found, strict=True))
            reader = RowReader(
                table,
                [*readers, *self._groups],
                [positions.get(reader.name) for reader in readers] + [None] * len(self._groups),
                decimal=DECIMAL_MARKS[self._options.decimal],
                usual_decimal=self._reader.decimal,
            )
            for rows in self._labelled(reader):
                self._hold_out(rows, held_out)
        if not self.test_rows:
            raise InputError(f"{path} has no row with a {self.target.name!r} to test on")

    def strata(self, rows: Rows) -> np.ndarray:
        return np.nan_to_num(rows[:, -1], nan=-1) if self._groups else targets(rows)

    def _labelled(self, reader: RowReader) -> Iterator[Rows]:
        for rows in reader:
            if (missing := np.isnan(targets(rows))).any():
                self._unlabelled += int(missing.sum())
                rows = rows[~missing]
            if rows.shape[0]:
                yield rows

    def _hold_out(self, rows: Rows, held_out: RowFile) -> None:
        if rows.shape[0]:
            held_out.append(rows)
            self.test_rows += rows.shape[0]

    def _add(self, rows: Rows) -> None:
        self.rows += rows.shape[0]
        if self._groups or (not self._regression and len(self.counts) <= MAX_CLASSES):
            values, counts = np.unique(self.strata(rows), return_counts=True)
            self.counts.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        if self._table.sparse:
            size = self._sparse_sums.shape[1]
            kept = (rows.indices < size) & (rows.data != 0)
            for sums, weights in zip(self._sparse_sums, (None, rows.data[kept] ** 2), strict=True):
                sums += np.bincount(rows.indices[kept], weights, size)
            return
        # Along rows in memory, numpy sums pairwise, which keeps a constant's variance at 0.
        columns = np.array(rows.T[1 : 1 + len(self.features)], order="C")
        missing = np.isnan(columns)
        counts = len(rows) - missing.sum(axis=1)
        columns[missing] = 0
        means = columns.sum(axis=1) / np.maximum(counts, 1)
        columns -= means[:, None]
        columns[missing] = 0
        variances = np.square(columns, out=columns).sum(axis=1) / np.maximum(counts, 1)
        block = map(Moments, counts.tolist(), means.tolist(), variances.tolist())
        self._moments = list(map(pool, self._moments, block))

    def is_regression(self) -> bool:
        """Call after the training file. Raise InputError if a classifier has numbers to predict."""
        if self._regression or self.target.kind == "text":
            return bool(self._regression)
        values = self.target.labels
        fractions = any(not value.is_integer() for value in values)
        distinct, rows = len(values), self.rows + self.test_rows
        if self._regression is None:
            most = min(max(20, math.sqrt(rows)), max(2, rows / 3), MAX_CLASSES)
            return distinct > (2 if fractions else most)
        if distinct > (min(10, max(2, rows / 2)) if fractions else max(20, 4 * math.sqrt(rows))):
            raise InputError(
                f"the target {self.target.name!r} looks continuous, with values such as "
                f"{quoted(list(values.values())[:3])}, but the learner predicts classes; use "
                "--learner least-squares or another --target, or, if these are classes, name "
                "the column in --categorical"
            )
        if distinct > MAX_CLASSES:
            raise InputError(f"the target {self.target.name!r} has over {MAX_CLASSES:,} classes")
        return False

    def totals(self, node: int) -> Totals:
        """Call after the training file, and before a test file adds its own texts."""
        target = Column(self.target.name, {"values": node})
        if not self.is_regression():
            classes = tuple(sorted({*self.target.labels.values(), *listed(self._options.classes)}))
            target = Column(self.target.name, {"classes": node}, texts=classes)
        if self._table.sparse:
            if not self._sparse_width:
                raise InputError(f"{self._table.source} has no features; check the file")
            counts, squares = self._sparse_sums[:, 1:].tolist()
            scaled = tuple(
                Column(str(at), {"number": node}, Moments(int(count), 0.0, squares[at] / count))
                for at, count in enumerate(counts)
                if count and self._sparse_width <= MAX_SCALED_SPARSE_FEATURES
            )
            width = self._sparse_width
            return Totals(node, (target, *scaled), False, None, width, {"LIBSVM": node})
        columns = {target.name: target}
        for reader, moments in zip(self.features, self._moments, strict=True):
            kind: Kind = "empty" if reader.why_unused == "no values" else reader.kind
            moments = moments if kind == "number" else Moments()
            columns[reader.name] = Column(
                reader.name, {kind: node}, moments, tuple(sorted(reader.codes))
            )
        ordered = tuple(columns[name] for name in self._table.names)
        return Totals(node, ordered, self._table.named, self._reader.decimal, 0, {"table": node})

    def notes(self, regression: bool) -> list[str]:
        labels = list(self.target.labels.values())
        task = "numbers" if regression else f"classes {quoted(sorted(labels))}"
        notes = [*self._table.notes, f"Predicting {self.target.name!r}: {task}."]
        if self._table.sparse:
            notes.append(f"Using {self._sparse_width:,} sparse features.")
        for kind, what in (("number", "numbers"), ("text", "categories")):
            if names := [reader.name for reader in self.features if reader.kind == kind]:
                notes.append(f"Using {len(names):,} column(s) of {what}: {quoted(names)}.")
        unused: dict[str, list[str]] = {}
        for reader in self.features:
            if reader.kind == "unused":
                unused.setdefault(reader.why_unused, []).append(reader.name)
        notes += [f"Left out ({why}): {quoted(names)}." for why, names in unused.items()]
        gaps = [
            reader.name
            for reader, moments in zip(self.features, self._moments, strict=True)
            if reader.kind == "number" and moments.count < self.rows
        ]
        if gaps:
            notes.append(f"Filling in missing numbers in {quoted(gaps)}.")
        if self._unlabelled:
            notes.append(f"Skipped {self._unlabelled:,} row(s) with no {self.target.name!r}.")
        return notes
