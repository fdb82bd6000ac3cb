"""Shares as a lasting node needs them."""

import queue
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from p2pdml.data.schema import Batch, Schema, Totals
from p2pdml.data.shares import Share
from p2pdml.runtime.hosts.saving import Saver
from p2pdml.runtime.station import Station

T = TypeVar("T")

_ROWS_AHEAD = 64
_POLL_S = 0.05


class _Wrapper:
    def __init__(self, share: Share) -> None:
        self.steps, self.examples, self.drifts = share.steps, share.examples, share.drifts
        self._share = share

    def set_pooled_row_count(self, row_count: int) -> None:
        self._share.set_pooled_row_count(row_count)
        self.steps = self._share.steps

    def get_classes(self, schema: Schema) -> Sequence[int]:
        return self._share.get_classes(schema)

    def totals(self) -> Totals:
        return self._share.totals()

    def test_batches(self, schema: Schema) -> Iterator[Batch]:
        return self._share.test_batches(schema)


class Rationed(_Wrapper):
    """Private data, of which no restart is given a batch twice."""

    def __init__(self, share: Share, saver: Saver) -> None:
        super().__init__(share)
        self._saver = saver

    def batches(self, schema: Schema, start: int = 0) -> Iterator[Batch]:
        return self._saver.spending_once(self._share.batches(schema, start), start, self.steps or 0)


class Feed(_Wrapper):
    """Rows on stdin, read on their own thread so that a waiting node can checkpoint and leave."""

    def __init__(self, share: Share, station: Station) -> None:
        super().__init__(share)
        self._station = station

    def totals(self) -> Totals:
        return next(self._in_background(share.totals() for share in [self._share]))

    def batches(self, schema: Schema, start: int = 0) -> Iterator[Batch]:
        return self._in_background(self._share.batches(schema, start))

    def _in_background(self, items: Iterable[T]) -> Iterator[T]:
        arrived: queue.Queue[T | Exception | None] = queue.Queue(_ROWS_AHEAD)

        def read() -> None:
            try:
                for item in items:
                    arrived.put(item)
                arrived.put(None)
            except Exception as error:
                arrived.put(error)

        threading.Thread(target=read, name="p2pdml stdin", daemon=True).start()
        while True:
            try:
                item = arrived.get(timeout=_POLL_S)
            except queue.Empty:
                self._station.member.raise_if_stopped()
                if self._station.needs_attention:
                    self._station.attend()
                continue
            if isinstance(item, Exception):
                raise item
            if item is None:
                return
            yield item
