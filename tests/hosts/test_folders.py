"""`init` and the commands that change a roster, with no node running."""

import contextlib
import shutil

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2pdml.errors import InputError
from p2pdml.network.authority import Authority
from p2pdml.runtime.hosts import addresses, ranks, reshaping
from p2pdml.runtime.hosts import roster as rosters
from p2pdml.runtime.hosts.administration import Office
from p2pdml.runtime.hosts.folders import NodeFolder, read_settings
from p2pdml.topology.graphs import adjacency, build
from tests.hosts.network import command, loopback


def test_each_folder_is_private_and_holds_no_key_but_its_own(net):
    net.init(3, "--learner", "svm", "--target", 'say "é"')
    keys = {path.parent.name: path for path in net.path.rglob("*.key")}
    assert len({path.read_bytes() for path in keys.values()}) == len(keys) == 4
    for path in net.path.rglob("*"):
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600)
        assert path.is_dir() or (b"PRIVATE KEY" in path.read_bytes()) == (path in keys.values())
    settings = {"nodes": 3, "network": "lan", "learner": "svm", "target": 'say "é"'}
    assert read_settings(net.folder(2)) == settings


def test_a_dealt_file_leaves_each_node_only_its_own_rows(net, tmp_path):
    (tmp_path / "all.csv").write_text("a,y\n" + "".join(f"{i / 7},{i % 2}\n" for i in range(99)))
    net.init(2, "--data", tmp_path / "all.csv")
    assert [path.name for path in net.folder(1).rglob("share-*")] == ["share-1"]


@pytest.mark.parametrize(
    ("hosts", "options", "message"),
    [
        ("a,b", (), "write HOST:PORT"),
        ("a:1,::1:2", (), "write HOST:PORT"),
        ("a:1,b:70000", (), "write HOST:PORT"),
        ("a:1,10.0.0.256:1", (), "write HOST:PORT"),
        ("a:1,b:1,", (), "empty entry"),
        ("a:1,0.0.0.0:1", (), "where others reach"),
        ("a:1,A:1", (), "cannot both be at a:1"),
        ("a:1,-,-", (), "node-1 and node-2 would be neighbours"),
        ("a:1,b:1", ("--nodes", 3), "3 learner"),
        ("a:1,b:1", ("--topology", "star"), r"1 coordinator\(s\).*--coordinators 0"),
        ("a:1,b:1", ("--data", "absent.csv"), "p2pdml node --data"),
    ],
)
def test_init_refuses_with_the_cause_and_leaves_nothing(net, hosts, options, message):
    with pytest.raises(InputError, match=message):
        net.init(hosts.split(","), *options)
    assert not list(net.path.glob("*"))


def test_init_never_replaces_a_network(net):
    key = (net.init(2).folder(0) / "node.key").read_bytes()
    with pytest.raises(InputError, match="already holds a network"):
        net.init(2)
    assert (net.folder(0) / "node.key").read_bytes() == key


def test_a_site_can_keep_its_key(net, tmp_path):
    site = tmp_path / "site"
    made_by_init = shutil.copytree(net.init(2).folder(1), tmp_path / "earlier")
    fingerprint = command("request", site).stderr.split()[-1].rstrip(".")
    assert fingerprint in command("sign", net.path, "node-1", site / "request.pem").stderr
    key = (site / "node.key").read_bytes()
    shutil.copytree(net.folder(1), site, dirs_exist_ok=True)
    assert NodeFolder(site).identity().key == key
    shutil.copy(site / "roster.json", made_by_init)
    with pytest.raises(InputError, match="not the key that the roster has"):
        NodeFolder(made_by_init).identity()


def test_ranks_are_not_given_out_twice_and_a_ring_stays_a_ring(net):
    net.init(4)
    first, second = loopback(2)
    command("remove", net.path, 3)
    command("add", net.path, first)
    command("move", net.path, "node-4", second)
    folder = NodeFolder(net.folder(4))
    assert folder.roster.graph == {0: (1, 4), 1: (0, 2), 2: (1, 4), 4: (0, 2)}
    assert (folder.version, folder.address(4)) == (4, second)
    with pytest.raises(InputError, match="no 'node-3'"):
        Office.read(net.path).find("node-3")


@given(
    st.sampled_from(
        ["ring", "tree:2", "mesh", "star", "hierarchical:2", "grid", "random-regular:3"]
    ),
    st.lists(st.integers(-3, 20), max_size=6),
)
def test_the_graph_stays_connected_whoever_comes_or_goes(spec, changes):
    graph = adjacency(build(spec, 8))
    known = dict.fromkeys(graph, "address")
    for node, change in enumerate(changes, 8):
        if change < 0:
            known[node] = "address" if change < -1 else None
            graph = reshaping.with_node(graph, node, known, [], spec, 0)
        else:
            learners = [member for member in graph if member >= 0]
            graph = reshaping.without_node(graph, learners[change % len(learners)], known, spec, 0)
        assert nx.is_connected(nx.Graph(graph))
        assert all(a in graph[b] and a != b for a in graph for b in graph[a])


def test_an_edited_roster_is_refused(net):
    path = net.init(2).folder(0) / "roster.json"
    path.write_text(path.read_text().replace(net.hosts[1], "elsewhere:1"))
    with pytest.raises(InputError, match="edited"):
        NodeFolder(net.folder(0))


@given(st.integers(0, 200), st.binary(max_size=12))
def test_the_roster_reader_refuses_cleanly(place, noise):
    signer, roster = (
        Authority.create(1),
        rosters.Roster(1, 1, {"node-0": rosters.Host("a:1", (), "")}),
    )
    signed = rosters.sign(roster, signer)
    with contextlib.suppress(ValueError):
        changed = signed[:place] + noise + signed[place + 1 :]
        assert rosters.verify(changed, signer.certificate) == roster


@pytest.mark.parametrize("variable", ranks.RANK_VARIABLES)
def test_each_launchers_rank_picks_a_folder(net, monkeypatch, variable):
    for name in ranks.RANK_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(InputError, match="name one"):
        ranks.folder_by_rank(net.init(3).path)
    monkeypatch.setenv(variable, "2")
    assert ranks.folder_by_rank(net.path) == net.folder(2)
    monkeypatch.setenv(variable, "3")
    with pytest.raises(InputError, match="start exactly 3"):
        ranks.folder_by_rank(net.path)


@pytest.mark.parametrize(
    ("advertised", "bind"),
    [
        ("127.0.0.1:7", "127.0.0.1:7"),
        ("localhost:7", "127.0.0.1:7"),
        ("site.example:7", "[::]:7"),
        (None, "127.0.0.1:0"),
    ],
)
def test_a_node_listens_no_wider_than_it_must(advertised, bind):
    assert addresses.default_bind(advertised) == bind
