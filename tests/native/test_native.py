"""What the contract test's small, random problems do not reach in the native drivers."""

import numpy as np
import pytest

import dispatch
from contract.checking import accepting
from dispatch import native
from dispatch.bindings.native import lib
from dispatch.calling.operators import describe
from dispatch.choice.selection import Selection, planned
from dispatch.native.base import Native
from dispatch.problems.implementation import Arguments

LAST = {"layout": "NHWC", "kernel_layout": "OIHW"}


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def full_range(*shape, dtype):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def exact(function, x, w, **options):
    wide = np.int64 if x.dtype.kind in "iu" else np.float64
    return function(x.astype(wide), w.astype(wide), impl="reference", **options)


def assert_right(result, expected):
    tolerance = 0 if result.dtype.kind in "iu" else 1e-5 * abs(expected).max()
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance)


LARGE = {
    "several chunks of a product": (dispatch.dense, (70, 2500), (150, 2500), {}),
    "weights too large for a cache": (dispatch.batch_matmul, (1, 40, 2100), (1, 2100, 2100), {}),
    "many rows": (dispatch.batch_matmul, (1, 1100, 300), (1, 300, 200), {}),
    "a few deep rows": (dispatch.batch_matmul, (2, 7, 9000), (2, 9000, 70), {}),
    "several chunks of a window": (dispatch.conv2d, (2, 300, 9, 11), (40, 300, 3, 3), {"padding": 1}),
    "many tiles": (dispatch.conv2d, (2, 45, 61, 40), (150, 40, 3, 3), {"padding": 1, **LAST}),
    "many strided tiles": (dispatch.conv2d, (2, 45, 62, 32), (70, 32, 3, 3), {"padding": 1, "stride": 2, **LAST}),
    "narrow groups": (dispatch.conv2d, (1, 20, 21, 24), (24, 2, 3, 3), {"groups": 12, **LAST}),
    "long depthwise lines": (dispatch.conv2d, (1, 9, 700, 107), (107, 1, 3, 3), {"groups": 107, "dilation": 2, **LAST}),
    "pixels a page apart": (dispatch.conv2d, (2, 9, 13, 1024), (1024, 1, 5, 5), {"groups": 1024, "stride": 2, **LAST}),
    "wide depthwise windows": (dispatch.conv2d, (2, 30, 90, 24), (24, 1, 2, 11), {"groups": 24, "stride": 3, **LAST}),
}


@pytest.mark.parametrize("integers", [False, True])
@pytest.mark.parametrize("case", LARGE)
def test_every_way_to_cut_a_large_problem_gives_the_same_right_bits(case, integers):
    function, x_shape, w_shape, options = LARGE[case]
    x = full_range(*x_shape, dtype=np.uint8) if integers else normal(*x_shape)
    w = full_range(*w_shape, dtype=np.int8) // 4 if integers else normal(*w_shape)  # no Winograd declines
    expected = exact(function, x, w, **options)
    for weights in (w, dispatch.prepack(w)):
        with dispatch.config(threads=3):
            binding = describe(function, x, weights, **options).binding
        entries = [entry for entry in Selection(binding.problem, "native").entries if entry.is_named("native")]
        for entry in entries:
            if entry.refusal:
                continue
            results = []
            for parameters in ({}, *entry.implementation.variants(binding.problem)):
                result = np.full(expected.shape, -1, binding.result.dtype)
                adapters = (binding.result.view, binding.x, binding.w)
                arrays = [adapt(a) if adapt else a for adapt, a in zip(adapters, (result, x, w), strict=True)]
                forms = None if weights is w else weights._forms
                plan = planned(entry.implementation, binding.problem, parameters)
                plan(Arguments(*arrays, None, None, None, None, forms))
                results.append(result)
            assert_right(results[0], expected)
            assert all(np.array_equal(result, results[0]) for result in results), entry.implementation.name


def on_each_thread_count(run):
    results = []
    for threads in (1, 2, 3):
        with dispatch.config(threads=threads):
            results.append(run().tobytes())
    return results


