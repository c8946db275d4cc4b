"""Transposed convolutions and gradients: their definitions, their traps, and their limits."""

import random
import tracemalloc

import hypothesis
import numpy as np
import pytest

import dispatch
from contract import accepting, assert_everywhere
from contract.products import Convolution
from dispatch import grad
from dispatch.bindings.native import lib
from dispatch.calling.operators import describe
from dispatch.lowering.phases import count_parts, parts_of
from fuzz.trials import Small
from native.test_shortcuts import c_plan


def normal(*shape, dtype="f8"):
    source = np.random.default_rng(shape)
    values = source.standard_normal(shape)
    return (values + 1j * source.standard_normal(shape) if dtype[0] == "c" else values).astype(dtype)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@hypothesis.given(seed=hypothesis.strategies.integers(0, 2**32))
def test_the_gradients_are_the_adjoints(dtype, seed):
    conv = Convolution.random(rng := Small(seed))
    name, options = f"conv{conv.rank}d", conv.options(rng)
    x, w, y = (normal(*shape, dtype=dtype) for shape in (conv.x_shape, conv.w_shape, conv.out_shape))
    forward = getattr(dispatch, name)(x, w, **options)
    by_input = np.vdot(x, getattr(grad, f"{name}_input")(x.shape, w, y, **options))
    by_weight = np.vdot(w, getattr(grad, f"{name}_weight")(x, w.shape, y, **options))
    tolerance = 1e-12 * (1 + np.linalg.norm(forward) * np.linalg.norm(y))
    np.testing.assert_allclose([by_input, by_weight], np.vdot(forward, y), rtol=0, atol=tolerance)


def test_the_extra_column_of_a_transposed_convolution_holds_a_real_sum(xp):
    x, w = np.float32([[[1, 2, 3], [4, 5, 6]]]), np.float32([[[1, 10]], [[100, 1000]]])
    expected = [[[0.5, 2.5, 10.5, 3.5, 20.5, 0.5, 30.5], [-0.5, 499.5, 3999.5, 599.5, 4999.5, -0.5, 5999.5]]]
    assert_everywhere(xp, expected, dispatch.conv_transpose1d, x, w, np.float32([0.5, -0.5]), 2, 1, 1, 2, 3)


def test_gradients_where_the_stride_leaves_a_remainder(xp):
    x, w = np.float32([[range(1, 7), range(10, 70, 10)]]), np.float32([[[1, 2]], [[3, 4]]])
    dy, options = np.float32([[[1, 10], [2, 20]]]), {"stride": 2, "dilation": 2, "groups": 2}
    assert_everywhere(xp, [[[1, 0, 12, 0, 20, 0], [6, 0, 68, 0, 80, 0]]], grad.conv1d_input, x.shape, w, dy, **options)
    assert_everywhere(xp, [[[31, 53]], [[620, 1060]]], grad.conv1d_weight, x, w.shape, dy, **options)


def test_an_inf_weight_reaches_only_the_outputs_that_it_multiplies_into(xp):
    x, w = np.float32([[[1, 2]]]), np.float32([[[np.inf, 1, 10]]])
    for stride, expected in ((1, [np.inf, np.inf, 12, 20]), (2, [np.inf, 1, np.inf, 2, 20])):
        assert_everywhere(xp, [[expected]], dispatch.conv_transpose1d, x, w, stride=stride, may_decline=("native",))


@pytest.mark.parametrize(
    ("taps", "stride", "padding", "expected"),
    [
        (3, 2, "same", [1, 10, 102, 20]),
        (3, 2, "same_lower", [10, 102, 20, 200]),
        (4, 1, "same", [12, 120]),
        (2, 3, "same", [1, 10, 0, 2, 20, 0]),
    ],
)
def test_same_padding_gives_the_size_times_the_stride(xp, taps, stride, padding, expected):
    x, w = np.float32([[[1, 2]]]), np.float32([[10 ** np.arange(taps)]])
    assert_everywhere(xp, [[expected]], dispatch.conv_transpose1d, x, w, stride=stride, padding=padding)


def test_pool_gradients_of_windows_that_are_nearly_all_padding():
    x, gradient, most = np.float32([[[1, 3, 2]]]), np.float32([[[2, 5]]]), 2**31 - 1
    window = {"kernel_size": most, "stride": most, "padding": [(most - 2, most - 1)]}
    assert_everywhere(np, [[[0, 2, 5]]], dispatch.grad.max_pool1d, x, gradient, **window)
    assert_everywhere(np, [[[1, 1, 5]]], dispatch.grad.avg_pool1d, x.shape, gradient, **window, count_include_pad=False)


