"""The contract and the edge cases on CuPy arrays, for every candidate. This runs on the stand-in and on hardware."""

import os
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np
import pytest

import dispatch
from contract import GENERATORS, accepting, assert_everywhere, check
from ops import on_any_device

EXAMPLES = int(os.environ.get("DISPATCH_TEST_EXAMPLES", 30))
SEED = int(os.environ.get("DISPATCH_TEST_SEED", 0))

globals().update(on_any_device.TESTS)


@pytest.mark.parametrize("example", range(EXAMPLES))
@pytest.mark.parametrize("kind", GENERATORS)
def test_the_contract(kind, example):
    # Such a stream does not wait for the default one, so work queued on the wrong stream races.
    with cupy.cuda.Stream(non_blocking=True) if example % 2 else cupy.cuda.Stream.null:
        check(GENERATORS[kind](random.Random(f"{SEED} {example}")), cupy)


def whole_numbers(*shape, dtype=np.float32):
    """Small enough for every sum to be exact, in any order and in TF32."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def on_cpu(function, *args, **kwargs):
    return function(*args, **kwargs, impl="reference")


@pytest.mark.parametrize(
    ("function", "x", "w", "dtype", "options", "expected"),
    [
        (dispatch.conv2d, (2, 16, 9, 9), (8, 16, 3, 3), "f4", {}, "cudnn.auto"),
        (dispatch.conv3d, (1, 8, 5, 5, 5), (8, 8, 3, 3, 3), "f2", {"padding": 1}, "cudnn.auto"),
        (dispatch.conv1d, (2, 8, 20), (8, 8, 4), "f8", {"padding": "same"}, "cudnn.auto"),
        (dispatch.conv2d, (2, 16, 9, 9), (8, 16, 3, 3), "i1", {}, "cuda.direct"),
        (dispatch.conv2d, (2, 8, 9, 9), (8, 1, 3, 3), "f4", {"groups": 8, "activation": "relu"}, "cuda.depthwise"),
        (dispatch.matmul, (3, 16, 32), (32, 8), "f2", {}, "cublas.gemm"),
        (dispatch.batch_matmul, (3, 16, 32), (1, 32, 8), "i1", {}, "cublas.gemm"),
        (dispatch.batch_matmul, (3, 16, 31), (1, 31, 8), "i1", {}, "cuda.gemm"),
    ],
)
def test_the_untuned_choice(function, x, w, dtype, options, expected):
    x, w = whole_numbers(*x, dtype=dtype), whole_numbers(*w, dtype=dtype)
    assert dispatch.explain(function, cupy.asarray(x), cupy.asarray(w), **options).chosen == expected
    assert_everywhere(cupy, on_cpu(function, x, w, **options), function, x, w, winograd_error=1e-5, **options)


def test_tuning_times_cublas_on_quantized_int8(tmp_path, monkeypatch):
    monkeypatch.setenv("DISPATCH_CACHE_DIR", str(tmp_path))
    x = cupy.asarray(whole_numbers(8, 16, dtype="i1"))
    tuned = dispatch.tune(dispatch.dense, x, x, quant=dispatch.Quant(scale=0.5), dtype=np.int8)
    assert {each.name: each.refusal for each in tuned.candidates}["cublas.gemm"] is None


@pytest.mark.parametrize("algorithm", ["fft", "fft_tiling", "winograd", "winograd_nonfused"])
def test_transforms_need_fast_or_their_full_name(algorithm):
    x, w, name = whole_numbers(2, 16, 12, 12), whole_numbers(16, 16, 3, 3), f"cudnn.{algorithm}"
    arrays, expected = (cupy.asarray(x), cupy.asarray(w)), on_cpu(dispatch.conv2d, x, w, padding=1)
    refusals = {each.name: each.refusal for each in dispatch.explain(dispatch.conv2d, *arrays, padding=1).candidates}
    assert 'precision="fast"' in refusals[name]
    with dispatch.config(precision="fast"):
        refusals = {c.name: c.refusal for c in dispatch.explain(dispatch.conv2d, *arrays, padding=1).candidates}
    if refusals[name] is None:
        np.testing.assert_allclose(dispatch.conv2d(*arrays, padding=1, impl=name).get(), expected, atol=0.5)
    else:
        assert refusals[name].startswith("cuDNN answers CUDNN_STATUS_NOT_SUPPORTED")


@pytest.mark.parametrize(("name", "varying"), [("conv2d_input", {"algo_0"}), ("conv2d_weight", {"algo_0", "algo_3"})])
def test_gradients_use_cudnn_and_by_default_only_its_deterministic_algorithms(name, varying):
    x, w, dy = whole_numbers(2, 16, 12, 12), whole_numbers(8, 16, 3, 3), whole_numbers(2, 8, 12, 12)
    function, args = getattr(dispatch.grad, name), (x.shape, w, dy) if "input" in name else (x, w.shape, dy)
    expected, moved = on_cpu(function, *args, padding=1), [a if isinstance(a, tuple) else cupy.asarray(a) for a in args]
    explanation = dispatch.explain(function, *moved, padding=1)
    assert explanation.chosen == "cudnn.auto"
    refused = {each.name for each in explanation.candidates if "vary from run to run" in (each.refusal or "")}
    assert refused == {f"cudnn.{algorithm}" for algorithm in varying}
    assert {"cudnn.algo_1", "cudnn.graph", "cuda.direct"} <= set(accepting(function, *moved, padding=1))
    assert_everywhere(cupy, expected, function, *args, padding=1)
    for forced in refused:
        assert np.array_equal(function(*moved, padding=1, impl=forced).get(), expected)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("bias_type", [np.float16, np.float32])
def test_a_float16_sum_is_not_rounded_ahead_of_its_bias(layout, bias_type):
    """The sums are 2049, which float16 lacks, and 70,000, which is past its range."""
    x, w = np.zeros((1, 4, 4, 8), np.float16), np.zeros((8, 1, 1, 8), np.float16)
    x[..., :2], w[0, ..., :2], w[1, ..., :2] = 1, (2048, 1), (60000, 10000)
    bias, expected = np.array([-2048, -60000, *[0] * 6], bias_type), np.zeros((1, 4, 4, 8))
    expected[..., :2] = 1, 10000
    if layout == "NCHW":
        x, expected = (np.ascontiguousarray(np.moveaxis(each, -1, 1)) for each in (x, expected))
    assert_everywhere(cupy, expected, dispatch.conv2d, x, w, bias, layout=layout, kernel_layout="OHWI")


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("inputs", [1, 2, 4, 8, 16])
def test_one_nan_stays_in_its_group_and_window(layout, inputs):
    """Few of cuDNN's engines promise this. One that filled its tiles with several groups would break it."""
    x, w = whole_numbers(2, 12, 12, 64, dtype="f2"), whole_numbers(64, 3, 3, inputs, dtype="f2")
    x[1, 5, 6, 17] = np.nan
    if layout == "NCHW":
        x = np.ascontiguousarray(np.moveaxis(x, -1, 1))
    options = {"padding": 1, "groups": 64 // inputs, "layout": layout, "kernel_layout": "OHWI"}
    expected = on_cpu(dispatch.conv2d, x, w, **options)
    assert np.isnan(expected).sum() == 9 * inputs
    assert_everywhere(cupy, expected, dispatch.conv2d, x, w, **options)


def test_int8_sums_past_a_floats_24_bits_are_exact():
    x, w = np.full((1, 4, 4, 256), 127, np.int8), np.full((8, 3, 3, 256), -127, np.int8)
    x[..., 0] = 126
    options = {"padding": 1, "layout": "NHWC", "kernel_layout": "OHWI"}
    expected = on_cpu(dispatch.conv2d, x, w, **options)
    assert (expected.astype(np.float32).astype(np.int32) != expected).any()
    assert "cudnn.graph" in accepting(dispatch.conv2d, cupy.asarray(x), cupy.asarray(w), **options)
    assert_everywhere(cupy, expected, dispatch.conv2d, x, w, **options)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_arrays_that_start_off_a_16_byte_boundary(dtype):
    def shifted(values):
        array = cupy.empty(values.size + 1, dtype)[1:].reshape(values.shape)
        array[...] = cupy.asarray(values)
        return array

    x, w, bias, residual = (
        whole_numbers(*shape, dtype=dtype) for shape in [(2, 8, 6, 6), (8, 8, 3, 3), (8,), (2, 8, 4, 4)]
    )
    expected, arrays = on_cpu(dispatch.conv2d, x, w, bias, residual=residual), [*map(shifted, (x, w, bias))]
    for name in accepting(dispatch.conv2d, *arrays, residual=shifted(residual)):
        out = dispatch.conv2d(*arrays, residual=shifted(residual), out=shifted(0 * residual), impl=name)
        np.testing.assert_allclose(out.get(), expected, atol=1e-3 * ("winograd" in name), err_msg=name)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((2, 1, 3, 4, 8), (5, 1, 8, 4)),
        ((2, 3, 1, 8), (8, 4)),
        ((4, 8), (2, 3, 8, 1)),
        ((8,), (8,)),
        ((2, 1, 2, 1, 2, 8), (2, 1, 2, 8, 4)),
    ],
)
def test_batches_broadcast(a, b):
    a, b = whole_numbers(*a), whole_numbers(*b)
    assert_everywhere(cupy, a @ b, dispatch.matmul, a, b)