@pytest.mark.parametrize("width", [33, 65, 129, 257])
def test_a_last_block_of_one_column_adds_its_bias_like_the_others(width):
    x, w, bias = normal(1, 65, width, 3), normal(3, 1, 7, 7), normal(3)
    options = {"padding": "same", "groups": 3, "impl": "native.planar", **LAST}
    assert len(set(on_each_thread_count(lambda: dispatch.conv2d(x, w, bias, **options)))) == 1


def test_a_product_with_one_column_adds_in_one_order_whichever_way_it_is_turned():
    a, b = normal(300_000, 17).T, normal(300_000, 1)
    assert len(set(on_each_thread_count(lambda: dispatch.matmul(a, b, impl="native.gemm")))) == 1


def test_batches_of_any_size_share_one_packed_form():
    x, w = normal(12, 100, 64), dispatch.prepack(normal(64, 64))
    for batch in range(2, 12):
        dispatch.dense(x[:batch, :64], w, impl="native.gemm")
    assert len(w._forms.made) == 1


SPELLINGS = {
    "as it is": lambda array: array,
    "swapped bytes": lambda array: array.astype(array.dtype.newbyteorder()),
    "with gaps": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "backwards": lambda array: np.flip(np.flip(array).copy()),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("spelled", ["x", "bias", "residual"])
def test_a_repeated_call_reads_each_new_value(spelled, spell):
    rng = np.random.default_rng(0)
    shapes = {"x": (1, 6, 6, 16), "w": (8, 16, 1, 1), "bias": (8,), "residual": (1, 6, 6, 8)}
    for _ in range(3):
        arrays = {
            name: rng.integers(-9, 9, shape, np.int16 if name in "xw" else np.int32) for name, shape in shapes.items()
        }
        arrays |= {"w": dispatch.prepack(arrays["w"]), spelled: spell(arrays[spelled])}
        for zero in (0, 0, 3, 3):
            options = {"quant": dispatch.Quant(x_zero_point=1, w_zero_point=zero), "activation": "relu", **LAST}
            expected = dispatch.conv2d(**arrays, **options, impl="reference")
            np.testing.assert_array_equal(dispatch.conv2d(**arrays, **options, impl="native"), expected)


@pytest.mark.parametrize(("activation", "expected"), [(None, -128), ("relu", 5), ((-3.2, 9), 2)])
def test_nan_becomes_the_lowest_byte_that_the_clamp_allows(activation, expected):
    x, w, residual = np.ones((1, 4), np.uint8), np.ones((59, 4), np.int8), np.full((1, 59), np.nan, np.float32)
    quant = dispatch.Quant(scale=1.0, out_zero_point=5)
    options = {"activation": activation, "residual": residual, "quant": quant, "dtype": np.int8}
    for name in accepting(dispatch.dense, x, w, **options):
        assert (dispatch.dense(x, w, **options, impl=name) == expected).all(), name


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_a_dilated_depthwise_layer_stages_little(dtype):
    x, w = np.empty((1, 16000, 1024), dtype), np.empty((1024, 1, 7), dtype)
    options = {"padding": "same", "dilation": 512, "groups": 1024, "layout": "NWC", "kernel_layout": "OIW"}
    problem = describe(dispatch.conv1d, x, w, **options).binding.problem
    (depthwise,) = (each for each in native.IMPLEMENTATIONS if each.name == "native.depthwise" and each.serves(problem))
    lib.dsp_prepare(plan := depthwise.c_plan(problem, {}))
    assert plan.scratch_bytes < 4 << 20


def test_the_sigmoid_is_accurate_far_into_its_tails():
    x = np.linspace(-30, 30, 200_000, dtype=np.float32).reshape(1, -1)
    one = np.ones((1, 1), np.float32)
    result = dispatch.dense(one, x.T, activation="sigmoid", impl="native")
    np.testing.assert_allclose(result, 1 / (1 + np.exp(-x.astype(np.float64))), rtol=3e-6)
    extremes = np.float32([[-np.inf, -3e38, 0, 3e38, np.inf, np.nan]])
    result = dispatch.dense(one, extremes.T, activation="sigmoid", impl="native")
    np.testing.assert_array_equal(result, [[0, 0, 0.5, 1, 1, np.nan]])


@pytest.mark.parametrize(
    ("name", "x_type", "x_zero_point", "limit"),
    [
        ("native.winograd_f4", np.uint8, 0, 2**25 // 255),
        ("native.winograd_f4", np.int8, 0, 2**25 // 128 - 1),
        ("native.winograd_f4", np.int8, 127, 2**25 // 255),
        ("native.winograd_f2", np.uint8, 0, 2**29 // 255),
    ],
)
def test_integer_winograd_runs_up_to_its_bound_and_declines_past_it(name, x_type, x_zero_point, limit):
    def weights(total):
        flat = np.full((total // (9 * 128) + 1) * 9, -128, np.int64)
        flat[total // 128 :] = 0
        flat[total // 128] = -(total % 128)
        return flat.astype(np.int8).reshape(1, -1, 3, 3)

    quant = dispatch.Quant(x_zero_point=x_zero_point)
    farthest = 255 if x_type == np.uint8 else -128
    for total in (limit, limit + 1):
        w = weights(total)
        x = np.full((1, w.shape[1], 6, 6), farthest, x_type)
        expected = np.full((1, 1, 4, 4), (farthest - x_zero_point) * int(w.sum(dtype=np.int64)))
        np.testing.assert_array_equal(dispatch.conv2d(x, w, quant=quant), expected)
        if total == limit:
            np.testing.assert_array_equal(dispatch.conv2d(x, w, quant=quant, impl=name), expected)
            continue
        out = np.full(expected.shape, 7, np.int32)
        with pytest.raises(dispatch.UnsupportedError, match="overflow"):
            dispatch.conv2d(x, w, quant=quant, impl=name, out=out)
        assert (out == 7).all()


def test_one_prepacked_weight_serves_changing_zero_points():
    x, w = full_range(1, 16, 10, 10, dtype=np.uint8), full_range(8, 16, 3, 3, dtype=np.int8)
    packed = dispatch.prepack(w)
    for x_zero, w_zero in ((128, 0), (3, 0), (3, 5), (200, np.arange(8)), (128, 0)):
        quant = dispatch.Quant(x_zero_point=x_zero, w_zero_point=w_zero)
        centred = w.astype(np.int64) - np.reshape(w_zero, (-1, 1, 1, 1))
        expected = exact(dispatch.conv2d, x.astype(np.int64) - x_zero, centred, padding=1)
        for name in accepting(dispatch.conv2d, x, packed, padding=1, quant=quant):
            np.testing.assert_array_equal(dispatch.conv2d(x, packed, padding=1, quant=quant, impl=name), expected, name)


@pytest.mark.parametrize("taps", [258, 259])
def test_depthwise_bytes_stay_exact_past_what_float32_holds(taps):
    x, w = np.full((1, taps + 1, 8), 255, np.uint8), np.full((8, 1, taps), 255, np.uint8)
    y = dispatch.conv1d(x, w, groups=8, layout="NWC", kernel_layout="OIW", impl="native.depthwise")
    assert (y == taps * 255 * 255).all()


def test_merged_groups_keep_an_inf_to_themselves():
    x, w = np.ones((1, 8, 8, 8), np.float32), np.ones((8, 2, 3, 3), np.float32)
    x[0, 4, 4, 0] = np.inf
    y = dispatch.conv2d(x, w, groups=4, impl="native.winograd_f4", **LAST)
    assert np.isinf(y).sum() == 9 * 2
    assert not np.isnan(y).any()


def test_winograd_survives_values_that_overflow_only_in_its_transforms():
    x, w = np.full((1, 1, 8, 8), 3e38, np.float32), np.full((1, 1, 3, 3), 1 / 16, np.float32)
    np.testing.assert_allclose(dispatch.conv2d(x, w, impl="native.winograd_f4"), 3e38 / 16 * 9, rtol=1e-6)


def test_strict_precision_turns_float_winograd_off():
    x, w = normal(1, 56, 56, 64), dispatch.prepack(normal(64, 64, 3, 3))
    assert "winograd" in dispatch.explain(dispatch.conv2d, x, w, **LAST).chosen
    with dispatch.config(precision="strict"):
        assert not any("winograd" in name for name in accepting(dispatch.conv2d, x, w, **LAST))
        assert dispatch.explain(dispatch.conv2d, x, w, impl="native.winograd_f4", **LAST).source == "forced"


def test_a_long_float32_sum_does_not_stall_at_2_to_the_24():
    ones = np.ones(2**24 + 2**14, np.float32)
    for name in ("native.few_rows", "native.gemm"):
        assert dispatch.matmul(ones, ones, impl=name) == ones.size


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_float_survives_conversion_both_ways(dtype):
    if dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")
    values = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(1, -1)
    for factor in (1, 1.5, 0.375):
        with np.errstate(all="ignore"):
            expected = (values.astype(np.float32) * np.float32(factor)).astype(dtype)
        result = dispatch.dense(np.full((1, 1), factor, dtype), values.T, impl="native.gemm")
        np.testing.assert_array_equal(result.astype(np.float32), expected.astype(np.float32))


def test_winograds_plain_sums_obey_disable(monkeypatch):
    x, w, planned_by, launcher = normal(1, 8, 12, 12), normal(8, 8, 3, 3), [], Native.launcher
    x[0, 0, 5, 5] = np.nan
    monkeypatch.setattr(Native, "launcher", lambda self, *rest: planned_by.append(self.name) or launcher(self, *rest))
    for disabled in ("native.direct", ""):
        dispatch.configure()
        with dispatch.config(disable=disabled):
            result = dispatch.conv2d(x, w, impl="native.winograd_f4")
        assert np.isnan(result).sum() == 8 * 9
        assert ("native.direct" in planned_by) == (not disabled)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("taps", "stride", "name"),
    [
        ((7, 7), 2, "f2"),
        ((4, 4), 2, "f2"),
        ((5, 5), 2, "f4"),
        ((11, 11), 4, "f4"),
        ((2, 10), 2, "f2"),
        ((4, 4), 1, "f2"),
    ],
)
def test_winograd_takes_long_kernels_with_a_stride_phase_by_phase(taps, stride, name, layout):
    source = np.random.default_rng(taps)
    for inputs, size, padding in ((3, 37, 3), (21, 17, 0), (1, 30, [0, 5, 12, 1])):
        x, w = source.standard_normal((2, size, size + 1, 2 * inputs)), source.standard_normal((38, inputs, *taps))
        x = x if layout == "NHWC" else np.moveaxis(x, -1, 1).copy()
        options = {"stride": stride, "padding": padding, "groups": 2, "layout": layout, "kernel_layout": "OIHW"}
        for spoiler in (1, np.inf):
            x[1, 1, 5, 1] = spoiler
            result = dispatch.conv2d(x, w, **options, impl=f"native.winograd_{name}")
            np.testing.assert_allclose(result, dispatch.conv2d(x, w, **options, impl="reference"), rtol=0, atol=1e-11)


def test_an_input_beyond_the_last_window_does_not_reach_winograds_sums():
    x, w = np.float32([[[1, 2, 3, 4, 5, 6, 7, 1e30]]]), np.ones((1, 1, 5), "f4")
    np.testing.assert_allclose(dispatch.conv1d(x, w, stride=2, impl="native.winograd_f4"), [[[15, 25]]], rtol=1e-5)


@pytest.mark.parametrize("impl", ["native.direct", "native.winograd_f4"])
def test_a_last_vector_of_any_fill_gives_the_bits_of_a_full_one(impl):
    x, w = normal(1, 20, 20, 16), normal(128, 16, 3, 3)
    whole = dispatch.conv2d(x, w, impl=impl, **LAST)
    assert_right(whole, exact(dispatch.conv2d, x, w, **LAST))
    for outputs in range(2, 128):
        assert np.array_equal(dispatch.conv2d(x, w[:outputs], impl=impl, **LAST), whole[..., :outputs]), outputs


def test_one_row_times_weights_beyond_the_caches():
    x, w = normal(1, 2051), normal(2051, 4099)
    assert_right(dispatch.matmul(x, w, impl="native.few_rows"), exact(dispatch.matmul, x, w))
