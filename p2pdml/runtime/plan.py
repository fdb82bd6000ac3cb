"""Everything that can be checked before a node starts."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from p2pdml.data.schema import check_fits, merge_totals
from p2pdml.data.shares import deal, open_share
from p2pdml.errors import InputError
from p2pdml.learners.base import Task
from p2pdml.learners.catalogue import check_learner, wants_regression
from p2pdml.names import Adjacency, NodeId, is_coordinator, node_name
from p2pdml.options.common import CommonOptions
from p2pdml.options.run import RunOptions, all_options, clean_values, make_options
from p2pdml.options.simulation import Fault, SimulationOptions
from p2pdml.options.sync import SyncOptions
from p2pdml.runtime.job import build_learner, settle_schema
from p2pdml.topology import graphs
from p2pdml.topology.tree import shallow_tree
from p2pdml.topology.vocabulary import Graph

MAX_REAL_NODES = 1024


@dataclass(frozen=True)
class Plan:
    options: RunOptions
    graph: Graph


def make_plan(values: Mapping[str, Any]) -> Plan:
    """Check the options and build the graph. A graph file decides `nodes` unless it is given."""
    options = make_options(values)
    graph = graphs.build(options.topology, clean_values(values).get("nodes"), options.seed)
    if options.protocol == "gossip" and is_coordinator(min(graph)):
        raise InputError(
            "--protocol gossip averages with neighbours, and a coordinator has no model; "
            "choose a topology without one, such as ring"
        )
    for fault in options.fault_list():
        victims(fault, graphs.adjacency(graph))
    return Plan(dataclasses.replace(options, nodes=graphs.learner_count(graph)), graph)


def victims(fault: Fault, graph: Adjacency) -> list[NodeId]:
    """A fault names ranks, nodes, or `root`: the graph's centre, which on a star is the hub."""
    known = {name: node for node in graph for name in (str(node), node_name(node))}
    known["root"] = next(iter(shallow_tree(graph).parents))
    for name in fault.who:
        if name not in known:
            raise InputError(
                f"--faults names {name!r}, which is not in this network; give a rank up to "
                f"{max(graph)}, a name such as coordinator-0, or root"
            )
    return [known[name] for name in fault.who]


def check_real_run(options: RunOptions, *, has_program: bool) -> None:
    """Refuse options that real processes, or a user's program, would ignore."""
    sync = {field.name for field in dataclasses.fields(SyncOptions)} - {"batch_size"}
    simulated = options.changed(SimulationOptions).keys() - options.changed(CommonOptions).keys()
    for name in options.changed():
        flag = all_options()[name].flag
        if name in simulated:
            raise InputError(f"{flag} is for simulated runs; use `p2pdml simulate`, or drop it")
        if has_program and name not in sync:
            raise InputError(f"{flag} is for built-in learners; your program chooses this itself")
    if options.nodes > MAX_REAL_NODES:
        raise InputError(
            f"a real network has at most {MAX_REAL_NODES} learners, not {options.nodes:,}; "
            "use `p2pdml simulate` for a larger one"
        )
    if has_program and options.protocol == "serial":
        raise InputError(
            "--protocol serial moves examples, and a program keeps its own; run it alone instead"
        )


def prepare_data(options: RunOptions, folder: Path) -> list[str]:
    """Deal the data into `folder`, and try the learner on its shape. Return notes for people."""
    check_learner(options)
    notes = deal(options, folder, regression=wants_regression(options))
    shares = [open_share(options, folder, rank) for rank in range(options.nodes)]
    totals = merge_totals([share.totals() for share in shares])
    if options.epsilon is not None:
        totals = totals.without_statistics()
    schema, start = settle_schema(totals, options)
    check_fits(totals, schema)
    task = Task(
        schema.features, len(schema.classes), options.seed, 0, shares[0].examples, shares[0].steps
    )
    examples = sum(share.examples or 0 for share in shares)
    learner = build_learner(options, task, examples, is_local=True)
    if start:
        start.load_into(learner)
    return notes
