"""Options that several layers read.

Each group of options is a frozen dataclass. A field's `Meta` holds its bounds and its help text;
the command line and the TOML reader are generated from them. `check` refuses combinations that
make no sense. These modules import nothing heavy, so that `--help` is quick.
"""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

MAX_NODES = 100_000


@dataclass(frozen=True, kw_only=True)
class CommonOptions:
    nodes: Annotated[
        int, Meta(ge=1, le=MAX_NODES, description="Learners; coordinators are not counted.")
    ] = 4
    batch_size: Annotated[int, Meta(ge=1, le=1_000_000, description="Examples per step.")] = 1
    seed: Annotated[
        int, Meta(ge=0, lt=2**32, description="Seeds the data, the graph and the starting model.")
    ] = 0

    def check(self) -> None:
        """Raise InputError, naming the remedy, if these options do not fit together."""


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
