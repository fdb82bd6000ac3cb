"""Feature scaling with statistics pooled over all nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from p2pdml.data.schema import Column, Moments, Totals
from p2pdml.errors import InputError
from p2pdml.names import NodeId


@dataclass(frozen=True)
class Standardizer:
    """Call it on an array, a data frame or one dict of features, to get the same kind back."""

    names: tuple[str, ...]
    mean: NDArray[np.float64]
    scale: NDArray[np.float64]

    @classmethod
    def from_totals(cls, totals: Totals, own_names: list[str]) -> "Standardizer":
        """Arrays keep this node's own order of columns."""
        pooled = {column.name: column.moments for column in totals.columns}
        if not totals.named and own_names and len(own_names) != len(pooled):
            raise InputError(
                f"this node's rows have {len(own_names)} columns and another's {len(pooled)}; "
                "give every node the same columns"
            )
        names = tuple(dict.fromkeys([*own_names, *pooled]))
        mean = np.array([pooled.get(name, Moments()).mean for name in names])
        deviation = np.sqrt([pooled.get(name, Moments()).variance for name in names])
        return cls(names, mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1.0))

    def __call__(self, rows: Any) -> Any:
        if isinstance(rows, Mapping):
            by_name = dict(zip(self.names, zip(self.mean, self.scale, strict=True), strict=True))
            return {
                name: float((value - mean) / scale)
                for name, value in rows.items()
                for mean, scale in [by_name.get(str(name), (0.0, 1.0))]
            }
        if hasattr(rows, "columns"):
            places = [self.names.index(str(name)) for name in rows.columns]
            return (rows - self.mean[places]) / self.scale[places]
        rows = np.asarray(rows)
        scaled = (rows - self.mean) / self.scale
        return scaled.astype(rows.dtype) if rows.dtype.kind == "f" else scaled


def measure(rows: Any, node: NodeId) -> Totals:
    """Each column's count, mean and variance, leaving out missing values."""
    named = True
    if hasattr(rows, "columns"):
        columns = {str(name): rows[name] for name in rows.columns}
    elif len(rows) and isinstance(rows[0], Mapping):
        columns = {}
        for row in rows:
            for name, value in row.items():
                columns.setdefault(str(name), []).append(value)
    else:
        table, named = np.asarray(rows), False
        if table.size and table.ndim != 2:
            raise InputError(f"standardizer takes rows of features, not shape {table.shape}")
        columns = {str(place): values for place, values in enumerate(table.T)}
    measured = [Column(name, {"number": node}, _moments(name, x)) for name, x in columns.items()]
    return Totals(node, tuple(measured), named)


def _moments(name: str, column: Any) -> Moments:
    try:
        values = np.asarray(column, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"column {name!r} is not numeric; encode it or leave it out") from error
    values = values[np.isfinite(values)]
    if not len(values):
        return Moments()
    return Moments(len(values), float(values.mean()), float(values.var()))
