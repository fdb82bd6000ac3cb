"""Hosts that each hold their own file, or a stream, agree on one schema."""

import os
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from p2pdml.data.schema import Column, Moments, Totals, agree_schema, check_fits, merge_totals
from p2pdml.data.shares import deal_own, open_share
from p2pdml.errors import InputError
from p2pdml.options.data import DataOptions
from tests.data.common import agree, stacked, write

OPTIONS = DataOptions()
FIRST = "a,kind,y\n1,u,cat\n3,v,dog\n"


@pytest.fixture
def host(tmp_path):
    def start(rank, text, *, regression=False, **settings):
        folder = tmp_path / str(rank)
        folder.mkdir(exist_ok=True)
        if text is not None:
            path = str(write(folder, text))
            settings = {"data": path, "test": path, "target": "y", **settings}
        options = DataOptions(**{"data": "-", **settings})
        deal_own(options, folder, rank, regression=regression)
        return open_share(options, folder, rank)

    return start


@pytest.fixture
def stdin(monkeypatch):
    """The pipe stays open, so reading past what was sent would block."""
    reading, writing = os.pipe()
    with open(reading) as source, open(writing, "w", buffering=1) as sink:
        monkeypatch.setattr(sys, "stdin", source)
        yield sink


def test_hosts_with_other_orders_classes_and_categories_encode_alike(host):
    shares = [host(0, FIRST), host(1, "Y;id;Kind;A\nemu;1;w;5,0\ndog;2;v;7\n")]
    schema = agree(shares, OPTIONS)
    assert schema.classes == ("cat", "dog", "emu")
    x, y = stacked(batch for share in shares for batch in share.test_batches(schema))
    assert x[:, 0] == pytest.approx(np.array([-3, -1, 1, 3]) / np.sqrt(5))
    assert x[:, 1:].tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 0]]
    assert y.tolist() == [0, 1, 2, 1]


def test_a_host_may_lack_all_but_one_class_and_a_whole_columns_values(host):
    shares = [host(0, FIRST), host(1, "a,kind,y\n,,dog\n,,dog\n")]
    x, y = stacked(shares[1].batches(agree(shares, OPTIONS)))
    assert not x.any() and set(y) == {1}


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("kind,y\nu,cat\n", {}, "'a' is missing on node-3 but is a feature of numbers on node-0"),
        ("a,kind,y\nx,u,cat\n", {}, "'a' is a feature of numbers on node-0 but .* text on node-3"),
        ("a,y,kind\n1,cat,u\n", {"target": None}, "'kind' .* node-3 .* node-0.*--target"),
        ("a,kind,y\n1,u,2.5\n", {"regression": True}, "'y' .* node-0 .* node-3.*--target-kind"),
        ("1 1:2\n", {"target": None}, "node-0 has table data but node-3 has LIBSVM"),
    ],
)
def test_a_conflict_names_the_column_and_both_nodes(host, text, settings, message):
    first, other = host(0, FIRST).totals(), host(3, text, **settings).totals()
    merged = merge_totals([other, merge_totals([first.as_node(1), first])])
    with pytest.raises(InputError, match=message):
        agree_schema(merged, OPTIONS)
    with pytest.raises(InputError, match="node-3"):
        check_fits(other, agree_schema(first, OPTIONS))


def test_a_late_joiner_may_bring_new_columns_and_categories_but_no_new_class(host):
    schema = agree([host(0, FIRST)], OPTIONS)
    late = host(1, "extra,kind,a,y\n9,new,3,dog\n")
    check_fits(late.totals(), schema)
    assert stacked(late.test_batches(schema))[0].tolist() == [[1, 0, 0]]
    with pytest.raises(InputError, match="'emu'"):
        check_fits(host(2, "a,kind,y\n1,u,emu\n").totals(), schema)


