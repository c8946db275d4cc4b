"""What only a real GPU can show."""

import gc

import cupy
import numpy as np
import pytest
from test_on_cupy import on_cpu, whole_numbers

import dispatch
from contract import accepting


def test_every_family_is_present():
    x = cupy.ones((2, 8, 8, 8), np.float32)
    assert {"cudnn.auto", "cudnn.graph", "cuda.direct"} <= set(accepting(dispatch.conv2d, x, x))
    assert {"cublas.gemm", "cuda.gemm"} <= set(accepting(dispatch.matmul, x, x))


def test_calls_can_be_captured_so_none_waits_or_strays_from_its_stream():
    x, w, bias = whole_numbers(2, 16, 9, 9), whole_numbers(16, 16, 3, 3), whole_numbers(16)
    options, stream = {"padding": [0, 0, 1, 1], "activation": "relu"}, cupy.cuda.Stream(non_blocking=True)
    expected = on_cpu(dispatch.conv2d, x, w, bias, **options)
    with stream:
        arrays, out = [cupy.asarray(each) for each in (x, w, bias)], cupy.empty(expected.shape, np.float32)
        for name in ("cudnn.auto", "cudnn.graph", "cublas.im2col", "cublas.winograd_f4", "cuda.direct"):
            dispatch.conv2d(*arrays, **options, out=out, impl=name)
            stream.begin_capture()
            dispatch.conv2d(*arrays, **options, out=out, impl=name)
            graph = stream.end_capture()
            dispatch.configure()  # the graph outlives the plan that it was captured from
            gc.collect()
            out.fill(np.nan)
            graph.launch(stream)
            np.testing.assert_allclose(out.get(), expected, atol=1e-3 * ("winograd" in name), err_msg=name)


@pytest.mark.parametrize("name", ["cudnn.auto", "cudnn.graph", "cuda.direct"])
def test_an_array_past_2_to_the_31_elements(name):
    """It needs 5 GiB."""
    x = cupy.empty((33, 64, 1024, 1024), np.float16)
    x[...] = cupy.arange(33, dtype=np.float16)[:, None, None, None]
    result = dispatch.conv2d(x, cupy.ones((8, 64, 1, 1), np.float16), impl=name)
    expected = (64 * np.arange(33)).tolist()
    assert result.min((1, 2, 3)).tolist() == result.max((1, 2, 3)).tolist() == expected
