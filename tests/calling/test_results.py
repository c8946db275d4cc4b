"""The result's type and memory order, and the rules of `out`."""

import pickle

import numpy as np
import pytest

import dispatch
from contract import accepting

RNG = np.random.default_rng(0)


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return RNG.integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize(
    ("x", "w", "result"),
    [("f2", "f2", "f2"), ("f4", "f8", "f8"), ("i1", "f2", "f2"), ("u1", "i1", "i4"), ("i2", "i1", "i8")],
)
def test_the_default_type_ignores_bias_and_residual(x, w, result):
    addend = "i8" if result.startswith("i") else "f8"
    y = dispatch.dense(
        whole(2, 3, dtype=x), whole(4, 3, dtype=w), whole(4, dtype=addend), residual=whole(2, 4, dtype=addend)
    )
    assert y.dtype == result


def test_float16_is_summed_in_float32():
    x = np.ones(4096, np.float16)  # a float16 sum would stop at 2048
    assert dispatch.dense(x, x[None]) == 4096


@pytest.mark.parametrize(
    "operator", [lambda x: dispatch.conv2d(x, whole(5, x.shape[1], 2, 2)), lambda x: dispatch.max_pool2d(x, 2)]
)
def test_the_result_follows_the_memory_order_of_x(operator):
    channels_last = whole(2, 6, 6, 3).transpose(0, 3, 1, 2)
    assert operator(channels_last).transpose(0, 2, 3, 1).flags.c_contiguous
    assert operator(channels_last[:, :, ::2]).flags.c_contiguous
    assert operator(whole(2, 6, 6, 1).transpose(0, 3, 1, 2)).flags.c_contiguous


def test_lists_and_buffers_count_as_arrays():
    assert dispatch.conv1d([[1, 2, 3]], [[[1, 1]]], [10], stride=np.int8(1), padding=[0]).tolist() == [[13, 15]]
    assert dispatch.dense(bytearray([1, 2]), memoryview(np.uint8([[3, 4]]))).tolist() == [11]


@pytest.mark.parametrize(
    "make_out",
    [
        lambda x, residual: x,
        lambda x, residual: residual,
        lambda x, residual: x[::-1, :, ::-1],
        lambda x, residual: np.empty((2, 8, 20, 10), np.float32)[:, :, ::2],
        lambda x, residual: np.empty(x.shape, np.float32, order="F"),
        lambda x, residual: np.empty(x.shape, ">f4"),
        lambda x, residual: np.empty(x.nbytes + 1, np.uint8)[1:].view(np.float32).reshape(x.shape),
    ],
    ids=["x", "residual", "overlapping", "strided", "transposed", "swapped", "misaligned"],
)
def test_out_may_lie_anywhere(make_out):
    x, w, residual = whole(2, 8, 10, 10), whole(8, 8, 3, 3), whole(2, 8, 10, 10)
    expected = dispatch.conv2d(x, w, padding=1, impl="reference") + residual
    for name in accepting(dispatch.conv2d, x, w, padding=1, residual=residual):
        own_x, own_residual = x.copy(), residual.copy()
        out = make_out(own_x, own_residual)
        assert dispatch.conv2d(own_x, w, padding=1, residual=own_residual, out=out, impl=name) is out
        np.testing.assert_allclose(out, expected, atol=1e-3, err_msg=name)


def test_out_may_hold_the_weights_and_the_bias():
    x, out = whole(6, 6), whole(6, 6)
    expected = x @ out.T + out[0]
    np.testing.assert_array_equal(dispatch.dense(x, out, out[0], out=out), expected)


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros((2, 2), np.float32), ValueError, r"out has shape \(2, 2\).*\(2, 4\)"),
        (np.zeros((2, 4)), TypeError, "out has type float64.*float32"),
        (np.broadcast_to(np.float32(0), (2, 4)), ValueError, "read-only"),
        ([[0] * 4] * 2, TypeError, "out must be.*not list"),
    ],
)
def test_a_wrong_out_is_refused_even_after_a_right_one(out, error, message):
    x, w = whole(2, 3), whole(4, 3)
    dispatch.dense(x, w, out=np.empty((2, 4), np.float32))
    with pytest.raises(error, match=message):
        dispatch.dense(x, w, out=out)
    assert not np.any(out)


def test_quant_survives_pickling():
    quant = pickle.loads(pickle.dumps(dispatch.Quant(x_zero_point=1, scale=[0.5, 2], out_zero_point=3)))
    assert dispatch.dense(np.uint8([5]), np.int8([[1], [2]]), quant=quant, dtype=np.int8).tolist() == [5, 19]
