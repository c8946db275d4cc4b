"""Wrong arguments raise an error that names them, before anything is written, whatever was called before."""

import re

import ml_dtypes
import numpy as np
import pytest
import scipy.ndimage

import dispatch
from dispatch import Quant


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


CONV = dispatch.conv2d, {"x": ones(1, 4, 6, 6), "w": ones(2, 4, 3, 3)}
INT8 = dispatch.conv2d, {"x": ones(1, 4, 6, 6, dtype=np.uint8), "w": ones(2, 4, 3, 3, dtype=np.int8)}
SCALED = dispatch.conv2d, INT8[1] | {"quant": Quant(scale=1), "dtype": np.int8}
DENSE = dispatch.dense, {"x": ones(3, 4), "w": ones(5, 4)}
BATCH = dispatch.batch_matmul, {"a": ones(2, 4, 4), "b": ones(2, 4, 4), "transpose_a": True}
MAX_POOL = dispatch.max_pool2d, {"x": ones(1, 2, 6, 6), "kernel_size": 2, "ceil_mode": True}
ADAPTIVE = dispatch.adaptive_avg_pool2d, {"x": ones(1, 2, 6, 6), "output_size": 1}
SOFTMAX = dispatch.softmax, {"x": ones(2, 3), "axis": 1}