def test_a_max_pools_gradient_goes_to_the_first_largest_value_or_the_last_nan(xp):
    x = np.float32([[[3, 3, 1, np.nan, 9, np.nan, -np.inf, -np.inf, -np.inf]] * 17])
    dy = np.float32([[[1, 2, 4]] * 17])
    assert_everywhere(xp, [[[1, 0, 0, 0, 0, 2, 4, 0, 0]] * 17], grad.max_pool1d, x, dy, 3)
    expected = np.float32([[[1, 0, 0, 0, 0, 2, 4, 0, 0]] * 17]).mT
    assert_everywhere(xp, expected, grad.max_pool1d, x.mT.copy(), dy.mT.copy(), 3, layout="NWC")


@pytest.mark.parametrize(("channels", "groups"), [(1, 1), (3, 1), (20, 20)])
def test_a_weight_gradient_over_half_a_million_constant_terms(channels, groups):
    x, dy = np.full((2, channels, 502, 502), 0.1, "f4"), np.full((2, channels, 500, 500), 0.3, "f4")
    arguments = (x, (channels, channels // groups, 3, 3), dy)
    for name in accepting(grad.conv2d_weight, *arguments, groups=groups):
        result = grad.conv2d_weight(*arguments, groups=groups, impl=name)
        assert float(abs(result / 15_000 - 1).max()) < 1e-4, name


@pytest.mark.parametrize(
    ("x", "w", "options"),
    [
        ((2, 9, 7, 8), (9, 5, 4, 4), {"stride": 2, "padding": 1}),
        ((1, 20, 6, 11), (20, 19, 3, 3), {"stride": 2, "padding": 1, "output_padding": 1}),
        ((1, 8, 25), (8, 3, 16), {"stride": 8, "padding": 4, "groups": 2}),
        ((2, 3, 4, 5, 6), (3, 4, 4, 6, 6), {"stride": 2, "padding": 2}),
        ((2, 5, 9, 10), (5, 3, 7, 7), {"stride": 2, "padding": 3, "output_padding": 1}),
        ((1, 6, 8, 5), (6, 2, 4, 3), {"stride": (3, 1), "dilation": (1, 2)}),
    ],
)
def test_phases_of_two_or_three_taps_take_winograd(x, w, options):
    function, x, w = getattr(dispatch, f"conv_transpose{len(x) - 2}d"), normal(*x), normal(*w)
    expected = function(x, w, **options, impl="reference")
    np.testing.assert_allclose(function(x, w, **options, impl="native.winograd_f2"), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("spoiler", [1, np.inf, np.nan, 3e38])
@pytest.mark.parametrize(
    ("x", "w"), [((3, 37, 21, 18), (70, 37, 3, 3)), ((2, 5, 4, 9, 7), (6, 5, 2, 3, 3)), ((4, 6, 5, 301), (9, 6, 2, 3))]
)
def test_a_weight_gradient_by_winograd_keeps_what_is_not_finite_in_its_place(x, w, spoiler):
    function, x = getattr(grad, f"conv{len(x) - 2}d_weight"), normal(*x, dtype="f4")
    dy = normal(len(x), w[0], *(size + 3 - taps for size, taps in zip(x.shape[2:], w[2:], strict=True)), dtype="f4") / 8
    x[1, 2, ..., 0, 0] = spoiler
    expected = function(x, w, dy, padding=1, impl="reference")
    tolerance = 1e-5 * abs(expected[np.isfinite(expected)]).max()
    result = function(x, w, dy, padding=1, impl="native.winograd_f4")
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance)


def test_inputs_that_a_lone_window_leaves_over_are_not_in_its_gradient():
    x, dy = np.float32([[[1, 2, 3, 1e30], [4, 5, 6, 1e30]]]), np.float32([[[2]]])
    assert_everywhere(np, 2 * x[..., :3], grad.conv1d_weight, x, (1, 2, 3), dy, stride=2)


@pytest.mark.parametrize(("taps", "counts"), [(4, [4, 2, 1]), (2, [4, 2, 1]), (3, [4, 4, 4])])
def test_phases_that_share_their_windows_can_be_one_convolution(taps, counts):
    problem = describe(
        dispatch.conv_transpose2d, normal(1, 2, 5, 5), normal(2, 3, taps, taps), stride=2
    ).binding.problem
    assert [len(parts_of(problem, joined)) for joined in range(3)] == counts
    assert [count_parts(problem, joined) for joined in range(3)] == counts


def test_an_inf_input_reaches_only_the_outputs_under_its_taps(xp):
    x, w = np.float32([[[1, np.inf, 2]]]), np.float32([[[1, 10, 100]]])
    assert_everywhere(xp, [[[1, 10, *[np.inf] * 3, 20, 200]]], dispatch.conv_transpose1d, x, w, stride=2)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_stride_that_no_output_takes_may_reach_beyond_every_address(layout):
    x = np.ones((1, 8, 1, 4) if layout == "NCHW" else (1, 1, 4, 8), np.float32)
    options = {"stride": 2**31 - 1, "layout": layout, "kernel_layout": "IOHW"}
    explanation = dispatch.explain(dispatch.conv_transpose2d, x, np.ones((8, 8, 3, 3), np.float32), **options)
    assert explanation.macs == 4 * 8 * 8 * 9


def test_a_weight_gradient_is_the_same_on_any_number_of_threads():
    for seed in range(30):
        conv = Convolution.random(rng := random.Random(seed))
        function, options = getattr(grad, f"conv{conv.rank}d_weight"), conv.options(rng)
        arguments = (normal(*conv.x_shape, dtype="f4"), conv.w_shape, normal(*conv.out_shape, dtype="f4"))
        outcomes = set()
        for threads in (1, 2, 3, 16):
            with dispatch.config(threads=threads):
                chosen = dispatch.explain(function, *arguments, **options).chosen
                outcomes.add((chosen, function(*arguments, **options).tobytes()))
        assert len(outcomes) == 1


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_extra_memory_stays_under_the_size_of_the_operands(layout):
    shapes = ((4, 32, 128, 128), (4, 32, 64, 64)) if layout == "NCHW" else ((4, 128, 128, 32), (4, 64, 64, 32))
    x, dy, w = (np.ones(shape, "f4") for shape in (*shapes, (32, 32, 5, 5)))
    options = {"stride": 2, "padding": 2, "layout": layout, "kernel_layout": "OIHW"}
    for function, *arguments in ((grad.conv2d_input, x.shape, w, dy), (grad.conv2d_weight, x, w.shape, dy)):
        out = function(*arguments, **options)
        tracemalloc.start()
        function(*arguments, **options, out=out)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < x.nbytes
    lib.dsp_prepare(plan := c_plan("native.direct", grad.conv2d_weight, x, w.shape, dy, **options))
    assert plan.scratch_bytes < dy.nbytes / 2


@pytest.mark.parametrize("step", range(1, 9))
def test_complex_weights_of_any_spacing_run_on_the_native_kernels(step):
    a, b = normal(5, 2, dtype="c8")[::-1], normal(2, 17 * step, dtype="c8")[:, ::step]
    np.testing.assert_allclose(dispatch.matmul(a, b, impl="native"), a @ b, atol=1e-5)
    x, w = normal(1, 2, 9, dtype="c8"), normal(17, 2 * step, 1, dtype="c8")[:, :2].swapaxes(0, 1)
    expected = np.einsum("niw,io->now", x, w[..., 0])
    np.testing.assert_allclose(dispatch.conv_transpose1d(x, w, impl="native"), expected, atol=1e-5)


_X, _W, _DY = np.ones((2, 4, 8), "f4"), np.ones((6, 4, 3), "f4"), np.ones((2, 6, 6), "f4")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: dispatch.conv_transpose1d(_X, _W), ValueError, "x has 4 channels, but w takes 6"),
        (lambda: dispatch.conv_transpose1d(_DY, _W, groups=4), ValueError, "groups=4 does not divide"),
        (lambda: dispatch.conv_transpose1d(_DY, _W, output_padding=1), ValueError, "output_padding must be below"),
        (lambda: dispatch.conv_transpose1d(_DY, _W, padding=4), ValueError, "leaves nothing"),
        (lambda: dispatch.conv_transpose1d(_DY, _W, np.ones(6)), ValueError, "bias"),
        (lambda: grad.conv1d_input((2, 4, 9), _W, _DY), ValueError, r"result has shape \(2, 6, 7\)"),
        (lambda: grad.conv1d_input((2, 5, 8), _W, _DY), ValueError, "input_size"),
        (lambda: grad.conv1d_input((2, 4, 8.0), _W, _DY), TypeError, "input_size"),
        (lambda: grad.conv1d_weight(_X, (6, 4), _DY), ValueError, "weight_size"),
        (lambda: grad.conv1d_weight(_X, _W.shape, _DY, stride=2), ValueError, "grad_output has shape"),
        (lambda: grad.max_pool1d(_X, _X, 2), ValueError, r"the pool's result has shape \(2, 4, 4\)"),
        (lambda: grad.avg_pool1d(_X.shape, np.ones((2, 4, 4), int), 2), TypeError, "must hold real floats"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
