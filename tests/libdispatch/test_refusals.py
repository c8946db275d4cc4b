"""Each bad argument gets a sentence that names it, and nothing is written."""

import math
import re

import numpy as np
import pytest
from connection import slot

from libdispatch import layers
from libdispatch.binding import AVERAGE_POOL, MAX_POOL, SOFTMAX, TYPES, Refusal

FLOAT32, INT8, UINT8, INT32 = TYPES.values()
MOST = 2**31 - 1
X, W = np.ones((1, 5, 5, 4), np.float32), np.ones((6, 3, 3, 4), np.float32)
FLOATS = layers.convolution(X, W, None, "float32").layer
SUMS = FLOATS | {"x_type": UINT8, "w_type": INT8, "out_type": INT32}
SCALED = SUMS | {"out_type": INT8, "scales": np.ones(6, np.float32)}
POOL = layers.pool(X, (2, 2), (1, 1), [(0, 0)] * 2).layer
ROWS = layers.softmax(X).layer


def window(**fields):
    return {"windows": [{"kernel": 3}, {"kernel": 3} | fields]}


def last_is(value, dtype):
    return np.array([0, 0, 0, 0, 0, value], dtype)


BAD_LAYERS = [
    ({}, {}, "operation"),
    (FLOATS, {"operation": SOFTMAX + 1}, "operation"),
    *((FLOATS, {"x_type": code}, "x_type") for code in (0, INT32, -1, 5)),
    *((FLOATS, {"x_shape": (*X.shape[:i], size, *X.shape[i + 1 :])}, "x_shape") for i in range(4) for size in (0, -1)),
    (FLOATS, {"x_shape": (MOST,) * 4}, "x must be smaller"),
    (FLOATS, {"x_shape": (1, 2**14, 2**13, 4)}, "x must be smaller"),
    *((FLOATS, {"parts": parts}, "parts") for parts in (-1, 1025)),
    *((FLOATS, window(**{name: -1}), name) for name in ("kernel", "stride", "dilation")),
    *((FLOATS, window(**{name: -1}), "padding must not be negative") for name in ("before", "after")),
    (FLOATS, window(before=MOST, after=MOST), "shorter than 2^31"),
    (FLOATS, window(kernel=6), "spans more"),
    (FLOATS, window(kernel=MOST, dilation=MOST), "spans more"),
    (FLOATS, window(before=2**28), "The result"),
    (SCALED, window(before=2**25) | {"residual_type": FLOAT32}, "the residual must be smaller"),
    (FLOATS, window(kernel=2**26, after=2**26), "w must be smaller"),
    (SUMS, window(kernel=2**24, after=2**24 - 5), "over 2 GiB"),
    *((FLOATS, {"outputs": count}, "outputs must") for count in (0, -6)),
    *((FLOATS, {"groups": count}, "groups") for count in (-2, 3, 4)),
    (FLOATS, {"w": 0}, "w is NULL"),
    (FLOATS, {"w": slot("w") + 2}, "w is not aligned"),
    *((SCALED, {name: slot("w") + 1}, "must be aligned") for name in ("bias", "scales", "w_zero_points")),
    (FLOATS, {"w_type": INT8}, "w_type"),
    *((SUMS, {"w_type": code}, "w_type") for code in (0, FLOAT32, 99)),
    (FLOATS, {"out_type": INT8}, "out_type"),
    (SUMS, {"out_type": INT8}, "no scales, out_type"),
    *((SCALED, {"out_type": code}, "With scales, out_type") for code in (INT32, 0, -7)),
    (FLOATS, {"scales": SCALED["scales"]}, "scales"),
    (FLOATS, {"w_zero_points": last_is(0, np.int32)}, "w_zero_points"),
    (FLOATS, {"residual_type": INT8}, "residual_type"),
    *((SCALED, {"residual_type": code}, "residual_type") for code in (INT32, 99)),
    (FLOATS, {"high": 6}, "unless clamps"),
    (FLOATS, {"clamps": 1, "low": 1}, "above high"),
    (FLOATS, {"clamps": 1, "high": math.nan}, "NaN"),
    (SUMS, {"clamps": 1, "high": 0.5}, "whole"),
    *((layer, {"x_zero_point": zero}, "x_zero_point") for layer, zero in ((FLOATS, 1), (SUMS, -1), (SUMS, 256))),
    *((layer, {"out_zero_point": zero}, "out_zero_point") for layer, zero in ((SUMS, 1), (SCALED, 128))),
    (SCALED, {"residual_type": INT8, "residual_zero_point": -129}, "residual_zero_point"),
    (SCALED, {"residual_type": INT8, "residual_scale": math.inf}, "residual_scale must be finite"),
    (FLOATS, {"residual_type": FLOAT32, "residual_scale": 2}, "residual_scale must be 0"),
    *((SCALED, {"scales": last_is(scale, np.float32)}, "scales must be finite") for scale in (math.nan, -math.inf)),
    (SUMS, {"w_zero_points": last_is(128, np.int32)}, "w_zero_points"),
    (FLOATS, {"counts_padding": 1}, "counts_padding"),
    (POOL, {"counts_padding": 1}, "counts_padding"),
    (POOL, window(dilation=2), "no dilation"),
    (POOL, window(after=3), "narrower"),
    (POOL, {"out_type": UINT8}, "out_type"),
    *((POOL, {name: 1}, "for convolutions") for name in ("outputs", "bias", "clamps", "scales", "x_zero_point")),
    (
        POOL | {"operation": AVERAGE_POOL, "x_type": INT8, "out_type": INT8},
        {"x_shape": (1, 200, 200, 1), "windows": [{"kernel": 200}] * 2},
        "up to 32768",
    ),
    (ROWS, window(), "no windows"),
    (ROWS, {"x_type": INT8, "out_type": INT8}, "softmax, x_type"),
]


