"""More local nodes than cores."""

import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from p2pdml.runtime.crowding import Crowd, core_for
from p2pdml.topology.graphs import adjacency, build
from p2pdml.topology.tree import shallow_tree, slim_tree
from tests.commands import script, summary_of, told
from tests.protocol.world import random_graph, seeds


@given(seeds, st.integers(1, 8))
def test_cores_get_equal_numbers_of_nodes(seed, cores):
    tree = slim_tree(adjacency(random_graph(random.Random(seed), most=30)))
    counts = Counter(core_for(node, tree, list(range(cores))) for node in tree.parents)
    assert None in counts or max(counts.values()) == -(-len(tree.parents) // cores)


def test_the_two_halves_of_a_chain_get_a_core_each_and_a_hub_is_not_bound():
    chain, star = (
        shallow_tree(adjacency(build("ring", 8))),
        shallow_tree(adjacency(build("mesh", 8))),
    )
    cores = {node: core_for(node, chain, [0, 1]) for node in range(8)}
    links = [(node, parent) for node, parent in chain.parents.items() if parent is not None]
    assert sum(cores[a] != cores[b] for a, b in links) == 1
    assert core_for(0, star, [0, 1]) is None


def test_threads_that_the_network_started_follow_it_when_the_tree_changes():
    cores = os.sched_getaffinity(0)
    crowd, graph = Crowd(0, len(cores) + 1), adjacency(build("mesh", 8))

    def as_the_network():
        with ThreadPoolExecutor(1) as helper:
            for tree in (slim_tree(graph), shallow_tree(graph)):
                crowd.follow(tree)
                yield helper.submit(os.sched_getaffinity, 0).result()

    with ThreadPoolExecutor(1) as network:
        on_a_chain, on_a_star = network.submit(list, as_the_network()).result()
    assert len(on_a_chain) == 1
    assert on_a_star == cores == os.sched_getaffinity(0)


def test_only_the_networks_threads_are_bound_and_the_programs_settings_come_back(tmp_path):
    source = """
        import os, threading
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        def settings(thread=0):
            return sorted(os.sched_getaffinity(thread)), os.sched_getscheduler(thread)
        before = settings()
        with p2pdml.join({"w": np.zeros(100_000)}, steps=None) as peer:
            peer.average()
            (network,) = [each for each in threading.enumerate() if "p2pdml" in each.name]
            during = settings(), settings(network.native_id)
        tell([before, *during, settings()])
    """
    summary_of("launch", "--nodes", 4, *script(tmp_path, source))
    homes = []
    for before, learner, network, after in told(tmp_path):
        assert after == before
        assert learner == [before[0], os.SCHED_BATCH]
        homes += network[0]
    assert sorted(homes) == sorted(before[0] * (4 // len(before[0])))
