"""Options of any numeric type, and refusals that name their true cause."""

import numpy as np
import pytest

import dispatch


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [np.float16, np.float32, np.longdouble])
def test_a_real_option_may_have_any_float_type(kind):
    x = np.array([[1.0, 3.0]])
    np.testing.assert_allclose(dispatch.layer_norm(x, eps=kind(3)), [[-0.5, 0.5]])
    with pytest.raises(ValueError, match="eps must be finite"):
        dispatch.layer_norm(x, eps=kind("inf"))


def test_winograd_names_a_stride_with_a_dilation():
    x, w = np.ones((1, 2, 20), np.float32), np.ones((2, 2, 3), np.float32)
    with pytest.raises(dispatch.UnsupportedError, match="a stride or a dilation, not both"):
        dispatch.conv1d(x, w, stride=2, dilation=2, impl="native.winograd_f2")


def test_few_rows_says_that_quantized_columns_do_not_count():
    x, w = np.ones((100, 64), np.uint8), np.ones((4, 64), np.int8)
    with pytest.raises(dispatch.UnsupportedError, match=r"zero points or scales it serves up to 32 rows\."):
        dispatch.dense(x, w, quant=dispatch.Quant(), impl="native.few_rows")


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_bound_beyond_every_float_clamps_nothing(dtype):
    x, w = np.array([[-3], [5]], dtype), np.ones((1, 1), dtype)
    assert dispatch.dense(x, w, activation=(-(10**400), 4)).tolist() == [[-3], [4]]
    assert dispatch.dense(x, w, activation=(0, 10**400)).tolist() == [[0], [5]]
