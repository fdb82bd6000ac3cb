"""Seeded schedules of crashes, restarts, partitions, one-way loss and stalls.

    python -m tests.protocol.schedules 10000       # seeds 0 to 9999
    python -m tests.protocol.schedules 1 --first 42

Safety is checked at every event. In most schedules the learners train until all faults have healed,
and must then end with one model; in the rest, faults may also strike the finish.

With --convex, sites of very different sizes minimise a convex loss, and the final model must also
be near the optimum of the examples that the summary says were merged.
"""

import itertools
import logging
import random
from collections import Counter

import click
import joblib
import networkx as nx
import numpy as np

from p2pdml.names import is_coordinator, node_name
from p2pdml.protocol.progress import get_mean_step_ratio
from p2pdml.runtime import faults
from p2pdml.runtime.member import Pause
from p2pdml.runtime.report import is_majority, largest_part, summarise
from tests.protocol.audit import Audit
from tests.protocol.world import Toy, make_simulation, random_graph, random_latency, vary_speeds

TIMEOUT_S = 0.5
STEP_MS = 100
MOST_EVENTS = 1_000_000

# Each takes a node's seat in a balance, its round of full sync, and its syncer.
PHASES = {
    "inviting": lambda seat, sync, _: seat and seat.invited,
    "expecting a sum": lambda seat, sync, _: seat and seat.expected,
    "receiving a sum": lambda seat, sync, _: seat and seat.incoming,
    "awaiting a mean": lambda seat, sync, _: seat and seat.group is None,
    "receiving a mean": lambda seat, sync, _: seat and seat.result,
    "woken": lambda seat, sync, _: sync.woken and not sync.entered,
    "adding up": lambda seat, sync, _: sync._pieces,
    "awaiting a result": lambda seat, sync, _: sync.entered and not sync._result.count,
    "receiving a result": lambda seat, sync, _: sync.entered and sync._result.count,
    "reconciling": lambda seat, sync, _: sync.entered and sync._absolute,
    "closing": lambda seat, sync, syncer: syncer._is_final,
}