def test_overlapping_matrices_are_not_mistaken_for_one_tall_matrix():
    line, w = whole_numbers(40), whole_numbers(8, 4)
    shape, strides = (6, 1, 8), (8, 4, 4)
    x = cupy.lib.stride_tricks.as_strided(cupy.asarray(line), shape, strides)
    assert_everywhere(cupy, np.lib.stride_tricks.as_strided(line, shape, strides) @ w, dispatch.matmul, x, w)


def test_host_and_device_arrays_do_not_mix():
    host = whole_numbers(4, 4)
    on_device = cupy.asarray(host)
    for call in (
        lambda: dispatch.matmul(host, on_device),
        lambda: dispatch.matmul(on_device, dispatch.prepack(host)),
        lambda: dispatch.matmul(on_device, on_device, out=host),
        lambda: dispatch.dense(on_device, on_device, host[0]),
        lambda: dispatch.softmax(host, out=on_device),
    ):
        with pytest.raises(TypeError, match=r"on (cpu.*cuda:0|cuda:0.*cpu)"):
            call()


@pytest.mark.parametrize("function", [dispatch.matmul, dispatch.batch_matmul])
def test_a_product_names_its_own_operands_when_they_mix(function):
    a = np.ones((1, 2, 2), np.float32)
    for b in (cupy.asarray(a), dispatch.prepack(cupy.asarray(a))):
        with pytest.raises(TypeError, match="a is on cpu but b is on cuda"):
            function(a, b)


