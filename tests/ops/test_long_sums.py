"""No long sum is one float32 chain. Constant data shows it, since every addition then rounds the same way."""

import math

import numpy as np
import pytest

import dispatch
from contract.checking import accepting

LAST = {"layout": "NHWC", "kernel_layout": "OIHW"}
VALUES = (0.1, 0.7, 30000.3)


def full(shape, value):
    return np.full(shape, value, np.float32)


def assert_all_within(tolerance, expected, function, *args, part=..., **options):
    names = accepting(function, *args, **options)
    if function is dispatch.signal.convolve:
        names.remove("reference.numpy")  # it is SciPy itself
    for name in (None, *names):
        error = abs(function(*args, **options, impl=name)[part].astype("f8") / expected - 1).max()
        assert error < tolerance, name


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    "shape", [(1, 4, 10**6, 1), (1, 1024, 1024, 3), (1, 3, 1024, 1024), (1, 2, 2, 10**6), (1, 90, 90, 40)]
)
def test_means(shape, layout):
    for value in VALUES:
        x, exact = full(shape, value), float(np.float32(value))
        for size in (1, (1, 2), (2, 1)):
            assert_all_within(4e-6, exact, dispatch.adaptive_avg_pool2d, x, size, layout=layout)


@pytest.mark.parametrize("shape", [(1, 1, 30000), (1, 9, 3000)])
def test_sliding_means(shape):
    for kernel, stride in ((700, 1), (700, 3), (2900, 2)):
        x = full(shape, 0.1)[..., : kernel + 300]
        assert_all_within(4e-6, float(x[0, 0, 0]), dispatch.avg_pool1d, x, kernel, stride)


@pytest.mark.parametrize(("shape", "axis"), [((2, 3 * 10**6), 1), ((10**6, 3), 0), ((2, 30001, 20), 1)])
def test_softmax(shape, axis):
    x = full(shape, -2.3)
    np.moveaxis(x, axis, 0)[0] = 0
    expected = 1 / (1 + (shape[axis] - 1) * math.exp(np.float32(-2.3)))
    assert_all_within(4e-6, expected, dispatch.softmax, x, axis, part=(slice(None),) * axis + (0,))


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [
        ((20000,), (4096,)),
        ((300_100,), (300_000,)),
        ((80, 90), (63, 63)),
        ((4100, 3), (4096, 1)),
        ((20,) * 3, (17,) * 3),
    ],
)
def test_filters(shape, kernel):
    for value in VALUES:
        x, w = full(shape, value), full(kernel, 1 / math.prod(kernel))
        expected = float(x.flat[0]) * float(w.flat[0]) * w.size
        assert_all_within(4e-6, expected, dispatch.signal.convolve, x, w, "valid")


@pytest.mark.parametrize("function", [dispatch.convolve, dispatch.signal.convolve])
def test_where_chains_end_does_not_depend_on_the_threads(function):
    x, w = np.random.default_rng(0).standard_normal((2, 3000), np.float32)
    results = set()
    for threads in (1, 2, 5):
        with dispatch.config(threads=threads):
            results.add(function(x, w[:2100], impl="native").tobytes())
    assert len(results) == 1


def test_filters_that_fold_their_weights():
    x, w = np.random.default_rng(0).standard_normal((3, 900), np.float32), np.hanning(601)
    for weights in (w, w * np.sign(np.arange(601) - 300), w + np.arange(601) / 600):
        expected = dispatch.ndimage.correlate1d(x, weights)
        with dispatch.config(precision="fast"):
            np.testing.assert_allclose(dispatch.ndimage.correlate1d(x, weights, impl="native"), expected, atol=2e-4)


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(16, 10**6, 16), (1, 10**7, 1), (1, 10**6, 9), (9, 10**6, 1), (40, 10**5, 40), (2, 4096, 50)],
)
def test_products(rows, depth, columns, is_transposed):
    for value in VALUES:
        a, b = (
            full((rows, depth), value),
            full((columns, depth), 0.9).T if is_transposed else full((depth, columns), 0.9),
        )
        assert_all_within(4e-5, float(a[0, 0]) * float(b[0, 0]) * depth, dispatch.matmul, a, b)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "groups"),
    [
        ((1, 32, 33, 20), (9, 20, 31, 31), 1),
        ((1, 1, 100_003, 2), (3, 2, 1, 100_000), 1),
        ((1, 5, 5, 30000), (3, 30000, 3, 3), 1),
        ((1, 3, 3, 10**5), (2, 10**5, 1, 1), 1),
        ((1, 1, 90_003, 9), (9, 1, 1, 90_000), 9),
        ((1, 1002, 9, 9), (9, 1, 1000, 7), 9),
    ],
)
def test_convolutions(x_shape, w_shape, groups):
    x, w = full(x_shape, 0.1), full(w_shape, 0.9)
    expected = float(x.flat[0]) * float(w.flat[0]) * w[0].size
    assert_all_within(4e-5, expected, dispatch.conv2d, x, w, groups=groups, **LAST)
    x, w = (np.random.default_rng(0).uniform(0, 1, shape).astype("f4") for shape in (x_shape, w_shape))
    expected = dispatch.conv2d(x.astype("f8"), w, groups=groups, **LAST)
    assert_all_within(4e-5, expected, dispatch.conv2d, x, w, groups=groups, **LAST)


@pytest.mark.parametrize("activation", ["hardswish", "silu", "gelu", "gelu_tanh"])
def test_an_activation_keeps_the_largest_values_finite(activation):
    x, w = full((2, 1), 3e38), full((3, 1), 1)
    assert_all_within(1e-6, float(x[0, 0]), dispatch.dense, x, w, activation=activation)
