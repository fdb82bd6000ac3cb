import numpy as np
import pytest

from p2pdml.learners.adapters.checks import check_adapter
from p2pdml.models.layout import Tensor


class Sound:
    layout = (Tensor("w", (2, 3), "float64"),)

    def __init__(self):
        self.w = self.optimised = np.ones((2, 3))

    def read(self):
        return self.w.flatten()

    def write(self, vector):
        self.w[...] = vector.reshape(2, 3)

    def train(self):
        self.optimised += 0.1

    def frozen_layout(self):
        return (Tensor("table", (1,), trained=False),)

    table = b"abcd"

    def read_frozen(self, name):
        return self.table

    def write_frozen(self, name, content):
        self.table = content


def overwrite(self, vector):
    self.w[...] = vector.reshape(2, 3)
    vector *= 1


BUGS = {
    "tuple of p2pdml.Tensor": {"layout": [Tensor("w", (6,))]},
    "share a name": {"layout": (Tensor("w", (3,)), Tensor("w", (3,)))},
    "trained tensors first": {"layout": (Tensor("a", (3,), trained=False), Tensor("b", (3,)))},
    "gives shape": {"layout": (Tensor("w", (5,), "float64"),)},
    "gives float64, but layout says float32": {"layout": (Tensor("w", (6,)),)},
    "new vector each time": {"read": lambda self: self.w.ravel()},
    "give back what write.*'w'": {"read": lambda self: self.w.T.flatten()},
    "kept its argument": {"write": lambda self, v: setattr(self, "w", v.reshape(2, 3))},
    "read-only": {"write": overwrite},
    "optimiser holds": {"write": lambda self, v: setattr(self, "w", v.reshape(2, 3).copy())},
    "discard every average": {"train": lambda self: self.w.fill(2)},
    "'table' changed": {"train": lambda self: (Sound.train(self), setattr(self, "table", b"dcba"))},
    "what write_frozen": {"write_frozen": lambda self, name, content: None},
}


def test_a_sound_adapter_passes_and_gets_its_values_back():
    adapter = Sound()
    check_adapter(adapter, adapter.train)
    assert (adapter.read().tolist(), adapter.table) == ([1] * 6, b"abcd")


@pytest.mark.parametrize("complaint", BUGS)
def test_each_planted_bug_is_named(complaint):
    adapter = type("Broken", (Sound,), BUGS[complaint])()
    with pytest.raises(AssertionError, match=complaint):
        check_adapter(adapter, adapter.train)
