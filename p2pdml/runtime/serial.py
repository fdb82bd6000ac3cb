"""The serial baseline: every example travels to one node, which learns alone."""

import io
from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter

import numpy as np
from msgspec import Struct

from p2pdml.data.schema import Batch, Schema
from p2pdml.data.shares import Share
from p2pdml.learners.base import Learner
from p2pdml.names import NodeId
from p2pdml.packing import pack, unpack
from p2pdml.protocol.progress import Progress
from p2pdml.runtime import terms
from p2pdml.runtime.member import Member, Pause, Steps

_BLOCK_BYTES = 8 << 20
_MOST_BLOCK_STEPS = 1024


class _Rows(Struct, array_like=True):
    node: NodeId
    # The batches of the node's whole run, from which the root derives each one's tick.
    total_batch_count: int
    batch_sizes: list[int]
    x: bytes
    y: bytes


def centralise(
    member: Member, learner: Learner, schema: Schema, share: Share | None
) -> Steps[None]:
    """Send the batches up the tree in blocks. The root learns them in the order of their ticks."""
    options, counts, gate, replica = member.options, member.counts, member.gate, member.replica
    length, step = replica.lineage.length, 0
    batch_count = _get_batch_count(member)
    batches = share.batches(schema) if share else iter(())
    replica.weight = 0.0
    round_bytes = 4 * (schema.features + 2) * options.batch_size * options.nodes
    block_ticks = min(max(1, _BLOCK_BYTES // round_bytes), _MOST_BLOCK_STEPS)
    for start in range(0, length, block_ticks):
        own = list(islice(batches, len(_get_ticks(batch_count, length, start, block_ticks))))
        content = pack([_pack_rows(member.node.id, batch_count, own, schema)]) if own else b""
        gathered = yield from member.agree(f"{terms.ROWS}:{start}", content, only_to_root=True)
        parts = [unpack(part, _Rows) for part in unpack(gathered, list[bytes])] if gathered else []
        parts.sort(key=lambda part: part.node)
        due_batches: list[tuple[int, Batch]] = []
        for part in parts:
            ticks = _get_ticks(part.total_batch_count, length, start, block_ticks)
            due_batches += zip(ticks, _unpack_rows(part, schema), strict=True)
        for _, one_round in groupby(sorted(due_batches, key=itemgetter(0)), itemgetter(0)):
            replica.weight = 1.0
            for _, (x, y) in one_round:
                step += 1
                loss, errors = learner.learn(x, y, step)
                counts.examples += len(y)
                counts.errors += errors
                counts.loss += loss
                yield Pause.WORK
            gate.publisher.has_trained = True
            yield Pause.STEPPED
        gate.skip_to(min(start + block_ticks, length))


def _get_ticks(batch_count: int, length: int, start: int, tick_count: int) -> list[int]:
    """Return the tick of each of a node's batches in the block that begins at tick `start`."""
    progress = Progress(batch_count, length)
    indices = range(*map(progress.get_planned_step_count, (start, start + tick_count)))
    return [progress.get_tick(index) for index in indices]


def _get_batch_count(member: Member) -> int:
    """The root cannot weight batches, so under `--rounds` a smaller site sends fewer."""
    sites = member.replica.sites
    own, largest_count = sites[member.node.id], max(site.example_count for site in sites.values())
    if not (own.step_count and member.options.rounds):
        return own.step_count or 0
    return max(1, round(own.step_count * own.example_count / largest_count))


def _pack_rows(node: NodeId, batch_count: int, batches: list[Batch], schema: Schema) -> bytes:
    xs, ys = zip(*batches, strict=True)
    if schema.sparse:
        from scipy import sparse

        sparse.save_npz(buffer := io.BytesIO(), sparse.vstack(xs), compressed=False)
        x = buffer.getvalue()
    else:
        x = np.concatenate(xs).tobytes()
    return pack(_Rows(node, batch_count, [len(y) for y in ys], x, np.concatenate(ys).tobytes()))


def _unpack_rows(rows: _Rows, schema: Schema) -> Iterator[Batch]:
    if schema.sparse:
        from scipy import sparse

        x = sparse.load_npz(io.BytesIO(rows.x))
    else:
        x = np.frombuffer(rows.x, np.float32).reshape(-1, schema.features)
    y = np.frombuffer(rows.y, np.int64 if schema.classes else np.float64)
    start = 0
    for size in rows.batch_sizes:
        yield x[start : start + size], y[start : start + size]
        start += size
