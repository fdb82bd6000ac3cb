"""How nodes agree on columns, classes, categories and scaling while sharing only totals."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from p2pdml.data.cells import class_key, in_class_order, name_key, quoted
from p2pdml.errors import InputError
from p2pdml.names import NodeId, node_name
from p2pdml.options.data import DataOptions, listed

# One row an example: a float32 array, or a scipy.sparse.csr_array for LIBSVM files.
Features = Any
# Class numbers (int64), or values to regress on (float64).
Targets = NDArray[Any]
Batch = tuple[Features, Targets]

MAX_CLASSES = 10_000
MAX_FEATURES = 1_000_000
# Wider sparse data is text or hashes, which come normalised, and its totals would be large.
MAX_SCALED_SPARSE_FEATURES = 10_000
# For a classifier, in standard deviations. A pixel that is lit once would otherwise reach 60.
CLIP = 6.0

Kind = Literal["number", "text", "empty", "unseen", "unused", "absent", "classes", "values"]
_KINDS: dict[Kind, str] = {
    "classes": "is a target of classes",
    "values": "is a target of numbers",
    "absent": "is missing",
    "number": "is a feature of numbers",
    "text": "is a feature of text",
    "empty": "is an empty feature",
    "unseen": "is a feature",
    "unused": "is left out",
}


class Moments(Struct, frozen=True, array_like=True):
    count: int = 0
    mean: float = 0.0
    variance: float = 0.0


class Column(Struct, frozen=True, array_like=True):
    name: str
    # Each kind that the column has somewhere, with the lowest node where it has it.
    kinds: dict[Kind, NodeId]
    moments: Moments = Moments()
    # Its categories, or a target's classes.
    texts: tuple[str, ...] = ()

    @property
    def is_target(self) -> bool:
        return "classes" in self.kinds or "values" in self.kinds


class Totals(Struct, frozen=True):
    """All that a node tells others about its data. A merge speaks as its lowest node."""

    node: NodeId
    columns: tuple[Column, ...]
    # Whether the names come from a header, and the decimal mark if the file showed one.
    named: bool = True
    decimal: str | None = None
    # For LIBSVM data, the number of features; `columns` holds only those that may be scaled.
    sparse_width: int = 0
    # "table" or "LIBSVM", each with the lowest node that reads one.
    forms: dict[str, NodeId] = {}

    def without_statistics(self) -> "Totals":
        """Keep only names, kinds and classes, so that no example leaves a trace."""
        for column in self.columns:
            if "text" in column.kinds:
                raise InputError(
                    f"column {column.name!r} holds text, and agreeing on its categories would "
                    "reveal values from private rows; replace it with 0/1 columns, or leave it "
                    "out with --ignore"
                )
        kept = [column for column in self.columns if column.is_target or not self.sparse_width]
        return replace(self, columns=tuple(replace(c, moments=Moments()) for c in kept))

    def as_node(self, node: NodeId) -> "Totals":
        columns = tuple(replace(c, kinds=dict.fromkeys(c.kinds, node)) for c in self.columns)
        return replace(self, node=node, columns=columns, forms=dict.fromkeys(self.forms, node))


class Input(Struct, frozen=True, array_like=True):
    """A column that the model reads: `(value - shift) * factor`, or one feature a category."""

    name: str
    categories: tuple[str, ...] = ()
    shift: float = 0.0
    factor: float = 1.0
    # Stands in for a missing number.
    fill: float = 0.0


class Schema(Struct, frozen=True):
    """How rows become features. It is saved with the model."""

    features: int
    classes: tuple[str, ...]
    target: str = "y"
    inputs: tuple[Input, ...] = ()
    # Every column in the training file's order, to place those of a file with no header.
    header: tuple[str, ...] = ()
    named: bool = True
    decimal: str | None = None
    sparse: bool = False
    clip: float | None = None

    def labels(self, predictions: Targets) -> list[str]:
        if self.classes:
            return [self.classes[number] for number in np.asarray(predictions, int).tolist()]
        return [f"{value:.10g}" for value in np.asarray(predictions).tolist()]


def pool(a: Moments, b: Moments) -> Moments:
    """Chan's update, which stays exact where sums of squares would cancel."""
    if not (a.count and b.count):
        return a if a.count else b
    share, gap = b.count / (a.count + b.count), b.mean - a.mean
    variance = a.variance + share * (b.variance - a.variance) + share * (1 - share) * gap * gap
    return Moments(a.count + b.count, a.mean + share * gap, variance)