class Schedule:
    step_ms = STEP_MS

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.noise = np.random.default_rng(seed)
        self.graph = graph = random_graph(rng, most=8)
        vary_speeds(graph, rng)
        has_coordinators = is_coordinator(min(graph))
        protocol = rng.choice(["dynamic"] * 5 + ["periodic", "fedavg", "gossip"])
        options = {"protocol": "dynamic" if protocol == "gossip" and has_coordinators else protocol}
        if options["protocol"] == "dynamic":
            options |= {"delta": rng.choice([2, 10]), "overlap": rng.choice([0, 3])}
            options |= {"compress": rng.choice([0, 0, 0, 0.05])}
        if protocol == "fedavg":
            options["fraction"] = 0.5
        options["no_bridges"] = rng.random() < 0.2
        self.may_bridge = not (options["no_bridges"] or has_coordinators)
        self.outlasts_faults = rng.random() < 0.7
        self.audit = Audit(is_exact=not options.get("compress"))
        self.steps = {node: rng.randint(3, 20) for node in graph}
        self.is_paced = rng.random() < 0.5
        self.crashed_in, self.traps, self.unhealed, self.events = Counter(), [], 0, 0
        self.calm_from_s = 0.0
        self.gone = set()
        options["rejoin_timeout"] = seed % 2 * 2 * TIMEOUT_S
        self._configure(options)
        self.simulation = make_simulation(
            graph,
            self._program,
            random_latency(rng),
            timed=True,
            step_ms=self.step_ms,
            timeout=TIMEOUT_S,
            start_timeout=30,
            **options,
        )
        for _ in range(rng.randint(1, 4)):
            self._plan_fault()

    def run(self):
        self.simulation.clock.after_event = self._after_event
        with self.audit.watching():
            self.simulation.run()
        reports = {node: each.member.report() for node, each in self.simulation.processes.items()}
        finishers = {n: r for n, r in reports.items() if r.has_finished and not is_coordinator(n)}
        for report in reports.values():
            assert "Traceback" not in (report.failure or ""), report.failure
        for a, b in itertools.combinations(finishers.values(), 2):
            if a.node not in b.lost and b.node not in a.lost:
                assert a.model_digest == b.model_digest, "two that finished together differ"
        if self.outlasts_faults:
            self._check_recovery(finishers)
        return self.crashed_in

    def _configure(self, options):
        pass

    def _check_recovery(self, finishers):
        alive = self.graph.subgraph(set(self.graph) - self.gone)
        for part in [set(alive)] if self.may_bridge else nx.connected_components(alive):
            for node in (node for node in part if not is_coordinator(node)):
                assert node in finishers, f"node {node} did not finish"
                assert set(finishers[node].lost) == set(self.graph) - part, "wrong nodes named lost"

    def _program(self, member):
        node, toy = member.node.id, Toy(np.zeros(4), piece_size=2)
        learns = not is_coordinator(node)
        yield from member.open(built_in=False)
        total = self.steps[node] * learns if self.is_paced or not learns else None
        yield from member.enrol(toy, weight=learns * (1 + node % 3), total_steps=total)
        while learns and (member.gate.steps < self.steps[node] or self._must_go_on()):
            toy.vector += self.noise.normal(size=4)
            if self.rng.random() < 0.005 and len(self.graph) > 1:
                toy.vector[0] = np.nan
            yield Pause.WORK
            member.gate.step()
            yield from member.wait(member.gate.is_open)
        yield from member.finish()

    def _must_go_on(self):
        return self.outlasts_faults and (self.unhealed or self.simulation.time < self.calm_from_s)

    def _plan_fault(self):
        rng, nodes = self.rng, sorted(self.graph)
        kind = rng.choice(["crash", "crash", "crash", "partition", "one-way", "stall"])
        who = rng.sample(nodes, rng.randint(1, max(1, len(nodes) // 2)))
        if kind == "one-way":
            kind, who = (kind, rng.choice([*self.graph.edges])) if nodes[1:] else ("stall", who)
        lasts_s = rng.choice([0.002, 0.3, 0.45, 1.0, 2.0])
        self.unhealed += 1
        start_s = rng.uniform(0.3, 1.5)
        if kind == "crash":
            for_good = rng.random() < 0.4
            trap = rng.choice([*PHASES]), start_s, None if for_good else lasts_s
            self.traps.append(trap)
            self.simulation.clock.call_at(start_s + 1.5, self._spring, trap, who[0], "at random")
        else:
            strike, heal = faults.actions(self.simulation, kind, list(who))
            self.simulation.clock.call_at(start_s, strike)
            self.simulation.clock.call_at(start_s + lasts_s, self._heal, heal)

    def _spring(self, trap, node, phase):
        if trap not in self.traps:
            return
        self.traps.remove(trap)
        if not self.simulation.processes[node].is_running:
            self._heal(lambda: None)
            return
        self.crashed_in[phase] += 1
        strike, restart = faults.actions(self.simulation, "crash", [node])
        strike()
        if trap[2] is None:
            self.gone.add(node)
            self._heal(lambda: None)
            return
        if self.rng.random() < 0.3 and len(self.graph) > 1 and not self.outlasts_faults:
            restart = lambda: self.simulation.start(node)  # noqa: E731  (It lost its checkpoint.)
        rounds = (self.simulation.time + trap[2]) / self.simulation.round_s
        self.simulation.before_round(rounds, lambda: self._heal(restart))

    def _heal(self, heal):
        heal()
        self.unhealed -= 1
        # Time enough to reach across a gap of several dead nodes.
        self.calm_from_s = self.simulation.time + 4 * TIMEOUT_S

    def _after_event(self):
        self.events += 1
        assert self.events < MOST_EVENTS, "the network makes no progress"
        for node, process in self.simulation.processes.items():
            member = process.member
            if not (process.is_running and member.is_enrolled):
                continue
            self.audit.check(member.replica)
            syncer = member.node.syncer
            for trap in self.traps:
                state = syncer._balancer.seat, syncer._round, syncer
                if self.simulation.time > trap[1] and PHASES[trap[0]](*state):
                    self._spring(trap, node, trap[0])
                    return


class ConvexSchedule(Schedule):
    """Site i's examples all equal unit vector i, so the pooled mean is the sites' shares."""

    step_ms = 10
    LENGTH = 200
    # In total variation. Survivors' steps weigh more while a site is absent, so it cannot be 0.
    TOLERANCE = 0.1

    def run(self):
        crashes = super().run()
        reports = [process.member.report() for process in self.simulation.processes.values()]
        summary, survivors = summarise(reports, 0.0), largest_part(reports)
        self.error = 0.0
        if survivors and is_majority(self.graph, summary["lost"]) and not summary["missing_data"]:
            fractions = {node["name"]: node["merged_fraction"] for node in summary["nodes"]}
            merged_counts = np.array(
                [
                    fractions[node_name(node)] * self.steps[node] * self.weights[node]
                    for node in range(max(self.graph) + 1)
                ]
            )
            model = self.models[survivors[0].node].vector
            self.error = np.abs(model - merged_counts / merged_counts.sum()).sum() / 2
            assert self.error < self.TOLERANCE, f"the model is {self.error:.2f} from the optimum"
        return crashes

    def _configure(self, options):
        rng, self.models, self.outlasts_faults = self.rng, {}, False
        self.steps = {node: self.LENGTH // rng.choice([1, 1, 2, 5, 20]) for node in self.graph}
        self.steps[0] = self.LENGTH
        self.weights = {node: rng.choice([1, 1, 1, 0.5, 0.02]) for node in self.graph}
        self.can_rewind = rng.random() < 0.5
        options |= {"rejoin_timeout": 5 * TIMEOUT_S, "fraction": 1.0, "no_bridges": False}
        if options["protocol"] == "dynamic":
            options |= {"delta": rng.choice(["auto", 1e-3]), "overlap": 0}

    def _program(self, member):
        node, size = member.node.id, max(self.graph) + 1
        model = self.models[node] = Toy(np.zeros(size), piece_size=4)
        yield from member.open(built_in=False)
        if is_coordinator(node):
            yield from member.enrol(model, weight=0, total_steps=0)
        else:
            yield from member.enrol(
                model,
                weight=self.weights[node],
                total_steps=self.steps[node],
                can_rewind=self.can_rewind,
            )
            gate = member.gate
            step_ratio = get_mean_step_ratio(member.replica.sites.values(), self.LENGTH)
            while gate.steps < self.steps[node]:
                model.vector += (np.eye(size)[node] - model.vector) / (1 + gate.tick * step_ratio)
                yield Pause.WORK
                gate.step()
                yield from member.wait(gate.is_open)
        yield from member.finish()


def run_schedule(seed, is_convex=False):
    """The phases in which nodes crashed. A failure names its seed."""
    logging.disable(logging.ERROR)
    try:
        return (ConvexSchedule if is_convex else Schedule)(seed).run()
    except Exception as error:
        replay = f"python -m tests.protocol.schedules 1 --first {seed}" + " --convex" * is_convex
        raise AssertionError(f"seed {seed} failed: {error!r}; replay it with `{replay}`") from error
    finally:
        logging.disable(logging.NOTSET)


@click.command(help=__doc__)
@click.argument("count", type=int)
@click.option("--first", default=0, help="The first seed.")
@click.option("--jobs", default=-1, help="Processes to use.")
@click.option("--convex", is_flag=True, help="Compare with the pooled optimum.")
def main(count, first, jobs, convex):
    runs = (joblib.delayed(run_schedule)(seed, convex) for seed in range(first, first + count))
    crashes = sum(joblib.Parallel(jobs if count > 1 else 1)(runs), Counter())
    for phase, number in crashes.most_common():
        click.echo(f"{number:6} crashes: {phase}")
    click.echo(f"{count} schedules, none failed")


if __name__ == "__main__":
    main()
