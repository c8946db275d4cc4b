"""C serves new sizes of a known class with no Python, and gives just what Python would: bits, strides and errors."""

import itertools
import random

import numpy as np
import pytest

import dispatch
import dispatch.original
from dispatch.calling.operators import Operator, describe
from dispatch.choice import store
from support import command

store_folder = command.store_folder

LAST = {"layout": "NHWC", "kernel_layout": "HWIO"}
QUANT = dispatch.Quant(x_zero_point=3, w_zero_point=np.arange(12), scale=np.linspace(1e-4, 1e-3, 12))


def data(*shape, dtype="f4"):
    values = np.random.default_rng(shape).standard_normal(shape)
    return (values if np.dtype(dtype).kind in "fc" else abs(values * 30)).astype(dtype)


PACKED, PACKED_BYTES = dispatch.prepack(data(3, 3, 8, 12)), dispatch.prepack(data(70, 12, dtype="i1"))

# Each makes a call from a function that draws a size. Sizes that must agree sometimes do not.
CALLS = {
    "matrices": lambda n: (dispatch.matmul, data(n(), k := n()), data(n(k), n()), {}),
    "stacks": lambda n: (dispatch.matmul, data(b := n(), 1, 3, k := n()), data(n(b), 2, n(), n(k)).mT, {}),
    "a vector first": lambda n: (dispatch.matmul, data(k := n(), dtype="f8"), data(2, n(k), n(), dtype="f8"), {}),
    "a vector last": lambda n: (dispatch.matmul, data(n(), k := n(), dtype="i8"), data(n(k), dtype="i8"), {}),
    "two vectors": lambda n: (dispatch.matmul, data(k := n()), data(n(k)), {}),
    "two vectors of integers": lambda n: (dispatch.matmul, data(k := 9 * n(), dtype="i4"), data(k, dtype="i4"), {}),
    "complex": lambda n: (dispatch.matmul, data(n(), k := n(), dtype="c8"), data(n(k), n(), dtype="c8"), {}),
    "reversed": lambda n: (dispatch.matmul, data(n(), k := n())[::-1], data(n(k), 2 * n())[:, ::2], {}),
    "out": lambda n: (dispatch.matmul, data(m := n(), 5), data(5, 7), {"out": data(n(m), 7)}),
    "transposed": lambda n: (dispatch.batch_matmul, data(b := n(), 5, n()), data(n(b), 5, 6), {"transpose_a": True}),
    "bias": lambda n: (
        dispatch.dense,
        data(m := n(), 9),
        data(12, 9),
        {"bias": data(n(12)), "residual": data(n(m), 12)},
    ),
    "bytes": lambda n: (
        dispatch.batch_matmul,
        data(1, n(), 70, dtype="u1"),
        data(1, 70, 12, dtype="i1"),
        {"quant": QUANT},
    ),
    "packed bytes": lambda n: (dispatch.matmul, data(n(), n(70), dtype="i1"), PACKED_BYTES, {"dtype": "i4"}),
    "padded": lambda n: (dispatch.conv2d, data(2, n(8), n(), n()), data(12, 8, 3, 3), {"padding": [0, 1, 1, 0]}),
    "packed": lambda n: (dispatch.conv2d, data(2, n(), n(), n(8)), PACKED, {"activation": "relu", **LAST}),
    "same": lambda n: (dispatch.conv2d, data(n(), n(), 8), data(4, 3, 8, 5), {"padding": "same", "stride": 3, **LAST}),
    "same_lower": lambda n: (
        dispatch.conv1d,
        data(2, 4, n()),
        data(6, 2, 4),
        {"padding": "same_lower", "stride": 2, "groups": 2},
    ),
    "last in memory": lambda n: (dispatch.conv1d, data(2, n(), 8).mT, data(8, 1, 3), {"groups": 8, "dilation": 2}),
    "pool": lambda n: (dispatch.max_pool2d, data(2, n(), n(), n()), 3, {"stride": 2, "padding": 1}),
    "ceil_mode": lambda n: (
        dispatch.avg_pool1d,
        data(2, n(), n()),
        4,
        {"stride": 3, "ceil_mode": True, "layout": "NWC"},
    ),
    "adaptive": lambda n: (dispatch.adaptive_avg_pool2d, data(n(), n(), n()), (3, 2), {}),
    "softmax": lambda n: (dispatch.softmax, data(n(), n(), 3).transpose(2, 0, 1), 1, {}),
    "numpy": lambda n: (dispatch.convolve, data(n() ** 2), data(5), {"mode": "same"}),
    "kernel first": lambda n: (dispatch.convolve, data(5), data(n() ** 2, dtype="f8"), {}),
    "signal": lambda n: (dispatch.signal.correlate, data(n(), n()), data(3, 2), {"mode": "valid"}),
    "ndimage": lambda n: (dispatch.ndimage.convolve, data(n(), n(), dtype="u1"), data(4, 3) / 9, {"origin": (1, 0)}),
    "output": lambda n: (
        dispatch.ndimage.correlate1d,
        data(m := n(), 6),
        data(3),
        {"output": data(n(m), 6), "axis": 0},
    ),
}


def outcome(function, *args, **options):
    try:
        result = function(*args, **options)
    except (ValueError, TypeError, RuntimeError) as error:
        return type(error), str(error)
    strides = [stride for size, stride in zip(result.shape, result.strides, strict=True) if size > 1]
    return type(result), result.dtype, result.shape, strides, result.tobytes()