def merge_totals(totals: Sequence[Totals]) -> Totals:
    """Pool one or more totals, in any grouping. Conflicts are kept for `agree_schema` to report."""
    return reduce(_merge, sorted(totals, key=lambda each: each.node))


def _merge(a: Totals, b: Totals) -> Totals:
    ours, theirs = _by_name(a.columns), _by_name(b.columns)
    sparse_width = max(a.sparse_width, b.sparse_width)
    columns = []
    for key, column in (ours | theirs).items():
        # A sparse file that never mentions a feature has zeros there.
        left = ours.get(key) or Column(column.name, {} if sparse_width else {"absent": a.node})
        right = theirs.get(key) or Column(column.name, {} if sparse_width else {"absent": b.node})
        texts = left.texts
        if texts != right.texts:
            texts = tuple(sorted({*texts, *right.texts}))
        kinds = _lowest(left.kinds, right.kinds)
        columns.append(Column(left.name, kinds, pool(left.moments, right.moments), texts))
    forms = _lowest(a.forms, b.forms)
    return replace(a, columns=tuple(columns), sparse_width=sparse_width, forms=forms)


def _by_name(columns: Iterable[Column]) -> dict[str, Column]:
    return {name_key(column.name): column for column in columns}


def _lowest(a: dict[Any, NodeId], b: dict[Any, NodeId]) -> dict[Any, NodeId]:
    return a | {key: min(node, a.get(key, node)) for key, node in b.items()}


def agree_schema(totals: Totals, options: DataOptions) -> Schema:
    """Raise InputError, naming the column and two nodes, if their data does not fit together."""
    if len(totals.forms) > 1:
        forms = " but ".join(f"{node_name(n)} has {form} data" for form, n in totals.forms.items())
        raise InputError(f"{forms}; give every node the same kind of file")
    for column in sorted(totals.columns, key=lambda column: not column.is_target):
        _refuse_conflict(column)
    target = next(column for column in totals.columns if column.is_target)
    classes = _agree_classes(target, options) if "classes" in target.kinds else ()
    used = [
        column
        for column in totals.columns
        if "unused" not in column.kinds and column.kinds.keys() & {"number", "text", "unseen"}
    ]
    if totals.sparse_width:
        scaled = not options.no_scale and totals.sparse_width <= MAX_SCALED_SPARSE_FEATURES
        inputs = tuple(_sparse_input(column) for column in used if scaled)
        return Schema(totals.sparse_width, classes, target.name, inputs, sparse=True)
    inputs = tuple(_input(column, not options.no_scale) for column in used)
    features = sum(len(each.categories) or 1 for each in inputs)
    if not features:
        raise InputError(
            f"no column is left to predict {target.name!r} from: the others are empty, ignored, "
            "or hold dates, identifiers or free text; --categorical COLUMN keeps such a column"
        )
    if features > MAX_FEATURES:
        raise InputError(
            f"the columns and their categories make {features:,} features, and the limit is "
            f"{MAX_FEATURES:,}; leave some out with --ignore, or use a sparse LIBSVM file"
        )
    # With no moments a column keeps its own units, in which the limit means nothing.
    standardised = not options.no_scale and all(c.moments.count or c.texts for c in used)
    return Schema(
        features,
        classes,
        target.name,
        inputs,
        header=tuple(c.name for c in totals.columns if c.kinds.get("absent") != totals.node),
        named=totals.named,
        decimal=totals.decimal,
        clip=CLIP if classes and standardised else None,
    )


