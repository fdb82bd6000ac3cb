import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from p2pdml.models.encoding import decode, encode
from p2pdml.models.layout import Tensor
from p2pdml.models.vectors import VectorSpace


@st.composite
def drifts(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    size, density = draw(st.sampled_from([1, 2, 9, 50, 513, 5000])), draw(st.floats(0, 1))
    heavy_tailed = rng.standard_t(draw(st.sampled_from([1, 3, 100])), size)
    vector = heavy_tailed * 10.0 ** draw(st.integers(-25, 8)) * (rng.random(size) < density)
    return (vector + 0.0).astype(draw(st.sampled_from(["f4", "f8"])))


@given(drifts())
def test_the_exact_encoding_keeps_every_bit_and_never_grows(vector):
    payload = encode(vector)
    assert decode(payload, len(vector), vector.dtype).tobytes() == vector.tobytes()
    assert len(payload) <= min(vector.nbytes, np.count_nonzero(vector) * 12 + len(vector) // 8 + 30)


@settings(max_examples=300)
@given(drifts(), st.sampled_from([1e-12, 1e-5, 0.01, 0.5]))
def test_rounding_stays_within_its_error(vector, error):
    decoded = decode(encode(vector, error), len(vector), vector.dtype).astype(float)
    allowed = (1.01 * error + 1e-13) * np.sum(vector.astype(float) ** 2)
    assert np.sum((decoded - vector) ** 2) <= allowed


def test_a_one_percent_error_takes_under_4_bits_a_number():
    vector = np.random.default_rng(0).normal(size=100_000).astype("f4")
    assert len(encode(vector, 0.01)) < vector.nbytes / 8


@settings(max_examples=400)
@given(
    drifts(),
    st.sampled_from([0, 0.01]),
    st.integers(0, 60),
    st.binary(max_size=4),
    st.integers(0, 4),
)
def test_a_damaged_payload_is_refused_or_is_a_finite_vector(vector, error, place, junk, cut):
    payload = encode(vector, error)
    with contextlib.suppress(ValueError):
        decoded = decode(payload[:place] + junk + payload[place + cut :], len(vector), vector.dtype)
        assert decoded.shape == vector.shape and np.isfinite(decoded).all()


def test_non_finite_numbers_are_refused():
    with pytest.raises(ValueError, match="not finite"):
        decode(np.float32([1, np.inf]).tobytes(), 2, np.dtype("f4"))


def test_drift_ignores_buffers_unless_they_are_not_finite_and_they_are_never_rounded():
    space = VectorSpace((Tensor("w", (3,)), Tensor("variance", (2,), trained=False)), piece_bytes=8)
    assert space.distance(np.float32([1, 1, 1, 9, 9]), np.zeros(5, "f4")) == 3
    assert np.isnan(space.distance(np.float32([1, 1, 1, 9, np.inf]), np.zeros(5, "f4")))
    assert (space.lossy_piece_count, space.piece_count) == (2, 3)
