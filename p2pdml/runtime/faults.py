"""Puts `--faults` into a simulation."""

from collections.abc import Callable
from functools import partial

from p2pdml.names import NodeId
from p2pdml.options.simulation import Fault
from p2pdml.runtime.checkpoint import Checkpoint
from p2pdml.runtime.plan import victims
from p2pdml.runtime.simulation import Simulation

Action = Callable[[], object]


def schedule(simulation: Simulation, fault: Fault) -> None:
    strike, heal = actions(simulation, fault.kind, victims(fault, simulation.roster.graph))
    simulation.before_round(fault.start, strike)
    if fault.end is not None:
        simulation.before_round(fault.end, heal)


def actions(simulation: Simulation, kind: str, nodes: list[NodeId]) -> tuple[Action, Action]:
    """What starts a fault of this kind on these nodes, and what ends it."""
    network = simulation.network
    if kind == "crash":
        saved: dict[NodeId, Checkpoint | None] = {}
        return partial(_crash, simulation, nodes, saved), partial(_restart, simulation, saved)
    if kind == "corrupt":
        return partial(_scale, simulation, nodes, -10.0), partial(_scale, simulation, nodes, 1.0)
    if kind == "stall":
        return lambda: [*map(network.stall, nodes)], lambda: [*map(network.thaw, nodes)]
    if kind == "one-way":
        directions = [(nodes[0], nodes[1])]
    else:
        outside = [node for node in simulation.roster.graph if node not in nodes]
        directions = [way for a in nodes for b in outside for way in ((a, b), (b, a))]
    return partial(network.block, directions), partial(network.unblock, directions)


def _crash(
    simulation: Simulation, nodes: list[NodeId], saved: dict[NodeId, Checkpoint | None]
) -> None:
    for node in nodes:
        process = simulation.processes[node]
        if process.is_running:
            saved[node] = process.member.checkpoint() if process.member.is_enrolled else None
            simulation.crash(node)


def _restart(simulation: Simulation, saved: dict[NodeId, Checkpoint | None]) -> None:
    for node, checkpoint in saved.items():
        if not simulation.processes[node].is_running:
            simulation.start(node, checkpoint)


def _scale(simulation: Simulation, nodes: list[NodeId], factor: float) -> None:
    for node in nodes:
        simulation.processes[node].member.misreport(factor)
