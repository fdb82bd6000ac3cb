"""Synthetic streams. Every node draws its own examples of one shared, perhaps drifting, concept."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, pairwise

import numpy as np
from numpy.random import Generator, default_rng

from p2pdml.data.batching import LARGE_BLOCK, in_batches, steps_per_block
from p2pdml.data.schema import Batch, Column, Schema, Totals
from p2pdml.errors import InputError
from p2pdml.options.data import GENERATOR_ROUNDS, DataOptions

TEST_EXAMPLES = 10_000
MAX_DRIFTS = 1_000_000
# Keep the random streams apart.
_CONCEPT, _DRIFTS, _TRAINING, _TEST = range(4)

Settings = Mapping[str, float]
# Draws so many examples.
Concept = Callable[[Generator, int], Batch]


def _disjunction(rng: Generator, settings: Settings) -> Concept:
    """Thesis 3.5.1. The density makes the classes equally likely, on average over concepts."""
    d = int(settings["d"])
    density = math.sqrt(1 - 2 ** (-1 / d))
    z = np.zeros(d, np.float32)
    while not z.any():
        z = (rng.random(d) < density).astype(np.float32)

    def draw(rng: Generator, count: int) -> Batch:
        x = (rng.random((count, d), np.float32) < density).astype(np.float32)
        return x, (x @ z >= 1).astype(np.int64)

    return draw


def _two_layer(rng: Generator, settings: Settings) -> Concept:
    """Thesis 3.5.2: the label sets log d hidden bits, and each feature is a noisy copy of one."""
    d = int(settings["d"])
    bits = max(1, math.ceil(math.log2(d)))
    hidden_on = rng.random((2, bits))
    parent = rng.integers(bits, size=d)
    # Uniform over the pairs of probabilities that lie at least 0.9 apart.
    pairs = np.sort(rng.uniform(0, 0.1, (2, d)), axis=0) + np.array([[0], [0.9]])
    if_off, if_on = rng.permuted(pairs, axis=0).astype(np.float32)

    def draw(rng: Generator, count: int) -> Batch:
        y = rng.integers(2, size=count)
        hidden = (rng.random((count, bits)) < hidden_on[y]).astype(np.float32)
        on = rng.random((count, d), np.float32) < hidden[:, parent] * (if_on - if_off) + if_off
        return on * np.float32(2) - 1, y

    return draw


def _regression(rng: Generator, settings: Settings) -> Concept:
    d = int(settings["d"])
    weights = rng.standard_normal(d)
    weights /= np.linalg.norm(weights)

    def draw(rng: Generator, count: int) -> Batch:
        x = rng.standard_normal((count, d), np.float32)
        return x, x @ weights + rng.normal(settings["offset"], settings["noise"], count)

    return draw


def _checkerboard(rng: Generator, settings: Settings) -> Concept:
    """Squares of side 2 around the origin, in the first two features. A drift swaps the colours."""
    d, squares = int(settings["d"]), settings["squares"]

    def draw(rng: Generator, count: int) -> Batch:
        x = rng.uniform(-squares, squares, (count, d)).astype(np.float32)
        colour = np.floor((x[:, :2] + squares) / 2).sum(axis=1) + settings["episode"]
        return x, colour.astype(np.int64) % 2

    return draw


_GENERATORS: dict[str, tuple[Callable[[Generator, Settings], Concept], Settings]] = {
    "disjunctions": (_disjunction, {"d": 50}),
    "drifting-disjunctions": (_disjunction, {"d": 100, "drift": 0.001}),
    "two-layer": (_two_layer, {"d": 150, "drift": 0.01}),
    "regression": (_regression, {"d": 20, "noise": 0.1, "offset": 0}),
    "checkerboard": (_checkerboard, {"d": 2, "squares": 3}),
}
GENERATORS = tuple(_GENERATORS)
_RANGES: dict[str, tuple[type, float, float]] = {
    "d": (int, 1, 100_000),
    "drift": (float, 0, 1),
    "every": (int, 0, 1e12),
    "noise": (float, 0, 1e9),
    "offset": (float, -1e12, 1e12),
    "squares": (int, 2, 1000),
}


@dataclass(frozen=True)
class Recipe:
    name: str
    settings: tuple[tuple[str, float], ...]

    def __getitem__(self, key: str) -> float:
        return dict(self.settings)[key]

    @property
    def regression(self) -> bool:
        return self.name == "regression"


def parse_generator(spec: str) -> Recipe | None:
    """Read `NAME` or `NAME:key=value,...`; return None if no generator has that name."""
    name, _, given = spec.partition(":")
    if name not in _GENERATORS:
        return None
    settings = {"drift": 0.0, "every": 0, **_GENERATORS[name][1]}
    for item in filter(None, given.split(",")):
        key, _, text = (part.strip() for part in item.partition("="))
        if key not in settings:
            raise InputError(
                f"--data {name} has no setting {key!r}; it takes {', '.join(sorted(settings))}, "
                f"as in {name}:d=10,every=500"
            )
        kind, low, high = _RANGES[key]
        try:
            settings[key] = kind(text)
        except ValueError:
            settings[key] = math.nan
        if not low <= settings[key] <= high:
            what = "a whole number" if kind is int else "a number"
            raise InputError(f"--data {name}: {key} must be {what} from {low:g} to {high:g}")
    return Recipe(name, tuple(settings.items()))


@lru_cache(maxsize=256)
def _concept(recipe: Recipe, seed: int, episode: int) -> Concept:
    settings = dict(recipe.settings, episode=episode)
    return _GENERATORS[recipe.name][0](default_rng([seed, _CONCEPT, episode]), settings)


@lru_cache(maxsize=4)
def _drifts(recipe: Recipe, seed: int, steps: int) -> Sequence[int]:
    if every := int(recipe["every"]):
        return range(every + 1, steps + 1, every)
    if recipe["drift"] * steps > MAX_DRIFTS:
        raise InputError(f"that is over {MAX_DRIFTS:,} concept drifts; lower drift or --rounds")
    rng, drifts, step = default_rng([seed, _DRIFTS]), [], 1
    while recipe["drift"] and (step := step + int(rng.geometric(recipe["drift"]))) <= steps:
        drifts.append(step)
    return tuple(drifts)


class GeneratedShare:
    def __init__(self, recipe: Recipe, options: DataOptions, rank: int) -> None:
        self._recipe, self._rank = recipe, rank
        self._seed, self._batch_size = options.seed, options.batch_size
        self._width = int(recipe["d"])
        self.steps = options.rounds or GENERATOR_ROUNDS
        self.examples = self.steps * options.batch_size
        self.drifts = _drifts(recipe, options.seed, self.steps)

    def set_pooled_row_count(self, row_count: int) -> None:
        pass

    def get_classes(self, schema: Schema) -> Sequence[int]:
        return ()

    def totals(self) -> Totals:
        rank = self._rank
        columns = [Column(f"x{index + 1}", {"number": rank}) for index in range(self._width)]
        if self._recipe.regression:
            columns.append(Column("y", {"values": rank}))
        else:
            columns.append(Column("y", {"classes": rank}, texts=("0", "1")))
        return Totals(rank, tuple(columns), named=False, forms={"generated": rank})

    def batches(self, schema: Schema, start: int = 0) -> Iterator[Batch]:
        length = steps_per_block(self._batch_size, self._width)
        first = start - start % length
        blocks = (self._block(done, length) for done in range(first, self.steps, length))
        return islice(chain.from_iterable(blocks), start - first, max(self.steps, start) - first)

    def _block(self, done: int, length: int) -> Iterator[Batch]:
        """The `length` steps after the first `done`. Its own seed lets a run resume anywhere."""
        rng = default_rng([self._seed, _TRAINING, self._rank, done])
        episode = bisect_right(self.drifts, done + 1)
        end = done + 1 + length
        edges = [done + 1, *self.drifts[episode : bisect_left(self.drifts, end)], end]
        return chain.from_iterable(
            in_batches(*self._draw(number, rng, (stop - step) * self._batch_size), self._batch_size)
            for number, (step, stop) in enumerate(pairwise(edges), episode)
        )

    def test_batches(self, schema: Schema) -> Iterator[Batch]:
        rng, rows = default_rng([self._seed, _TEST]), LARGE_BLOCK // self._width
        for done in range(0, TEST_EXAMPLES, rows):
            yield self._draw(len(self.drifts), rng, min(rows, TEST_EXAMPLES - done))

    def _draw(self, episode: int, rng: Generator, count: int) -> Batch:
        return _concept(self._recipe, self._seed, episode)(rng, count)
