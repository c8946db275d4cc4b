"""What the random calls of test_recipes.py seldom meet: exact values, NaN, `output`, errors and memory."""

import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal

import dispatch
from dispatch import ndimage, signal
from dispatch.host.system import SYSTEM
from support.command import data, mistake, store_folder  # noqa: F401

from .calls import original, ours

rng = np.random.default_rng(0)
IMAGE, LINE, TAPS = rng.standard_normal((300, 400)), rng.standard_normal(50_000), rng.standard_normal(33)
MATRIX = rng.standard_normal((300, 300))


def recorded(function, *args, **options):
    with dispatch.profile() as profile:
        result = function(*args, **options)
    return result, profile.calls


def test_a_box_is_not_weights_of_one_over_n():
    assert ndimage.uniform_filter1d(np.ones(8, np.uint8), 6).tolist() == [1] * 8
    assert (ndimage.uniform_filter(np.ones((60, 60)), 49) == 1).all()


def test_resampling_integers_gives_float64():
    result = signal.resample_poly(np.array([0, 100, 200, 100, 0], np.int16), 2, 1)
    expected = [0, 34.026, 100.052, 169.834, 200.103, 169.834, 100.052, 34.026, 0, -4.939]
    np.testing.assert_allclose(result, expected, atol=1e-3)
    assert result.dtype == np.float64


@pytest.mark.parametrize("impl", [None, "native"])
def test_only_einsum_broadcasts_a_summed_axis(impl):
    a, b = np.array([[1, 2, 3], [4, 5, 6]]), np.array([[10, 100]])
    assert dispatch.einsum("ij,jk->ik", a, b, impl=impl).tolist() == [[60, 600], [150, 1500]]
    for function, more in ((dispatch.dot, ()), (dispatch.tensordot, (1,))):
        with pytest.raises(ValueError, match="shape"):
            function(a, b, *more)


@pytest.mark.parametrize("size", [3, 10, 37])
@pytest.mark.parametrize(
    ("value", "disabled", "options"),
    [(np.nan, "", {}), (-3.4e38, "", {}), (np.inf, "", {}), (np.nan, "native", {}), (np.inf, "", {"impl": "original"})],
)
def test_a_box_keeps_a_wild_value_inside_its_window(value, size, disabled, options):
    image, reached = np.ones((120, 130), np.float32), np.zeros((120, 130), bool)
    image[50, 60], reached[50, 60] = value, True
    with dispatch.config(disable=disabled):
        result = ndimage.uniform_filter(image, size, **options)
    np.testing.assert_array_equal(result != 1, scipy.ndimage.maximum_filter(reached, size))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_long_boxes_of_constants_are_constant(dtype):
    for shape, axis in (((3, 200_000), 1), ((200_000, 70), 0)):
        result = ndimage.uniform_filter1d(np.full(shape, 0.1, dtype), 100_001, axis)
        np.testing.assert_allclose(result, 0.1, 1e-7 if dtype == "f4" else 1e-11)


def test_a_box_of_huge_integers_is_scipys():
    x = rng.integers(2**58, 2**59, 500)
    np.testing.assert_array_equal(ndimage.uniform_filter(x, 7), scipy.ndimage.uniform_filter(x, 7))


@pytest.mark.parametrize("function", [signal.fftconvolve, signal.oaconvolve])
@pytest.mark.parametrize("sizes", [(30, 5), (3000, 2000), (50_000, 3000)])
def test_transforms_keep_nan_where_a_sum_puts_it(function, sizes):
    x, w = np.ones(sizes[0]), np.ones(sizes[1])
    x[7] = np.nan
    np.testing.assert_allclose(function(x, w), np.convolve(x, w))
    np.testing.assert_allclose(function([x, x], [w, w], axes=1), [np.convolve(x, w)] * 2)


@pytest.mark.parametrize("op", ["ndimage.sobel", "ndimage.laplace", "ndimage.gaussian_filter"])
def test_nan_spreads_as_in_scipy(op):
    image, args = IMAGE.copy(), (2,) * op.endswith("filter")
    image[[0, 100, 299], [5, 399, 200]] = np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(ours(op)(image, *args), original(op)(image, *args))


def test_infinite_weights_never_meet_the_padding():
    b, x = np.array([1, np.inf, 2]), np.ones((2, 5000))
    np.testing.assert_array_equal(signal.lfilter(b, 1, x), scipy.signal.lfilter(b, 1, x))
    np.testing.assert_array_equal(signal.upfirdn(b, x, 2, 3), scipy.signal.upfirdn(b, x, 2, 3))


