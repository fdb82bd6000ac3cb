"""How many subsets the Radon machine makes of a data set, and which rows each one gets."""

import numpy as np
from numpy.typing import NDArray

from p2pdml.errors import InputError
from p2pdml.learners.base import Targets
from p2pdml.models.radon import radon_number

Rows = NDArray[np.intp]


def usual_subset_size(parameters: int) -> int:
    """With fewer rows, most sub-models are poor, and their Radon point is no better."""
    return max(100, 6 * parameters)


def greatest_height(parameters: int, examples: int) -> int:
    height = 0
    while radon_number(parameters) ** (height + 1) * usual_subset_size(parameters) <= examples:
        height += 1
    return height


def too_little_data(parameters: int, examples: int, height: int, subset_size: int) -> str:
    subsets = radon_number(parameters) ** height
    return (
        f"a Radon machine of height {height} on {parameters:,} parameters needs {subsets:,} "
        f"subsets of {subset_size:,} examples, {subsets * subset_size:,} in all, but there are "
        f"{examples:,}; {'lower the height, ' if height > 1 else ''}add data, or use fewer "
        "features, such as a random projection or a few random Fourier features"
    )


def count_subsets(parameters: int, examples: int, height: int | None) -> int:
    """r^h. A `height` that was asked for needs only as many rows a subset as parameters."""
    subset_size = usual_subset_size(parameters) if height is None else max(2, parameters)
    height = height or max(1, greatest_height(parameters, examples))
    subsets: int = radon_number(parameters) ** height
    if subsets * subset_size > examples:
        raise InputError(too_little_data(parameters, examples, height, subset_size))
    return subsets


def deal_rows(y: Targets, count: int, random: np.random.Generator, *, by_class: bool) -> list[Rows]:
    """Disjoint random subsets of nearly equal size, each class spread evenly over them."""
    order = random.permutation(len(y))
    if by_class:
        order = order[np.argsort(y[order], kind="stable")]
    return [random.permutation(order[first::count]) for first in range(count)]