def test_prepacked_weights_pickle_and_serve_many_threads_and_streams():
    x, w = whole_numbers(2, 9, 9, 8), whole_numbers(3, 3, 8, 8)
    options = {"layout": "NHWC", "kernel_layout": "HWIO", "padding": "same", "activation": "relu"}
    expected, packed = (
        on_cpu(dispatch.conv2d, x, w, **options),
        pickle.loads(pickle.dumps(dispatch.prepack(cupy.asarray(w)))),
    )
    names = accepting(dispatch.conv2d, cupy.asarray(x), packed, **options)
    cupy.cuda.Device().synchronize()

    def run(name):
        with cupy.cuda.Stream(non_blocking=True):
            return dispatch.conv2d(cupy.asarray(x), packed, impl=name, **options).get()

    with ThreadPoolExecutor(4) as pool:
        assert all(np.allclose(result, expected, rtol=0, atol=1e-3) for result in pool.map(run, names * 4))


@pytest.mark.parametrize("name", ["cudnn.auto", "cudnn.graph", "cublas.im2col"])
def test_a_new_thread_whose_first_call_is_ours(name):
    """It inherits a handle and a plan, and allocates nothing, so nothing else gives it a CUDA context."""
    x, w = whole_numbers(2, 16, 8, 8), whole_numbers(16, 16, 1, 1)
    arrays, out = (cupy.asarray(x), cupy.asarray(w)), cupy.empty(x.shape, x.dtype)
    for _ in range(2):
        out.fill(np.nan)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(dispatch.conv2d, *arrays, out=out, impl=name).result()
        assert np.array_equal(out.get(), on_cpu(dispatch.conv2d, x, w))


def test_subnormal_numbers_survive_our_kernels():
    tiny = np.full((2, 2), 2.0**-140, np.float32)
    result = dispatch.matmul(cupy.asarray(tiny), cupy.asarray(np.eye(2, dtype=np.float32)), impl="cuda")
    assert np.array_equal(result.get(), tiny)


def test_out_may_overlap_an_input_that_reached_cupy_separately():
    """As views of one PyTorch tensor do."""
    values = whole_numbers(65, 64)
    block, w = cupy.asarray(values), whole_numbers(64, 64)
    foreign = cupy.cuda.UnownedMemory(block[1:].data.ptr, block[1:].nbytes, block, block.device.id)
    out = cupy.ndarray((64, 64), np.float32, cupy.cuda.MemoryPointer(foreign, 0))
    dispatch.matmul(block[:64], cupy.asarray(w), out, impl="cuda")
    assert np.array_equal(out.get(), values[:64] @ w)
