"""Keeps heavy libraries out of the quick suite, and makes warnings fail child processes too."""

import functools
import os
import re

import pytest

_SLOW_MODULE = re.compile(
    r"^(?:(?:import|from) (?:torch|opacus|dp_accounting)\b|pytestmark = pytest\.mark\.slow$)",
    re.MULTILINE,
)


@functools.cache
def is_slow_module(path):
    """Whether the module is marked slow, or imports a library that the `test` extra lacks."""
    return path.suffix == ".py" and bool(_SLOW_MODULE.search(path.read_text("utf-8")))


def pytest_configure(config):
    os.environ["PYTHONWARNINGS"] = ",".join(config.getini("filterwarnings"))


def pytest_ignore_collect(collection_path, config):
    # Deselection comes after the import, which would fail without the `slow` extra.
    if config.getoption("markexpr") == "not slow" and is_slow_module(collection_path):
        return True
    return None


def pytest_itemcollected(item):
    if is_slow_module(item.path):
        item.add_marker(pytest.mark.slow)