def test_blocks_of_a_stream_join_up():
    state, blocks = np.zeros(32), []
    for block in np.split(LINE, [5, 700, 30_000]):
        filtered, state = signal.lfilter(TAPS, [1.0], block, zi=state)
        blocks.append(filtered)
    np.testing.assert_allclose(np.concatenate(blocks), scipy.signal.lfilter(TAPS, 1, LINE), atol=1e-12)


@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
@pytest.mark.parametrize("shape", [(400, 700), (40, 50, 60), (12, 13, 14, 15), (70_000,), (9000, 3)])
def test_output_may_be_the_input_or_any_view(shape, dtype):
    x = (rng.random(shape) * 255).astype(dtype)
    expected = scipy.ndimage.gaussian_filter(x, 2.5)
    same, memory = x.copy(), np.concatenate([x, x])
    shifted = np.concatenate([x[:1], x])
    for source, out in ((same, same), (x, memory[::2]), (x, np.empty_like(x, order="F")), (shifted[1:], shifted[:-1])):
        assert ndimage.gaussian_filter(source, 2.5, output=out) is out
        np.testing.assert_array_equal(out, expected)


def peak_bytes(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "code",
    [
        "ndimage.gaussian_filter(volume, 6)",
        "ndimage.gaussian_filter(volume, 2, output=volume)",
        "ndimage.uniform_filter(volume, 31)",
        "ndimage.gaussian_gradient_magnitude(volume, 1)",
        "signal.lfilter(taps, 1, volume)",
        "signal.filtfilt(taps, 1, volume)",
        "signal.savgol_filter(volume, 7, 2)",
        "signal.resample_poly(volume, 3, 2)",
        "signal.fftconvolve(volume.ravel(), volume[0].ravel())",
        "signal.oaconvolve(volume.ravel(), volume[0].ravel())",
    ],
)
def test_arrays_take_no_more_memory_than_scipys(code):
    names = {"volume": rng.random((64, 100, 200)), "taps": TAPS}
    mine, theirs = (
        peak_bytes(lambda each=each: eval(code, names | {"ndimage": each.ndimage, "signal": each.signal}))
        for each in (dispatch, scipy)
    )
    assert mine <= theirs * 1.01 + 20_000


@pytest.mark.parametrize(
    "code",
    [
        "ndimage.gaussian_filter(image, (1, 2, 3))",
        "ndimage.gaussian_filter(image, 1, order=-1)",
        "ndimage.gaussian_filter1d(image, 0)",
        "ndimage.gaussian_filter(image.astype('f2'), 1)",
        "ndimage.gaussian_filter(image, 1, output=np.empty((3, 3)))",
        "ndimage.gaussian_laplace(image, 1, nonsense=2)",
        "ndimage.uniform_filter(image, 3, origin=2)",
        "ndimage.uniform_filter1d(image, 2.5)",
        "ndimage.sobel(image, 2)",
        "ndimage.laplace(image, mode='mirrored')",
        "signal.lfilter(taps, 1, image, zi=np.zeros((300, 5)))",
        "signal.lfilter([1, 2], [1], [1, 2, 3])",
        "signal.filtfilt(taps, 1, image[:, :50])",
        "signal.savgol_filter(image, 5, 7)",
        "signal.savgol_filter(image, 401, 2)",
        "signal.resample_poly(image, 1.5, 2)",
        "signal.resample_poly(image, 1, 2, window='nonsense')",
        "signal.upfirdn(taps, image, 0)",
        "signal.decimate(image, 2.0, ftype='fir')",
        "signal.fftconvolve(image, image.T, 'valid')",
        "signal.oaconvolve(image, image[:7], axes=1)",
        "np.dot(image, image)",
        "np.dot(image, image.T, np.empty((300, 300), 'f4'))",
        "np.dot(image, image.T, np.empty((300, 301)))",
        "np.inner(image, image.T)",
        "np.tensordot(image, image, ([0, 0], [0, 1]))",
        "np.einsum('ij,jk', image, image)",
        "np.einsum('ii,ik', image, image)",
        "np.einsum('ij,kj->x', image, image)",
        "np.einsum('ij,kj,kl', image, image, image.T)",
        "np.einsum('ij,kj', image, image, dtype='f4')",
    ],
)
def test_errors_are_the_originals(code):
    errors, arrays = [], {"image": IMAGE, "taps": TAPS}
    for modules in ({"ndimage": scipy.ndimage, "signal": scipy.signal}, {"ndimage": ndimage, "signal": signal}):
        line = code.replace("np.", "dispatch.", 1) if errors and code.startswith("np.") else code
        with pytest.raises(Exception) as caught:
            eval(line, {"np": np, "dispatch": dispatch} | arrays | modules)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


def test_a_known_class_checks_each_new_size():
    dispatch.dot(MATRIX, MATRIX)
    signal.filtfilt(TAPS, 1, LINE)
    with pytest.raises(ValueError, match="not aligned"):
        dispatch.dot(MATRIX, MATRIX[:299])
    with pytest.raises(ValueError, match="padlen"):
        signal.filtfilt(TAPS, 1, LINE[:99])


