"""Corners of `numpy.matmul` that NumPy's own tests leave out."""

import numpy as np
import pytest

import dispatch


def test_more_than_32_axes():
    a, b = np.ones((2,) + (1,) * 40 + (3, 3)), np.ones((4, 3, 3))
    np.testing.assert_array_equal(dispatch.matmul(a, b), a @ b, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "g", "O"])
def test_no_floating_point_warnings(dtype):
    huge = np.full((2, 2), np.finfo("f8" if dtype == "O" else dtype).max).astype(dtype)
    with np.errstate(all="raise"):
        assert (dispatch.matmul(huge, huge) == np.inf).all()
        assert (dispatch.matmul(huge, huge, casting="safe") == np.inf).all()


def test_equal_types_keep_their_own_scalars():
    for dtype in (np.long, np.longlong, np.long):
        assert type(dispatch.matmul(np.ones(3, dtype), np.ones(3, dtype))) is dtype
