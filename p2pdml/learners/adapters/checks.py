"""The conformance suite: what `join` relies on, tried on one adapter."""

from collections.abc import Callable, Iterable

import numpy as np

from p2pdml.learners.adapters.adapt import adapt
from p2pdml.learners.adapters.parts import Label, pieces, plain
from p2pdml.learners.base import Adapter, HasFrozen, HasSpace
from p2pdml.models.layout import Layout, Tensor, Vector, vector_dtype, vector_size


def check_adapter(
    model_or_adapter: object,
    train: Callable[[], object] | None = None,
    *,
    classes: Iterable[Label] | None = None,
    features: Iterable[Label] | None = None,
) -> None:
    """Raise AssertionError, saying what is wrong, unless this model can be averaged safely.

    `train` takes one small training step. With it, the suite also checks that training goes on
    from what was written. The parameters are put back afterwards, but an optimiser's state is not,
    so use a spare model. `classes` and `features` are as in `join`.

    >>> model = {"w": np.zeros(3)}
    >>> check_adapter(model, lambda: model.update(w=model["w"] + 0.1))
    """
    names = plain(features, "features")
    adapter = adapt(model_or_adapter, classes=classes, features=names, columns=names)
    _require(not isinstance(adapter, HasSpace), "this suite checks only adapters of flat vectors")
    layout = adapter.layout
    _check_layout(layout)
    original = _read(adapter)
    _require(np.isfinite(original).all(), "read() gives values that are not finite")
    frozen = _read_frozen(adapter)
    _check_reading(adapter, original)
    try:
        _check_writing(adapter, original)
        if train is not None:
            _check_training(adapter, train)
        _require(adapter.layout == layout, "layout changed; it must stay as it was at join")
        _check_frozen(adapter, frozen)
    finally:
        adapter.write(original.copy())


def _require(condition: object, complaint: str) -> None:
    # Not `assert`, which `python -O` leaves out.
    if not condition:
        raise AssertionError(complaint)


def _require_same(layout: Layout, found: Vector, expected: Vector, complaint: str) -> None:
    for tensor, one, other in zip(
        layout, pieces(layout, found), pieces(layout, expected), strict=True
    ):
        _require(np.array_equal(one, other), f"{complaint} (tensor {tensor.name!r})")


def _check_layout(layout: Layout) -> None:
    _require(
        isinstance(layout, tuple) and all(isinstance(tensor, Tensor) for tensor in layout),
        f"layout must be a tuple of p2pdml.Tensor, not {layout!r}",
    )
    for tensor in layout:
        _require(
            type(tensor.shape) is tuple and all(type(n) is int and n >= 0 for n in tensor.shape),
            f"the shape of {tensor.name!r} must be a tuple of int, not {tensor.shape!r}",
        )
        _require(
            all(type(text) is str for text in (tensor.name, tensor.dtype, *tensor.labels)),
            f"the name, dtype and labels of {tensor.name!r} must be str",
        )
    _require(len({t.name for t in layout}) == len(layout), "two tensors in layout share a name")
    _require(any(t.trained and t.size for t in layout), "layout has no trained tensor")
    trained = [tensor.trained for tensor in layout]
    _require(trained == sorted(trained, reverse=True), "layout must list trained tensors first")


def _read(adapter: Adapter) -> Vector:
    """A checked copy, which stays as it is whatever the adapter does next."""
    vector, dtype = adapter.read(), np.dtype(vector_dtype(adapter.layout))
    shape = (vector_size(adapter.layout),)
    _require(isinstance(vector, np.ndarray), f"read() must give a numpy array, not {type(vector)}")
    _require(vector.shape == shape, f"read() gives shape {vector.shape}, but layout says {shape}")
    _require(vector.dtype == dtype, f"read() gives {vector.dtype}, but layout says {dtype}")
    return vector.copy()


def _check_reading(adapter: Adapter, original: Vector) -> None:
    first, second = adapter.read(), adapter.read()
    _require(
        not np.may_share_memory(first, second),
        "read() must give a new vector each time, not the model's memory or a reused buffer",
    )
    _require(first.flags.writeable, "read() must give a vector that its caller may change")
    _require_same(adapter.layout, second, original, "read() differs from one call to the next")


def _check_writing(adapter: Adapter, original: Vector) -> None:
    layout = adapter.layout
    # Sixty-fourths are exact even in bfloat16, and random ones expose a mixed-up order.
    pattern = (np.random.default_rng(0).integers(1, 128, original.size) / 64).astype(original.dtype)
    given = pattern.copy()
    adapter.write(given)
    _require_same(layout, given, pattern, "write() changed the vector that it was given")
    _require_same(layout, _read(adapter), pattern, "read() does not give back what write() wrote")
    given += 1
    _require_same(layout, _read(adapter), pattern, "write() must copy, but kept its argument")
    given = original.copy()
    given.flags.writeable = False
    try:
        adapter.write(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise AssertionError(f"write() must accept a read-only vector: {error}") from error
    _require_same(layout, _read(adapter), original, "write(read()) does not restore the model")


def _check_training(adapter: Adapter, train: Callable[[], object]) -> None:
    trained = sum(tensor.size for tensor in adapter.layout if tensor.trained)

    def step_from(vector: Vector) -> Vector:
        adapter.write(vector.copy())
        train()
        return _read(adapter)

    before = _read(adapter)
    after = step_from(before)
    step = float(np.sqrt(np.mean((after - before)[:trained].astype(float) ** 2)))
    _require(
        step != 0,
        "train() changed no trained tensor: read() misses the live parameters, "
        "or write() replaced those that the optimiser holds",
    )
    # Start on either side of a point, much further off than one step; the gap must survive.
    offset = np.zeros_like(before)
    offset[:trained] = np.random.default_rng(0).choice([-16 * step, 16 * step], trained)
    gap = step_from(before + offset) - step_from(before - offset)
    kept = np.dot(gap.astype(float), offset) / (2 * trained * (16 * step) ** 2)
    _require(
        not abs(kept) < 0.05,
        "train() does not go on from what write() wrote, so it would discard every average",
    )


def _read_frozen(adapter: Adapter) -> dict[str, bytes]:
    if not isinstance(adapter, HasFrozen):
        return {}
    return {tensor.name: adapter.read_frozen(tensor.name) for tensor in adapter.frozen_layout()}


def _check_frozen(adapter: Adapter, frozen: dict[str, bytes]) -> None:
    if not isinstance(adapter, HasFrozen):
        return
    for name, content in frozen.items():
        _require(isinstance(content, bytes), f"read_frozen({name!r}) must give bytes")
        _require(all(t.name != name for t in adapter.layout), f"{name!r} is frozen, yet in layout")
        _require(adapter.read_frozen(name) == content, f"frozen tensor {name!r} changed")
        # Zeros are valid in every type; a tensor of zeros is tried with ones.
        other = bytes([not any(content)]) * len(content)
        adapter.write_frozen(name, other)
        found = adapter.read_frozen(name)
        adapter.write_frozen(name, content)
        _require(found == other, f"read_frozen({name!r}) does not give what write_frozen() wrote")