@pytest.mark.parametrize(
    "function", [dispatch.dot, dispatch.inner, lambda a, b, impl: dispatch.tensordot(a, b, 1, impl=impl)]
)
@pytest.mark.parametrize(
    ("kind", "a", "b"), [("over", 1e200, 1e200), ("invalid", np.inf, 0.0), ("under", 1e-200, 1e-200)]
)
def test_products_follow_errstate(function, kind, a, b):
    a, b = np.full((8, 8), a), np.full((8, 8), b)
    if np.lib.NumpyVersion(np.__version__) >= "2.3.0":  # before that, its own products never signal
        with np.errstate(**{kind: "raise"}), pytest.raises(FloatingPointError, match=kind):
            function(a, b, impl="native")
    with np.errstate(all="ignore"), warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(function(a, b, impl="native"), a @ b)


def test_einsum_promotes_every_operand_first():
    small, wide = np.full((40, 40), 100, np.int8), np.ones((40, 40))
    result, calls = recorded(dispatch.einsum, "ij,jk,kl", small, small, wide, optimize=False)
    assert (result == 100 * 100 * 40 * 40).all() and [call.op for call in calls] == ["einsum"] * 2


def test_einsum_chooses_an_order_unless_told_not_to():
    operands = ("ij,jk,k->i", MATRIX, MATRIX, MATRIX[0])
    path = np.einsum_path(*operands, optimize="optimal")[0]
    for options, macs in (({}, 2 * 300**2), ({"optimize": path}, 2 * 300**2), ({"optimize": False}, 300**3 + 300**2)):
        result, calls = recorded(dispatch.einsum, *operands, **options)
        np.testing.assert_allclose(result, MATRIX @ MATRIX @ MATRIX[0])
        assert sum(call.macs for call in calls) == macs == dispatch.explain(dispatch.einsum, *operands, **options).macs


def test_einsum_of_one_operand_is_numpys_view():
    assert np.shares_memory(dispatch.einsum("ii->i", MATRIX), MATRIX)


def test_einsum_takes_sublists_and_out():
    out = np.empty((300, 300))
    result, calls = recorded(dispatch.einsum, MATRIX, [0, 1], MATRIX, [1, 30], [30, 0], out=out)
    assert result is out and len(calls) == 1
    np.testing.assert_allclose(out, (MATRIX @ MATRIX).T, atol=1e-12)


def test_dot_may_overwrite_an_operand():
    a = MATRIX.copy()
    assert dispatch.dot(a, a, a, impl="native") is a
    np.testing.assert_allclose(a, MATRIX @ MATRIX, atol=1e-12)


def test_strided_heads_are_multiplied_where_they_lie():
    q = rng.standard_normal((4, 64, 6, 256), np.float32)
    assert peak_bytes(lambda: dispatch.einsum("bqhd,bkhd->bhqk", q, q, impl="native")) < q.nbytes / 2


def test_a_recursive_filter_is_scipys_and_is_not_counted():
    result, calls = recorded(signal.lfilter, TAPS, [1, 0.5], LINE)
    np.testing.assert_array_equal(result, scipy.signal.lfilter(TAPS, [1, 0.5], LINE))
    assert calls == []
    with pytest.raises(dispatch.UnsupportedError, match=r"goes to scipy\.signal\.decimate"):
        signal.decimate(LINE, 2, impl="native")


