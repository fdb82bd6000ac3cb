"""What nodes settle before they train: settings, data, and the model's layout.

A merge never fails. It keeps two differing claims, so that every node can name both sides.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, zip_longest
from typing import Any

import zstandard
from msgspec import Struct

from p2pdml.data.schema import Totals, merge_totals
from p2pdml.errors import InputError, PeerError
from p2pdml.learners.adapters.parts import Label, in_order
from p2pdml.models.layout import Layout, Tensor
from p2pdml.names import NodeId, node_name
from p2pdml.options.learner import LearnerOptions
from p2pdml.options.run import RunOptions, all_options
from p2pdml.options.sync import SyncOptions
from p2pdml.packing import pack, unpack
from p2pdml.protocol.progress import SitePlan

Settings = dict[str, Label | None]

OPENING, MODEL = "opening", "model"
# Topics with a suffix after a colon.
FROZEN, ROWS, MOMENTS = "frozen", "rows", "moments"

MAX_TERMS_BYTES = 256 << 20

_MAY_DIFFER = {
    "nodes",
    "topology",
    "batch_size",
    "timeout",
    "rejoin_timeout",
    "start_timeout",
    "overlap",
}
_PROGRAM = "program"


class Claim[T](Struct, frozen=True, array_like=True):
    node: NodeId
    value: T


class Opening(Struct, frozen=True):
    settings: list[Claim[Settings]]
    totals: Totals | None = None
    examples: int = 0
    most_steps: int = 0
    classes: list[Label] = []
    features: list[Label] = []
    # Steps times batch size, summed over built-in learners; `examples` counts each row once.
    planned_examples: int = 0


class ModelTerms(Struct, frozen=True):
    layouts: list[Claim[Layout]]
    frozen_layouts: list[Claim[Layout]]
    # Digests of the starting model, and of each frozen tensor.
    starts: list[Claim[str]]
    frozen: dict[str, list[Claim[str]]]
    # Equal plans are listed once, with their nodes.
    sites: list[tuple[SitePlan, list[NodeId]]] = []

    def get_sites(self) -> dict[NodeId, SitePlan]:
        return {node: site for site, nodes in self.sites for node in nodes}


def seal(value: Opening | ModelTerms) -> bytes:
    """Columns and tensors are much alike, and a small model's whole run costs only kilobytes."""
    return zstandard.compress(pack(value))


def unseal[T](sealed: bytes, kind: type[T]) -> T:
    try:
        if not 0 <= zstandard.frame_content_size(sealed) <= MAX_TERMS_BYTES:
            raise ValueError(f"more than {MAX_TERMS_BYTES:,} bytes")
        return unpack(zstandard.decompress(sealed), kind)
    except (ValueError, zstandard.ZstdError) as error:
        raise PeerError(f"a peer's terms are unreadable ({error})") from error


def shared_settings(options: RunOptions, *, built_in: bool) -> Settings:
    groups = (SyncOptions, LearnerOptions) if built_in else (SyncOptions,)
    changed = {name: value for group in groups for name, value in options.changed(group).items()}
    settings = {name: value for name, value in changed.items() if name not in _MAY_DIFFER}
    if built_in and options.no_scale:
        settings["no_scale"] = True
    return {_PROGRAM: "a built-in learner" if built_in else "its own program", **settings}


def check_settings(own: Claim[Settings], agreed: Sequence[Claim[Settings]]) -> None:
    if pair := _disagreement(own, agreed):
        a, b = pair
        name = next(key for key in {**a.value, **b.value} if a.value.get(key) != b.value.get(key))
        option = all_options().get(name)
        flag, default = (f"{option.flag} ", option.default) if option else ("", None)
        raise InputError(
            f"{node_name(a.node)} runs with {flag}{a.value.get(name, default)}, but "
            f"{node_name(b.node)} with {flag}{b.value.get(name, default)}; "
            "start every node with the same settings"
        )