def test_totals_hold_no_identifiers_or_regression_targets(host):
    rows = "".join(f"patient {n},{n},{n}.125\n" for n in range(30))
    totals = repr(host(0, "who,a,y\n" + rows, regression=None).totals())
    assert "patient" not in totals and ".125" not in totals


def test_without_statistics_the_totals_do_not_depend_on_the_rows(host):
    share = host(1, "a,y\n50,p\n,q\n")
    private = share.totals().without_statistics()
    assert private == host(0, "a,y\n1,p\n2,q\n3,q\n").totals().without_statistics().as_node(1)
    assert stacked(share.test_batches(agree_schema(private, OPTIONS)))[0].tolist() == [[50], [0]]
    with pytest.raises(InputError, match=r"'kind'.*--ignore"):
        host(0, FIRST).totals().without_statistics()


@given(st.lists(st.lists(st.integers(-99, 99), min_size=1), min_size=2, max_size=6), st.data())
def test_moments_pool_in_any_grouping_far_from_zero(parts, data):
    parts = [np.array(part) + 1e9 for part in parts]
    totals = [
        Totals(n, (Column("a", {"number": n}, Moments(len(part), part.mean(), part.var())),))
        for n, part in enumerate(parts)
    ]
    totals, cut = data.draw(st.permutations(totals)), data.draw(st.integers(1, len(parts) - 1))
    (column,) = merge_totals([merge_totals(totals[:cut]), merge_totals(totals[cut:])]).columns
    values = np.concatenate(parts)
    assert (column.kinds, column.moments.count) == ({"number": 0}, len(values))
    assert column.moments.mean == pytest.approx(values.mean(), abs=1e-5)
    assert column.moments.variance == pytest.approx(values.var(), rel=1e-5, abs=1e-6)


def test_a_constant_column_becomes_zero_and_a_large_offset_loses_nothing(host):
    share = host(0, "c,big,y\n" + "0.1,1000000000001,p\n0.1,1000000000003,q\n" * 500)
    x, _ = stacked(share.test_batches(agree([share], OPTIONS)))
    assert x.tolist() == [[0, -1], [0, 1]] * 500


def test_each_row_on_stdin_is_handed_over_before_the_next_is_sent(host, stdin):
    share = host(0, None, classes="no,yes")
    stdin.write("\ufeffid;a;b;y\r\n")
    schema = agree([share], OPTIONS)
    batches = share.batches(schema)
    for line, expected in (
        ("r1;1.5;2;yes\n", ([[1.5, 2]], [1])),
        ("\nr2;;3;no\n", ([[0, 3]], [0])),
    ):
        stdin.write(line)
        x, y = next(batches)
        assert (x.tolist(), y.tolist(), y.dtype) == (*expected, np.int64)
    stdin.close()
    assert (list(batches), list(share.test_batches(schema)), share.steps) == ([], [], None)


@pytest.mark.parametrize("source", ["another host", "its test file"])
def test_stdin_takes_scaling_and_categories_from_a_file(host, stdin, tmp_path, source):
    if source == "another host":
        shares = [host(0, None, target="y"), host(1, FIRST)]
    else:
        shares = [host(0, None, test=str(write(tmp_path, FIRST)))]
    stdin.write("y,a,kind\ndog,4,v\n")
    schema = agree(shares, OPTIONS)
    x, y = next(shares[0].batches(schema))
    assert (sorted(x[0]), x[0, -1], schema.labels(y)) == ([0, 1, 2], 1, ["dog"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "before its header"),
        ("1,0\n", "no header"),
        ("a,y\n1,0\nx,1\n", "line 3: 'x' in column 'a'"),
        ("a,y\n1,2\n", "line 2.*--classes"),
        ("a,y\n1,2,3\n", "line 2: 3 field"),
    ],
)
def test_a_bad_line_on_stdin_is_named(host, stdin, text, message):
    share = host(0, None)
    stdin.write(text)
    stdin.close()
    with pytest.raises(InputError, match=message):
        list(share.batches(agree([share], OPTIONS)))