# A right call, what is changed in it, and the error.
MISTAKES = [
    (CONV, {"x": ones(6, 6)}, ValueError, r"x must have 4 axes.*\(6, 6\)"),
    (CONV, {"x": ones(1, 3, 6, 6)}, ValueError, "x has 3 channels, but w takes 4"),
    (CONV, {"x": np.full((1, 4, 6, 6), "a")}, TypeError, "x must hold numbers"),
    (CONV, {"x": None}, TypeError, "x must hold numbers"),
    (CONV, {"x": [[1], [2, 3]]}, ValueError, "x is not an array"),
    (CONV, {"x": np.ma.ones((1, 4, 6, 6))}, TypeError, "masked.*filled"),
    (CONV, {"x": dispatch.prepack(ones(1, 4, 6, 6))}, TypeError, "x cannot be prepacked"),
    (CONV, {"w": None}, (TypeError, ValueError), "w must"),
    (CONV, {"w": ones(2, 4, 3)}, ValueError, r"w must have 4 axes.*\(2, 4, 3\)"),
    (CONV, {"w": ones(2, 4, 0, 3)}, ValueError, "at least one tap"),
    (CONV, {"w": ones(3, 2, 3, 3), "groups": 2}, ValueError, "3 output channels.*groups=2"),
    (CONV, {"bias": ones(3)}, ValueError, r"bias has shape \(3,\).*2 output channels"),
    (CONV, {"bias": ones(2, dtype=complex)}, TypeError, "bias of type complex128"),
    (CONV, {"residual": ones(2, 4, 4)}, ValueError, r"residual has shape \(2, 4, 4\).*\(1, 2, 4, 4\)"),
    (CONV, {"stride": 0}, ValueError, "stride must be at least 1, not 0"),
    (CONV, {"stride": 1.0}, TypeError, "stride must be an integer, not 1.0"),
    (CONV, {"stride": True}, TypeError, "stride must be an integer, not True"),
    (CONV, {"stride": (1, 1, 1)}, ValueError, "stride must be an integer or 2 of them"),
    (CONV, {"stride": []}, ValueError, "stride must be an integer or 2 of them"),
    (CONV, {"padding": [(1, 1)]}, ValueError, "padding must be an integer, 2 or 4 of them"),
    (ADAPTIVE, {"output_size": (1,)}, ValueError, "output_size must be an integer or 2 of them"),
    (CONV, {"stride": 2**63}, ValueError, "stride must be at most"),
    (CONV, {"stride": {1: 1}}, TypeError, "stride"),
    ((CONV[0], CONV[1] | {"dilation": (1, 1)}), {"dilation": (1, 1.0)}, TypeError, "dilation must be an integer"),
    ((CONV[0], CONV[1] | {"dilation": np.array([1, 1])}), {"dilation": np.ones(2)}, TypeError, "dilation"),
    ((CONV[0], CONV[1] | {"padding": [(0, 0), (0, 0)]}), {"padding": [(0, 0), (0, False)]}, TypeError, "padding"),
    (CONV, {"padding": 0.0}, TypeError, "padding must be an integer, not 0.0"),
    (CONV, {"padding": -1}, ValueError, "padding must be at least 0, not -1"),
    (CONV, {"padding": "full"}, ValueError, "padding.*'full'"),
    (CONV, {"padding": (1, 2, 3)}, ValueError, r"padding.*\(1, 2, 3\)"),
    (CONV, {"padding": [1, (2, 3)]}, ValueError, "padding"),
    (CONV, {"groups": True}, TypeError, "groups must be an integer"),
    (CONV, {"groups": 0}, ValueError, "groups must be at least 1"),
    (CONV, {"layout": "NCW"}, ValueError, "layout must be 'NCHW' or 'NHWC', not 'NCW'"),
    (CONV, {"layout": "NHWC"}, ValueError, "needs a kernel_layout"),
    (CONV, {"kernel_layout": "OOHW"}, ValueError, "kernel_layout.*'OOHW'"),
    (CONV, {"activation": "tanh"}, ValueError, "activation.*'tanh'"),
    (CONV, {"activation": np.tanh}, TypeError, "activation"),
    (CONV, {"activation": (6, 0)}, ValueError, "low <= high"),
    (CONV, {"activation": (np.nan, 1)}, ValueError, "low <= high"),
    (CONV, {"activation": (False, True)}, ValueError, "activation"),
    (CONV, {"activation": "relu", "dtype": complex}, TypeError, "activation"),
    (CONV, {"dtype": np.int32}, TypeError, "dtype int32 cannot hold"),
    (CONV, {"dtype": "fp32"}, TypeError, "dtype.*'fp32'"),
    (CONV, {"dtype": "f4,("}, TypeError, "dtype must"),
    (CONV, {"dtype": object}, TypeError, "dtype must be a numeric type"),
    (CONV, {"quant": Quant()}, ValueError, "quant needs integer operands"),
    (CONV, {"impl": "fastest"}, dispatch.UnsupportedError, "'fastest'.*reference.numpy"),
    (CONV, {"impl": 1}, TypeError, "impl"),
    (INT8, {"bias": ones(2)}, TypeError, "bias of type float32.*int32"),
    (INT8, {"residual": ones(1, 2, 4, 4)}, TypeError, "residual of type float32"),
    (INT8, {"activation": "gelu"}, ValueError, "needs float operands"),
    (INT8, {"activation": (0, 0.5)}, ValueError, "whole bounds"),
    (INT8, {"quant": {"scale": 1}}, TypeError, "quant must be a dispatch.Quant"),
    (SCALED, {"quant": Quant()}, ValueError, "no scale.*int8"),
    (SCALED, {"dtype": np.int32}, ValueError, "dtype cannot be int32"),
    (SCALED, {"quant": Quant(scale=1, x_zero_point=-1)}, ValueError, "x_zero_point is -1, outside uint8"),
    (SCALED, {"quant": Quant(scale=1, x_zero_point=256)}, ValueError, "x_zero_point is 256"),
    (SCALED, {"quant": Quant(scale=1, w_zero_point=[0, 128])}, ValueError, "w_zero_point is 128, outside int8"),
    (SCALED, {"quant": Quant(scale=1, out_zero_point=128)}, ValueError, "out_zero_point is 128"),
    (SCALED, {"quant": Quant(scale=[1, 2, 3])}, ValueError, "scale has 3 values.*2 output channels"),
    (DENSE, {"w": ones(4, 5)}, ValueError, r"4 and 5.*\(3, 4\).*\(4, 5\)"),
    (DENSE, {"w": ones(4)}, ValueError, r"w of shape \(N, K\)"),
    (BATCH, {"a": ones(4, 4)}, ValueError, "a must have 3 axes"),
    (BATCH, {"a": np.full((2, 4, 4), "a")}, TypeError, "^a must hold numbers"),
    (BATCH, {"a": [[1], [2, 3]]}, ValueError, "^a is not an array"),
    (BATCH, {"b": np.ma.ones((2, 4, 4))}, TypeError, r"^b is a masked.* b\.filled"),
    (BATCH, {"b": ones(3, 4, 4)}, ValueError, r"cannot broadcast.*\(2,\) and \(3,\)"),
    (BATCH, {"transpose_a": 1.0}, TypeError, "transpose_a must be True or False"),
    (MAX_POOL, {"kernel_size": 2.0}, TypeError, "kernel_size"),
    (MAX_POOL, {"kernel_size": 20, "stride": 1}, ValueError, r"\(20, 20\).*\(6, 6\)"),
    (MAX_POOL, {"ceil_mode": "yes"}, TypeError, "ceil_mode"),
    (MAX_POOL, {"x": ones(1, 2, 6, 6, dtype=complex)}, TypeError, "real numbers"),
    (ADAPTIVE, {"output_size": True}, TypeError, "output_size"),
    (ADAPTIVE, {"x": ones(1, 2, 0, 6)}, ValueError, "needs values to pool"),
    (SOFTMAX, {"axis": 2}, ValueError, "axis 2"),
    (SOFTMAX, {"axis": True}, TypeError, "axis must be an integer"),
    (SOFTMAX, {"x": ones(2, 3, dtype=int)}, TypeError, "floats, not int64"),
]


