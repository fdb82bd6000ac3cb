"""A share that was dealt from a file. Reading it takes only numpy."""

import shutil
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
from msgspec import Struct
from numpy.random import default_rng

from p2pdml.data.batching import LARGE_BLOCK, in_batches, steps_per_block
from p2pdml.data.encoding import Encoder
from p2pdml.data.rows import RowFile
from p2pdml.data.schema import Batch, Schema, Totals
from p2pdml.errors import InputError
from p2pdml.options.data import DataOptions
from p2pdml.packing import pack, unpack

VERSION = 1
# One pass over a small file ends before a model has settled.
ENOUGH_EXAMPLES = 20_000
MAX_DEFAULT_EPOCHS = 50
# A node tells the others that it holds a class only if it has at least this many rows of it.
MIN_CLASS_ROWS = 10


def get_default_epochs(pooled_row_count: int) -> int:
    return min(-(-ENOUGH_EXAMPLES // max(1, pooled_row_count)), MAX_DEFAULT_EPOCHS)


class Manifest(Struct, frozen=True):
    version: int
    # Of the whole file. Every share reports them, so the schema does not depend on the partition.
    totals: Totals
    # What `Encoder` needs to read the rows.
    columns: dict[str, list[str]]
    labels: dict[float, str]
    width: int
    epochs: int


class Store:
    """The files of one deal."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "dealt"
        self._manifest = self.folder / "manifest"

    def clear(self) -> None:
        """Remove an earlier deal. The rows are as private as their file, so only we may look."""
        if self.folder.exists():
            shutil.rmtree(self.folder)
        self.folder.mkdir(mode=0o700, parents=True)

    def share(self, rank: int, width: int) -> RowFile:
        return RowFile(self.folder / f"share-{rank}", width)

    def test(self, width: int) -> RowFile:
        return RowFile(self.folder / "test", width)

    def save(self, manifest: Manifest) -> None:
        self._manifest.write_bytes(pack(manifest))

    def load(self) -> Manifest:
        try:
            return _unpack_manifest(self._manifest.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(
                f"the shares in {self.folder} cannot be read ({error}); start the run again"
            ) from error

    def test_batches(self, schema: Schema) -> Iterator[Batch]:
        manifest = self.load()
        encoder = Encoder(schema, manifest.columns, manifest.labels)
        for block in self.test(manifest.width).blocks(LARGE_BLOCK):
            for rows in encoder.pieces(block):
                yield encoder.features(rows), encoder.targets(rows)


# The shares in a simulator hold one copy between them.
@lru_cache(maxsize=1)
def _unpack_manifest(packed: bytes) -> Manifest:
    manifest = unpack(packed, Manifest)
    if manifest.version != VERSION:
        raise ValueError(f"they have format {manifest.version}, not {VERSION}")
    return manifest


class StoredShare:
    drifts = ()

    def __init__(self, options: DataOptions, folder: Path, rank: int) -> None:
        self._options, self._rank, self._store = options, rank, Store(folder)
        self._manifest = self._store.load()
        self._file = self._store.share(rank, self._manifest.width)
        self.examples = len(self._file)
        self._epoch_steps = -(-self.examples // options.batch_size)
        self.steps = self._epoch_steps * self._manifest.epochs
        if options.rounds and self.examples:
            self.steps = options.rounds

    def set_pooled_row_count(self, row_count: int) -> None:
        options = self._options
        if not (options.epochs or options.rounds or options.partition == "round-robin"):
            self.steps = self._epoch_steps * get_default_epochs(row_count)

    def get_classes(self, schema: Schema) -> Sequence[int]:
        if not schema.classes:
            return ()
        encoder = Encoder(schema, self._manifest.columns, self._manifest.labels)
        row_counts = np.zeros(len(schema.classes), int)
        for rows in self._file.blocks(LARGE_BLOCK):
            row_counts += np.bincount(encoder.targets(rows), minlength=len(row_counts))
        return [int(label) for label in np.flatnonzero(row_counts >= MIN_CLASS_ROWS)]

    def totals(self) -> Totals:
        return self._manifest.totals.as_node(self._rank)

    def batches(self, schema: Schema, start: int = 0) -> Iterator[Batch]:
        if start >= self.steps:
            return iter(())
        return islice(chain.from_iterable(self._blocks(schema, start)), self.steps - start)

    def test_batches(self, schema: Schema) -> Iterator[Batch]:
        return self._store.test_batches(schema)

    def _blocks(self, schema: Schema, start: int) -> Iterator[Iterator[Batch]]:
        """Rows were shuffled when dealt, so an epoch need only reorder blocks and rows in them."""
        encoder = Encoder(schema, self._manifest.columns, self._manifest.labels)
        size = self._options.batch_size
        width = max(self._file.values_per_row, 0 if schema.sparse else schema.features)
        length = size * steps_per_block(size, width)
        keeps_order = self._options.partition == "round-robin"
        first_epoch, skip = divmod(start, self._epoch_steps)

        def block(at: int, stop: int, seed: list[int]) -> Iterator[Batch]:
            rows = self._file.read(at, stop)
            if not keeps_order:
                rows = rows[default_rng(seed).permutation(stop - at)]
            return in_batches(encoder.features(rows), encoder.targets(rows), size)

        for epoch in count(first_epoch):
            seed = [self._options.seed, self._rank, epoch]
            blocks = -(-self.examples // length)
            for index in range(blocks) if keeps_order else default_rng(seed).permutation(blocks):
                at = int(index) * length
                stop = min(at + length, self.examples)
                if skip >= (steps := -(-(stop - at) // size)):
                    skip -= steps
                    continue
                yield islice(block(at, stop, [*seed, at + 1]), skip, None)
                skip = 0
