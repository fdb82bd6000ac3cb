"""Simulated networks of toy learners, whose right answers are known."""

import random

import networkx as nx
import numpy as np
from hypothesis import strategies as st

from p2pdml.models.layout import Tensor
from p2pdml.models.vectors import VectorSpace
from p2pdml.names import is_coordinator
from p2pdml.options.run import make_options
from p2pdml.runtime.member import Pause
from p2pdml.runtime.plan import Plan
from p2pdml.runtime.simulation import Simulation
from p2pdml.topology.graphs import build, learner_count

FAMILIES = ("ring", "knn:2", "tree:2", "mesh", "star", "hierarchical:2")


class Toy:
    """A float64 vector that travels in pieces of `piece_size` numbers."""

    def __init__(self, start, piece_size=1000):
        self.vector = np.array(start, float)
        self.layout = (Tensor("w", self.vector.shape, "float64"),)
        self.space = VectorSpace(self.layout, 8 * piece_size)

    def read(self):
        return self.vector.copy()

    def write(self, vector):
        self.vector[:] = vector


def random_graph(rng, most=9):
    """A named topology, or a random tree with random extra edges."""
    size = rng.randint(1, most)
    if rng.random() < 0.5:
        return build(rng.choice(FAMILIES), size)
    graph = nx.random_labeled_tree(size, seed=rng.randrange(2**32))
    graph.add_edges_from(rng.sample(range(size), 2) for _ in range(rng.randrange(size)))
    return graph


def random_latency(rng):
    """Delays from far shorter to far longer than a step, and different for every message."""
    scale_s = rng.choice([1e-5, 1e-3, 5e-3])
    return lambda _sender, _receiver: rng.expovariate(1 / scale_s)


def vary_speeds(graph, rng):
    for node in graph:
        graph.nodes[node]["speed"] = rng.choice([0.2, 1.0, 1.0, 5.0])


def train(member, toy, updates, weight=1.0, total_steps="all"):
    """A node's program: apply each of `updates` to the vector, as one step."""
    yield from member.open(built_in=False)
    if is_coordinator(member.node.id):
        yield from member.enrol(toy, weight=0, total_steps=0)
    else:
        steps = len(updates) if total_steps == "all" else total_steps
        yield from member.enrol(toy, weight=weight, total_steps=steps)
        member.gate.can_skip = False
        for update in updates:
            yield from member.wait(member.gate.is_open)
            update(toy.vector)
            yield Pause.WORK
            member.gate.step()
            yield Pause.STEPPED
        yield from member.wait(member.gate.is_open)
    yield from member.finish()


def adding(increments):
    return [lambda vector, step=step: np.add(vector, step, out=vector) for step in increments]


def make_simulation(graph, program, latency=None, **options):
    plan = Plan(make_options({"nodes": learner_count(graph), **options}), graph)
    return Simulation(plan, program, latency)


class Walk:
    """A finished run of learners that each take a random walk, on a random network."""

    SIZE = 6

    def __init__(self, seed, *, watch=None, graph=None, scale=1.0, **options):
        rng, noise = random.Random(seed), np.random.default_rng(seed)
        self.graph = graph = random_graph(rng) if graph is None else graph
        self.learners = learners = [node for node in sorted(graph) if not is_coordinator(node)]
        options = {"timed": rng.random() < 0.75, "period": rng.choice([1, 1, 3]), **options}
        if options.get("protocol", "dynamic") == "dynamic":
            options = {
                "delta": rng.choice([0.5, 8, 40]),
                "overlap": rng.choice([0, 0, 4]),
                **options,
            }
        if options["timed"]:
            vary_speeds(graph, rng)
        start, piece_size = noise.normal(size=self.SIZE), rng.choice([2, 6])
        self.toys = {node: Toy(start, piece_size) for node in graph}
        weights = {node: rng.choice([1, 1, 0.5, 7]) for node in graph}
        walks = {node: scale * noise.normal(size=(rng.randint(1, 25), self.SIZE)) for node in graph}
        moves = [walks[node].sum(axis=0) for node in learners]
        # A single average at the end weighs each node by all of its examples.
        is_at_end = options.get("protocol") == "at-end"
        shares = [weights[node] * (len(walks[node]) if is_at_end else 1) for node in learners]
        self.true_mean = start + np.average(moves, 0, shares)

        def program(member):
            node = member.node.id
            return train(member, self.toys[node], adding(walks[node]), weights[node])

        self.simulation = make_simulation(graph, program, random_latency(rng), **options)
        if watch:
            self.simulation.clock.after_event = lambda: watch(self)
        self.simulation.run()
        self.reports = [process.member.report() for process in self.simulation.processes.values()]
        assert all(report.has_finished for report in self.reports)

    def replicas(self):
        members = [process.member for process in self.simulation.processes.values()]
        return [member.replica for member in members if member.is_enrolled]

    def sent(self, field, *kinds):
        entries = [entry for report in self.reports for entry in report.ledger]
        return sum(getattr(entry, field) for entry in entries if not kinds or entry.kind in kinds)


seeds = st.integers(0, 2**32 - 1)