@pytest.mark.parametrize(("right", "change", "error", "message"), MISTAKES, ids=[row[3] for row in MISTAKES])
def test_a_mistake_is_named_and_nothing_is_written(right, change, error, message):
    function, arguments = right
    out = np.full_like(function(**arguments), 7)  # also caches a plan whose key may equal the wrong call's
    with pytest.raises(error, match=message):
        function(**arguments | change, out=out)
    assert (out == 7).all()


@pytest.mark.parametrize(
    "fields",
    [
        {"scale": np.inf},
        {"scale": [1, np.nan]},
        {"scale": 1e39},
        {"scale": [[1]]},
        {"scale": "1"},
        {"scale": [1, [2]]},
        {"x_zero_point": 1.5},
        {"x_zero_point": [1, 2]},
        {"w_zero_point": 2**31},
        {"out_zero_point": 1},
        {"residual_scale": 2},
    ],
    ids=str,
)
def test_quant_names_a_wrong_field(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        Quant(**fields)


def test_quant_is_immutable_and_copies_its_arrays():
    scale = np.float32([1, 2])
    quant = Quant(scale=scale)
    scale[0] = 5
    assert quant._scale.tolist() == [1, 2]
    with pytest.raises(AttributeError):
        quant._scale = scale
    with pytest.raises(ValueError, match="read-only"):
        quant._scale[0] = 5


def test_a_result_too_large_to_allocate_is_a_memory_error():
    with pytest.raises(MemoryError):
        dispatch.conv2d(ones(1, 1, 1, 1), ones(1, 1, 1, 1), padding=2**28)
    with pytest.raises(ValueError, match="too large"):
        dispatch.conv3d(ones(1, 1, 1, 1, 1), ones(1, 1, 1, 1, 1), padding=2**30)


def test_matmul_calls_its_operands_a_and_b():
    with pytest.raises(TypeError, match=r"^a cannot be prepacked"):
        dispatch.matmul(dispatch.prepack(ones(2, 2)), ones(2, 2))


def outcome(function, *args):
    try:
        result = function(*args)
    except Exception as error:
        return type(error)
    return result.dtype, result.tolist()


FOREIGN_TYPES = [name for name in ml_dtypes.__all__ if re.match(r"(float|u?int|b?complex)\d", name)]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FOREIGN_TYPES)
def test_ml_dtypes_other_than_bfloat16_are_refused_or_left_to_the_original(name):
    """Some have the kind of NumPy's floats or complex numbers, and some the character of its float16 or uint64."""
    odd, plain = ones(1, 4, 4).astype(name), ones(1, 4, 4)
    for refused in (
        lambda: dispatch.conv1d(odd, plain),
        lambda: dispatch.conv1d(plain, plain, odd[0, 0, :1]),
        lambda: dispatch.conv1d(plain, plain, dtype=odd.dtype),
        lambda: dispatch.batch_matmul(plain, odd),
        lambda: dispatch.max_pool1d(odd, 2),
        lambda: dispatch.softmax(odd),
        lambda: dispatch.prepack(odd),
    ):
        with pytest.raises(TypeError, match=f"bfloat16, not {name}"):
            refused()
    with dispatch.profile() as profile:
        for ours, original, operands in (
            (dispatch.matmul, np.matmul, (odd, odd)),
            (dispatch.convolve, np.convolve, (odd[0, 0], plain[0, 0])),
            (dispatch.ndimage.correlate, scipy.ndimage.correlate, (plain, odd)),
        ):
            assert outcome(ours, *operands) == outcome(original, *operands)
    assert profile.calls == []
