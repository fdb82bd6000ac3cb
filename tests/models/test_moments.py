import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from p2pdml.models.layout import Tensor
from p2pdml.models.moments import MomentSpace

SPACE = MomentSpace((Tensor("w", (20,)), Tensor("buffer", (5,), trained=False)), 1024)


@given(arrays(np.float32, 20, elements=st.just(0) | st.floats(2.0**-100, 2.0**100, width=32)))
def test_each_moment_keeps_its_relative_precision(moment):
    np.testing.assert_allclose(SPACE.decode(SPACE.encode(moment, 0), 0), moment, rtol=1 / 16)


@given(st.binary(max_size=60))
def test_any_other_payload_is_refused(payload):
    with pytest.raises(ValueError, match="second moment"):
        SPACE.decode(payload, 0)
