import subprocess
import sys

import numpy as np
import pytest

from p2pdml.errors import InputError
from p2pdml.learners.adapters.adapt import adapt, known_labels
from p2pdml.learners.adapters.checks import check_adapter


@pytest.mark.parametrize(
    "model",
    [
        {"w": np.zeros(3)},
        {"w": np.zeros((3, 2), np.float32).T, "b": 0.0, "steps": 0},
        {"w": np.zeros(3, np.float16), "b": np.float32(1), "s": np.array(1.0), "none": np.zeros(0)},
    ],
)
def test_dicts_pass_the_conformance_suite_however_they_are_updated(model):
    check_adapter(model, lambda: model["w"].__iadd__(0.25))
    check_adapter(model, lambda: model.update(w=model["w"] + 0.25))


def test_the_order_of_the_keys_does_not_matter():
    one, other = {"a": np.ones(1), "b": np.zeros(2)}, {"b": np.zeros(2), "a": np.ones(1)}
    assert adapt(one).layout == adapt(other).layout
    assert adapt(one).read().tolist() == adapt(other).read().tolist() == [1, 0, 0]


def test_writes_reach_the_users_own_arrays_and_spare_counters():
    weights = np.zeros(2, np.float32)
    model = {"w": weights, "b": 0.0, "seen": np.array([5])}
    adapter = adapt(model)
    assert adapter.read().dtype == np.float32
    adapter.write(np.array([1, 2, 3], np.float32))
    assert (model["b"], weights.tolist(), model["seen"].tolist()) == (1.0, [2, 3], [5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"extra": np.zeros(1)}, "'extra' came into or left"),
        ({"w": np.zeros((2, 1))}, r"shape of 'w' was \(2,\)"),
        ({"b": 0.5}, "'b' held whole numbers at join"),
    ],
)
def test_a_change_after_join_is_refused_by_name(change, message):
    model = {"w": np.zeros(2), "b": 0}
    adapter = adapt(model)
    model.update(change)
    with pytest.raises(InputError, match=message):
        adapter.read()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({}, "no floating-point array"),
        ({"w": np.array([0, 0])}, "no floating-point array"),
        ({"layer": {"w": np.zeros(2)}}, "'layer' is a dict"),
        ({"w": np.zeros(2, complex)}, "'w' holds complex128"),
        (np.zeros(2), "ndarray cannot be averaged.*in a dict"),
        (dict, "pass an instance"),
    ],
)
def test_what_cannot_be_averaged_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        known_labels(model)


def test_an_adapter_is_used_as_it_is():
    adapter = adapt({"w": np.zeros(2)})
    assert adapt(adapter, classes=[0, 1]) is adapter
    assert known_labels(adapter) == ([], [])


def test_no_framework_is_imported_for_a_dict():
    program = (
        "import sys; from p2pdml.learners.adapters.checks import check_adapter;"
        "check_adapter({'b': 0.0});"
        "print([name for name in ('torch', 'sklearn', 'river', 'scipy') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
