"""Which node this is, when a launcher starts the same command on every host."""

import os
from pathlib import Path

from p2pdml.errors import Error, InputError
from p2pdml.names import is_coordinator, node_name
from p2pdml.runtime.hosts.folders import NodeFolder, is_node_folder

# Innermost launcher first: torchrun or mpirun may run inside a Slurm or Kubernetes job.
RANK_VARIABLES = (
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "SLURM_PROCID",
    "JOB_COMPLETION_INDEX",
)
REMOVED = "has been removed from the network"


def folder_by_rank(parent: Path) -> Path:
    """Rank k is node-k, even after a removal. Coordinators follow from the roster's `next_rank`.

    Raises InputError, with `REMOVED` at the end of its message, for the rank of a removed node.
    """
    present = sorted(
        filter(is_node_folder, [*parent.glob("node-*"), *parent.glob("coordinator-*")])
    )
    if not present:
        raise InputError(
            f"{parent} is not a node's folder and holds none; run `p2pdml init {parent}` first"
        )
    variable = next((name for name in RANK_VARIABLES if name in os.environ), None)
    if variable is None:
        raise InputError(
            f"{parent} holds several nodes' folders; name one, such as {present[0]}, or start "
            "this command with mpirun, srun, torchrun or a Kubernetes indexed job"
        )
    # A removed node's folder keeps an old roster.
    roster = max(map(NodeFolder, present), key=lambda folder: folder.version).roster
    nodes = [*range(roster.next_rank), *filter(is_coordinator, roster.graph)]
    rank = os.environ[variable]
    if not (rank.isdecimal() and int(rank) < len(nodes)):
        raise InputError(
            f"{variable} is {rank!r}, but the network has {len(nodes)} ranks; "
            f"start exactly {len(nodes)} processes"
        )
    node = nodes[int(rank)]
    if node not in roster.graph:
        raise InputError(f"{node_name(node)} {REMOVED}")
    return parent / node_name(node)


def is_removed_rank(path: Path, error: Error) -> bool:
    """Whether a launcher's rank chose the node under `path`, and `error` reports its removal.

    The error may come from the roster, a neighbour or a program's report, so only its text is left.
    """
    return not is_node_folder(path) and str(error).endswith(REMOVED)