@pytest.mark.parametrize(
    ("line", "macs"),
    [
        ("ndimage.gaussian_filter 100x200x3 --sigma 2,1,0 --mode wrap --dtype uint8", 60_000 * (17 + 9)),
        ("ndimage.uniform_filter 100x200 --size 5x7", 20_000 * 12),
        ("ndimage.sobel 100x200 --axis 0 --dtype uint8,int16", 20_000 * 6),
        ("ndimage.gaussian_gradient_magnitude 100x200 --sigma 1 --truncate 3", 20_000 * 28),
        ("signal.lfilter 9 4x1000", 36_000),
        ("signal.filtfilt 9 4x1000 --dtype float32,uint8", 72_000),
        ("signal.savgol_filter 1000 --window-length 11 --polyorder 2", 11_000),
        ("signal.resample_poly 4410 --up 160 --down 441 --window kaiser,8.0", 1600 * 56),
        ("signal.resample_poly 1000 31 --up 2 --down 1", 2000 * 16),
        ("signal.upfirdn 30 1000 --down 3", 343 * 30),
        ("signal.decimate 1000 --q 4 --ftype fir", 250 * 81),
        ("signal.fftconvolve 100x100 9x9 --mode same", 810_000),
        ("dot 30x40 40", 1200),
        ("tensordot 4x5x6 6x7x5 --axes (1,2),(2,0)", 840),
        ("einsum 30x40 40x50 --subscripts 'iI, Ik -> ik'", 60_000),
    ],
)
def test_lines_are_counted_and_every_candidate_passes_its_check(line, macs):
    assert data("flops", line)["macs"] == macs
    (row,) = data("bench", line)["rows"]
    timed = {each["name"].partition(".")[0] for each in row["candidates"] if each["seconds"]}
    assert {"native", "original"} <= timed and row["original_seconds"] and row["macs"] == macs


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ndimage.gaussian_filter 9x9", "needs --sigma"),
        ("ndimage.gaussian_filter 9x9 --sigma 1,2,3", "length equal to input rank"),
        ("ndimage.sobel 9x9 --sigma 1", "has no option --sigma"),
        ("ndimage.sobel 9x9 --mode (wrap", "is not a number, a word or a list"),
        ("einsum 3x4 4x5", "needs --subscripts"),
        ("einsum 3x4 4x5 5x6 --subscripts ij,jk,kl", "a line for each pair"),
        ("dot 3x4 5x6", "not aligned"),
        ("signal.decimate 1000 --q 4", "goes to scipy.signal.decimate"),
    ],
)
def test_wrong_lines_name_the_cause(line, cause):
    assert cause in mistake("flops", line)


def test_a_stored_winner_is_used(monkeypatch):
    """Tuning may find the original faster than the steps, and ordinary calls must then follow it."""
    monkeypatch.setattr("dispatch.choice.tuning._beats", lambda challenger, *_: challenger.family == "original")
    expected = ndimage.uniform_filter(IMAGE, 9, impl="original")
    assert not np.array_equal(ndimage.uniform_filter(IMAGE, 9), expected)
    assert dispatch.tune(ndimage.uniform_filter, IMAGE, 9).chosen == "original.function"
    np.testing.assert_array_equal(ndimage.uniform_filter(IMAGE, 9), expected)


@pytest.mark.parametrize("line", ["dot 1000 1000", "signal.savgol_filter 2000 --window-length 11 --polyorder 3"])
def test_scalar_results_and_float32_fits_pass_their_checks(line):
    assert data("bench", line)["rows"][0]["chosen"]


def test_products_own_their_data():
    assert dispatch.dot(MATRIX.reshape(3, 100, 300), MATRIX, impl="native").flags.owndata


def test_no_intermediate_of_einsum_overflows_where_numpys_would_not():
    large, small = np.full((400, 200), 200, "e"), np.full((200, 200), 1e-4, "e")
    assert np.isfinite(dispatch.einsum("ij,jk->k", large, small)).all()
    spoiled = MATRIX[:99, :99].copy()
    spoiled[3, 4] = np.inf
    operands = ("ij,jk,kl->il", MATRIX[:99, :99], MATRIX[:99, :99], spoiled)
    np.testing.assert_array_equal(dispatch.einsum(*operands, optimize=False), np.einsum(*operands))


def test_a_tuple_is_never_a_resamplers_weights():
    for _ in range(2):
        signal.resample_poly(LINE, 2, 3, window=TAPS.tolist())
        with pytest.raises((ValueError, TypeError)):
            signal.resample_poly(LINE, 2, 3, window=tuple(TAPS.tolist()))


def test_where_casts_do_not_wrap_only_sums_that_may_be_negative_go_to_scipy(monkeypatch):
    monkeypatch.setattr(SYSTEM, "wraps_casts_to_unsigned", lambda: False)
    image, ours = np.arange(77, dtype=np.uint8).reshape(7, 11), dispatch.ndimage
    dispatch.configure()  # forgets the routes
    try:
        assert np.array_equal(ours.gaussian_filter(image, 1, impl="native"), scipy.ndimage.gaussian_filter(image, 1))
        assert np.array_equal(ours.uniform_filter(image, 3, impl="native"), scipy.ndimage.uniform_filter(image, 3))
        assert np.array_equal(
            ours.correlate(image, [[1, -1]], impl="native"), scipy.ndimage.correlate(image, [[1, -1]])
        )
        for call in (
            lambda: ours.sobel(image, impl="native"),
            lambda: ours.gaussian_filter(image, 1, order=2, impl="native"),
            lambda: ours.gaussian_filter(image, 1, mode="constant", cval=-9, impl="native"),
            lambda: ours.gaussian_filter(image.astype("i2"), 1, output=np.uint8, impl="native"),
            lambda: ours.correlate1d(image, [1, -1], impl="native"),
        ):
            with pytest.raises(dispatch.UnsupportedError):
                call()
    finally:
        dispatch.configure()