def _refuse_conflict(column: Column) -> None:
    kinds = [kind for kind in _KINDS if kind in column.kinds]
    if not column.is_target:
        if "unused" in kinds or not {"number", "text", "unseen"} & set(kinds):
            return
        if "absent" not in kinds and not {"number", "text"} <= set(kinds):
            return
    if len(kinds) < 2:
        return
    first, second = kinds[:2]
    if second == "values":
        remedy = "settle it with --target-kind"
    elif column.is_target:
        remedy = "name the same column with --target on every node"
    elif first == "absent":
        remedy = "give it the same name in every file, or leave it out with --ignore"
    else:
        remedy = "correct the file, or name it in --categorical or --ignore"
    raise InputError(
        f"column {column.name!r} {_KINDS[first]} on {node_name(column.kinds[first])} but "
        f"{_KINDS[second]} on {node_name(column.kinds[second])}; {remedy}"
    )


def _agree_classes(target: Column, options: DataOptions) -> tuple[str, ...]:
    given = in_class_order(listed(options.classes))
    # Only rows on stdin come with no classes at all.
    classes = in_class_order(sorted([*given, *target.texts])) or ("0", "1")
    if given:
        _refuse_unknown(target, given, "--classes does not list", "add it there")
        return classes
    if len(classes) < 2:
        raise InputError(
            f"the target {target.name!r} is always {classes[0]!r}, which leaves nothing to "
            "learn; choose another column with --target, or list every class with --classes"
        )
    seen: dict[str, str] = {}
    for label in classes:
        if (other := seen.setdefault(label.casefold().rstrip("."), label)) != label:
            raise InputError(
                f"the target {target.name!r} holds both {other!r} and {label!r}; spell them "
                "alike, or, if they do differ, list every class with --classes"
            )
    return classes


def _refuse_unknown(target: Column, classes: Sequence[str], cause: str, remedy: str) -> None:
    known = {class_key(label) for label in classes}
    if unknown := [label for label in target.texts if class_key(label) not in known]:
        raise InputError(
            f"the target {target.name!r} holds {quoted(unknown)}, which {cause}; {remedy}"
        )


def _input(column: Column, scale: bool) -> Input:
    if "text" in column.kinds:
        return Input(column.name, tuple(sorted(column.texts)))
    mean, deviation = column.moments.mean, math.sqrt(max(column.moments.variance, 0.0))
    if not (scale and column.moments.count):
        return Input(column.name, fill=mean)
    # What varies by rounding alone is constant.
    varies = deviation > 1e-14 * abs(mean) + 1e-100
    return Input(column.name, shift=mean, factor=1 / deviation if varies else 0.0, fill=mean)


def _sparse_input(column: Column) -> Input:
    """Centring would fill in the zeros, so only bring the other values to about 1."""
    size = math.sqrt(column.moments.variance + column.moments.mean**2)
    return Input(column.name, factor=1 / size if size > 1e-100 else 1.0)


def check_fits(own: Totals, schema: Schema) -> None:
    """Raise InputError unless a late joiner can train the model that the others agreed on."""
    node = node_name(own.node)
    if bool(own.sparse_width) != schema.sparse:
        form = "LIBSVM" if schema.sparse else "table"
        raise InputError(f"the network learns from {form} data; give {node} the same kind of file")
    needed: dict[str, Kind] = {schema.target: "classes" if schema.classes else "values"}
    if not schema.sparse:
        needed |= {each.name: "text" if each.categories else "number" for each in schema.inputs}
    columns = _by_name(own.columns)
    for name, kind in needed.items():
        column = columns.get(name_key(name)) or Column(name, {"absent": own.node})
        fitting = {kind} if name == schema.target else {kind, "empty", "unseen"}
        if other := sorted(column.kinds.keys() - fitting):
            raise InputError(
                f"column {name!r} {_KINDS[kind]} in the running network but {_KINDS[other[0]]} "
                f"on {node}; correct its file, or its --target, --categorical or --ignore"
            )
    _refuse_unknown(
        columns[name_key(schema.target)],
        schema.classes,
        "the running network does not know",
        f"remove those rows on {node}, or start the network again with --classes",
    )