def assert_refused(library, words, function, arguments, untouched):
    """The slots that are `untouched` are watched from their start."""
    before = [library.guest.fetch(slot(name), 2048) for name in untouched]
    with pytest.raises(Refusal, match=re.escape(words)):
        library.call(function, *arguments)
    assert [library.guest.fetch(slot(name), 2048) for name in untouched] == before


def test_the_layers_that_are_spoilt_below_are_valid(library):
    shapes = [tuple(library.measure(layer).out_shape) for layer in (FLOATS, SUMS, SCALED, POOL, ROWS)]
    assert shapes == [(1, 3, 3, 6)] * 3 + [(1, 4, 4, 4), X.shape]
    assert POOL["operation"] == MAX_POOL


@pytest.mark.parametrize(("valid", "changes", "words"), BAD_LAYERS, ids=[words for *_, words in BAD_LAYERS])
def test_bad_layers(library, valid, changes, words):
    layer = library.describe(valid | changes)
    assert_refused(library, words, "dispatch_measure", (layer, slot("out")), ["out"])
    arguments = layer, slot("packed"), 1 << 20, slot("scratch"), 1 << 20
    assert_refused(library, words, "dispatch_prepare", arguments, ["packed", "scratch"])


def test_bad_arguments_of_measure_and_prepare(library):
    sizes, w = library.measure(FLOATS), library.guest.write(slot("w"), W.tobytes())
    layer = library.describe(FLOATS | {"w": w})
    assert_refused(library, "layer is NULL", "dispatch_measure", (0, slot("out")), ["out"])
    assert_refused(library, "sizes is NULL", "dispatch_measure", (layer, 0), [])
    valid = {"layer": layer, "plan": slot("packed"), "plan_bytes": sizes.plan_bytes}
    valid |= {"scratch": slot("scratch"), "scratch_bytes": sizes.scratch_bytes}
    library.guest.poison(slot("packed"), sizes.plan_bytes)
    for changes, words in (
        *(({name: 0}, f"{name} is NULL") for name in ("layer", "plan", "scratch")),
        *(({name: valid[name] - 1}, f"{name} is less") for name in ("plan_bytes", "scratch_bytes")),
        ({"scratch": slot("packed") + sizes.plan_bytes - 1}, "scratch overlaps"),
        *(({name: w + W.nbytes - 1}, f"{name} overlaps the layer") for name in ("plan", "scratch")),
    ):
        assert_refused(library, words, "dispatch_prepare", (valid | changes).values(), ["packed", "scratch"])
    for adjacent in (slot("packed") + sizes.plan_bytes, w + W.nbytes):
        library.call("dispatch_prepare", *(valid | {"scratch": adjacent}).values())


def test_bad_arguments_of_run(library):
    plan, sizes = library.prepare(FLOATS | {"residual_type": FLOAT32, "parts": 2})
    valid = {"plan": plan, "part": 1, **{name: slot(name) for name in ("x", "residual", "out", "scratch")}}
    valid["scratch_bytes"] = sizes.scratch_bytes
    moved = library.guest.write(slot("w") + plan % 128, library.guest.fetch(plan, sizes.plan_bytes))
    library.guest.poison(slot("bias"), sizes.plan_bytes)
    for changes, words in (
        *(({name: 0}, f"{name} is NULL") for name in ("plan", "x", "residual", "out", "scratch")),
        *(({name: slot(name) + 2}, f"{name} is not aligned") for name in ("x", "residual", "out")),
        *(({"plan": address}, "not made by dispatch_prepare") for address in (moved, slot("bias"))),
        *(({"part": part}, "part must") for part in (-1, 2)),
        ({"scratch_bytes": sizes.scratch_bytes - 1}, "scratch_bytes"),
        *(({"out": address}, "out overlaps") for address in (slot("x") + X.nbytes - 4, slot("residual"), plan & ~3)),
        ({"x": slot("out") + sizes.out_bytes - 4}, "out overlaps"),
        ({"scratch": slot("x")}, "scratch overlaps x"),
        ({"scratch": slot("out")}, "scratch overlaps out"),
    ):
        assert_refused(library, words, "dispatch_run", (valid | changes).values(), ["out", "scratch", "x"])
    library.call("dispatch_run", *(valid | {"out": slot("x") + X.nbytes}).values())
    valid["plan"], sizes = library.prepare(FLOATS | {"parts": 2})
    assert_refused(library, "residual must be NULL", "dispatch_run", valid.values(), ["out"])


def test_extreme_sizes_are_measured_or_refused(library):
    rng, extremes, accepted = np.random.default_rng(0), [1] * 9 + [2, 3, 255, 2**12, 2**16 + 1, 2**24, MOST], 0
    for _ in range(500):
        sizes = rng.choice(extremes, 15).tolist()
        layer = [FLOATS, SUMS, POOL][rng.integers(3)] | {"x_shape": sizes[:4], "parts": int(rng.choice([0, 3, 1024]))}
        if layer["operation"] == MAX_POOL:
            layer["windows"] = [(kernel, stride, 0, kernel - 1) for kernel, stride in (sizes[4:6], sizes[6:8])]
        else:
            groups = sizes[3] if rng.random() < 0.3 else 1
            layer |= {"windows": [sizes[4:9], sizes[9:14]], "outputs": max(sizes[14], groups), "groups": groups}
        try:
            found = library.measure(layer)
        except Refusal:
            continue
        accepted += 1
        assert found.out_bytes == 4 * math.prod(found.out_shape) and min(found.out_shape) > 0, layer
        assert all(0 < size <= MOST for size in (found.out_bytes, found.plan_bytes, found.scratch_bytes)), layer
    assert accepted > 50
