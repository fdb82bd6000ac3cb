"""Runs the data layer as the runtime does."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy import sparse

from p2pdml.data.schema import Schema, Totals, agree_schema, merge_totals
from p2pdml.data.shares import deal, open_share
from p2pdml.options.data import DataOptions
from p2pdml.packing import pack, unpack


def shipped(package, path):
    return Path(find_spec(package).origin).parent / path


def write(folder, text, name="data.csv"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def dense(blocks):
    return np.concatenate([x.toarray() if sparse.issparse(x) else x for x in blocks])


def stacked(batches):
    batches = list(batches)
    return dense(x for x, _ in batches), np.concatenate([y for _, y in batches])


def agree(shares, options):
    totals = [unpack(pack(share.totals()), Totals) for share in shares]
    return unpack(pack(agree_schema(merge_totals(totals), options)), Schema)


@dataclass
class Dealt:
    notes: str
    shares: list
    schema: Schema

    def training(self, rank=0):
        return stacked(self.shares[rank].batches(self.schema))

    def held_out(self, rank=0):
        return stacked(self.shares[rank].test_batches(self.schema))


def dealt(folder, data, *, regression=None, nodes=1, **settings):
    options = DataOptions(data=str(data), nodes=nodes, **settings)
    notes = deal(options, folder, regression=regression)
    shares = [open_share(options, folder, rank) for rank in range(nodes)]
    return Dealt("\n".join(notes), shares, agree(shares, options))