def check_layout(own: Claim[Layout], agreed: Sequence[Claim[Layout]], role: str = "") -> None:
    if pair := _disagreement(own, agreed):
        a, b = pair
        ours, theirs = next((x, y) for x, y in zip_longest(a.value, b.value) if x != y)
        raise InputError(
            f"the models differ: {node_name(a.node)} has {_describe(ours, theirs, role)} where "
            f"{node_name(b.node)} has {_describe(theirs, ours, role)}; "
            "build the same model on every node"
        )


def merge(topic: str, offers: Sequence[bytes]) -> bytes:
    """The protocol's `Merge`, for every topic."""
    try:
        return _MERGES[topic.partition(":")[0]](offers)
    except (KeyError, ValueError) as error:
        raise PeerError(f"an offer on {topic!r} is unreadable ({error})") from error


def _merge_openings(offers: Sequence[bytes]) -> bytes:
    openings = [unseal(offer, Opening) for offer in offers]
    totals = [opening.totals for opening in openings if opening.totals]
    merged = Opening(
        _two_distinct(opening.settings for opening in openings),
        merge_totals(totals) if totals else None,
        sum(opening.examples for opening in openings),
        max(opening.most_steps for opening in openings),
        _union(opening.classes for opening in openings),
        _union(opening.features for opening in openings),
        sum(opening.planned_examples for opening in openings),
    )
    return seal(merged)


def _merge_models(offers: Sequence[bytes]) -> bytes:
    models = [unseal(offer, ModelTerms) for offer in offers]
    names = sorted({name for model in models for name in model.frozen})
    nodes_by_site: dict[SitePlan, list[NodeId]] = defaultdict(list)
    for site, nodes in chain.from_iterable(model.sites for model in models):
        nodes_by_site[site] += nodes
    merged = ModelTerms(
        _two_distinct(model.layouts for model in models),
        _two_distinct(model.frozen_layouts for model in models),
        _two_distinct(model.starts for model in models),
        {name: _two_distinct(model.frozen.get(name, []) for model in models) for name in names},
        list(nodes_by_site.items()),
    )
    return seal(merged)


def _merge_moments(offers: Sequence[bytes]) -> bytes:
    return pack(merge_totals([unpack(offer, Totals) for offer in offers]))


_MERGES: dict[str, Callable[[Sequence[bytes]], bytes]] = {
    OPENING: _merge_openings,
    MODEL: _merge_models,
    MOMENTS: _merge_moments,
    FROZEN: lambda offers: offers[0],
    ROWS: lambda offers: pack([part for offer in offers for part in unpack(offer, list[bytes])]),
}


def _two_distinct[T](claims: Iterable[Sequence[Claim[T]]]) -> list[Claim[T]]:
    """The lowest node's claim, and that of the lowest node that differs from it."""
    ordered = sorted(chain.from_iterable(claims), key=lambda claim: claim.node)
    return ordered[:1] + [claim for claim in ordered if claim.value != ordered[0].value][:1]


def _union(lists: Iterable[list[Label]]) -> list[Label]:
    return list(in_order(chain.from_iterable(lists)))


def _disagreement[T](own: Claim[T], agreed: Sequence[Claim[T]]) -> tuple[Claim[T], Claim[T]] | None:
    """A late joiner's claim was not in the merge, so each node compares its own as well."""
    return next(((agreed[0], c) for c in (own, *agreed) if c.value != agreed[0].value), None)


def _describe(tensor: Tensor | None, other: Tensor | None, role: str) -> str:
    if tensor is None:
        return f"no further {role}tensor"
    details: list[Any] = [f"shape {tensor.shape}", tensor.dtype]
    if other and tensor.trained != other.trained:
        details.append("trained" if tensor.trained else "not trained")
    if other and tensor.labels != other.labels:
        differing = [a for a, b in zip_longest(tensor.labels, other.labels) if a != b and a]
        details.append(f"labels {differing[:5]}")
    return f"{role}tensor {tensor.name!r} ({', '.join(details)})"
