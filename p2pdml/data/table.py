"""What every file format is read into."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

MAX_COLUMNS = 100_000


@dataclass
class Block:
    """Consecutive rows. Cells stay text unless the format itself stores numbers."""

    columns: list[pa.Array]
    # Where each row is in the file, from 1.
    places: NDArray[np.int64]
    # LIBSVM's features, whose only column is the label; see `rows.Rows` for the layout.
    sparse: Any = None


@dataclass
class Table:
    source: str
    names: list[str]
    blocks: Iterator[Block]
    # Whether the names come from the file.
    named: bool = True
    sparse: bool = False
    # What `Block.places` counts.
    unit: str = "row"
    notes: list[str] = field(default_factory=list)