@pytest.fixture
def resolved(monkeypatch):
    """The calls that reach Python."""
    calls, resolve = [], Operator._resolve
    monkeypatch.setattr(Operator, "_resolve", lambda *arguments: calls.append(None) or resolve(*arguments))
    return calls


@pytest.mark.parametrize("name", CALLS)
def test_c_and_python_agree_at_every_size(name, resolved):
    rng, served_in_c = random.Random(0), 0

    def size(agreed=None):
        if agreed is not None and rng.random() < 0.9:
            return agreed
        return rng.choice([0, 1, 2, 3]) if rng.random() < 0.15 else rng.randint(2, 40)

    for _ in range(80):
        function, *args, options = CALLS[name](size)
        resolved.clear()
        first = outcome(function, *args, **options)
        served_in_c += not resolved
        with dispatch.profile() as profile:
            assert outcome(function, *args, **options) == first
        assert outcome(function, *args, **options) == first
        for call in profile.calls:
            assert call.impl == dispatch.explain(function, *args, **options).chosen
            assert outcome(function, *args, **options, impl=call.impl) == first
    assert served_in_c >= 15


@pytest.mark.parametrize("pool", [dispatch.max_pool2d, dispatch.avg_pool2d])
@pytest.mark.parametrize("sizes", [(2, 8, 3, 12), (8, 2, 12, 3)])
def test_a_result_of_one_pixel_does_not_decide_how_its_class_is_read(pool, sizes):
    dispatch.configure()
    image = data(2, 3, 20, 20).transpose(0, 2, 3, 1)
    for size in sizes * 2:
        crop = image[:, :size, :size]
        expected = pool(crop, 2, layout="NHWC", impl="reference")
        np.testing.assert_allclose(pool(crop, 2, layout="NHWC"), expected, atol=1e-6)


def test_a_type_s_metadata_stays_with_its_own_call():
    dispatch.configure()
    dispatch.softmax(np.ones((2, 7), np.dtype("f8", metadata={"unit": "m"})))
    assert dispatch.softmax(np.ones((3, 9))).dtype.metadata is None


@pytest.mark.parametrize("impl", [None, "original", "reference"])
def test_a_product_lies_in_c_order_whoever_computes_it(impl):
    stack = np.asfortranarray(data(2, 3, 2, 2, dtype="c16"))
    assert dispatch.matmul(stack, stack, impl=impl).flags.c_contiguous


def test_a_longer_kernel_changes_places_however_it_is_given():
    a, v = np.array([1.0, 2.0]), np.arange(9.0)
    for _ in range(2):
        for function, original in ((dispatch.convolve, np.convolve), (dispatch.correlate, np.correlate)):
            for kernel, impl in itertools.product((v, v.tolist(), dispatch.prepack(v)), (None, "reference")):
                assert function(a, kernel, "same", impl=impl).tolist() == original(a, v, "same").tolist()


def test_equal_calls_give_equal_bits_whatever_came_before():
    a, b, sizes = data(60, 300), data(300, 50), range(2, 60)
    rising = [dispatch.matmul(a[:size], b).tobytes() for size in sizes]
    dispatch.configure()
    assert [dispatch.matmul(a[:size], b).tobytes() for size in reversed(sizes)] == rising[::-1]


@pytest.mark.parametrize("is_known", [False, True], ids=["found on disk", "tuned in this process"])
def test_a_tuned_entry_for_one_size_wins_over_its_class(is_known, monkeypatch):
    a, b = data(9, 3000), data(3000, 40)
    by_name = {name: dispatch.matmul(a[:3], b, impl=name).tobytes() for name in ("native.gemm", "native.few_rows")}
    untuned = dispatch.explain(dispatch.matmul, a[:3], b).chosen
    (winner,) = by_name.keys() - {untuned}
    assert by_name[winner] != by_name[untuned]
    problem = describe(dispatch.matmul, a[:3], b).binding.problem
    measured = {name: store.Measured(1.0, {}, "dispatch 0.0.1") for name in by_name}
    record = store.Record(*store.key(problem), winner, measured, [])
    if is_known:
        assert dispatch.matmul(a[:3], b).tobytes() == by_name[untuned]
        monkeypatch.setattr("dispatch.choice.tuning.search", lambda problem: ([], record))
        dispatch.tune(dispatch.matmul, a[:3], b)
    else:
        store.save(record)
        dispatch.configure()
    dispatch.matmul(a[:5], b)
    assert dispatch.matmul(a[:3], b).tobytes() == by_name[winner]


@pytest.mark.parametrize(
    ("function", "original", "x", "w", "options"),
    [
        (dispatch.matmul, "quiet_matmul", data(50_000, dtype="f8"), data(50_000, dtype="f8"), {}),
        (dispatch.matmul, "quiet_matmul", data(4, 4, dtype="c16"), data(4, 4, dtype="c16"), {}),
        (dispatch.correlate, "original", data(3000, dtype="f8"), data(2995, dtype="f8"), {}),
        (dispatch.signal.convolve2d, "original", data(4, 4, dtype="c16"), data(2, 2), {}),
    ],
)
def test_the_original_is_named_wherever_it_runs(monkeypatch, function, original, x, w, options):
    real, uses = getattr(dispatch.original, original), []
    monkeypatch.setattr(dispatch.original, original, lambda *args: uses.append(None) or real(*args))
    function(x, w, **options)
    with dispatch.profile() as profile:
        function(x, w, **options)
    assert len(uses) == 2
    assert profile.calls[0].impl == dispatch.explain(function, x, w, **options).chosen == "original.function"
    with dispatch.config(disable="original"):
        function(x, w, **options)
    assert len(uses) == 2
