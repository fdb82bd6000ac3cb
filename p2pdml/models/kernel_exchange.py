"""Which support vectors each link has carried, so that none crosses it twice.

Both ends keep what either has sent. The end that sent a vector also decides when it has fallen out
of use, and tells the other. Both then hold it for some messages more, because a payload that names
it may still be on its way. Only the network thread comes here.
"""

from collections import OrderedDict, deque
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import numpy as np
from msgspec import Struct

from p2pdml.models.kernel import Array, Expansion, Ids, point_id
from p2pdml.names import NodeId
from p2pdml.packing import pack, unpack

# A sync has one or two payloads under way on a link.
_GRACE_MESSAGES = 16


class _Supplement(Struct, array_like=True):
    points: bytes
    retired_ids: bytes


@dataclass
class _Link:
    sent: OrderedDict[int, Array] = field(default_factory=OrderedDict)
    received: dict[int, Array] = field(default_factory=dict)
    retired: deque[list[Array]] = field(default_factory=lambda: deque(maxlen=_GRACE_MESSAGES))


class VectorExchange:
    """Remembers `window` idle vectors a link, and lets a peer store up to `limit` here."""

    def __init__(self, features: int, window: int, limit: int) -> None:
        self._features, self._window, self._limit = features, window, limit
        self._links: dict[NodeId, _Link] = {}
        # A vector stays here while a link, or a recent payload, holds it.
        self._points: WeakValueDictionary[int, Array] = WeakValueDictionary()
        self._recent: deque[list[Array]] = deque(maxlen=_GRACE_MESSAGES)

    def __len__(self) -> int:
        return len(self._points)

    def offer(self, model: Expansion) -> None:
        """`model` is being encoded; keep its vectors for the peers that lack them."""
        self._recent.append(list(map(self._keep, model.ids.tolist(), model.points)))

    def look_up(self, ids: Ids) -> Array:
        points = [self._find(name) for name in ids.tolist()]
        self._recent.append(points)
        return np.array(points, np.float32).reshape(len(ids), self._features)

    def supplement(self, ids: Ids, peer: NodeId) -> bytes:
        link = self._links.setdefault(peer, _Link())
        lacking = []
        for name in ids.tolist():
            if name in link.sent:
                link.sent.move_to_end(name)
            elif name not in link.received:
                link.sent[name] = point = self._find(name)
                lacking.append(point.tobytes())
        excess = len(link.sent) - len(ids) - self._window
        retired = dict(link.sent.popitem(last=False) for _ in range(excess))
        if retired:
            link.retired.append(list(retired.values()))
        if not lacking and not retired:
            return b""
        return pack(_Supplement(b"".join(lacking), np.array(list(retired), "<u8").tobytes()))

    def absorb(self, packed: bytes, peer: NodeId) -> None:
        if not packed:
            return
        supplement = unpack(packed, _Supplement)
        points = np.frombuffer(supplement.points, "<f4").reshape(-1, self._features)
        retired = set(np.frombuffer(supplement.retired_ids, "<u8").tolist())
        link = self._links.setdefault(peer, _Link())
        if not np.isfinite(points).all():
            raise ValueError("a support vector is not finite")
        if not retired <= link.received.keys():
            raise ValueError("a support vector was retired that had never been sent")
        if len(link.received) - len(retired) + len(points) > self._limit:
            raise ValueError(f"a peer may store {self._limit} support vectors here, and sent more")
        if retired:
            link.retired.append([link.received.pop(name) for name in retired])
        for point in points:
            name = point_id(point.tobytes())
            link.received[name] = self._keep(name, point)

    def forget(self, peer: NodeId) -> None:
        self._links.pop(peer, None)

    def _keep(self, name: int, point: Array) -> Array:
        kept = self._points.get(name)
        if kept is None:
            self._points[name] = kept = point.astype("<f4")
        return kept

    def _find(self, name: int) -> Array:
        point = self._points.get(name)
        if point is None:
            raise ValueError(f"support vector {name:016x} is named, but was never sent")
        return point
