"""attention, layer_norm, quantize and dequantize."""

import os
import tracemalloc

import numpy as np
import pytest

import dispatch
from dispatch.calling.operators import describe
from dispatch.cli.lines import read_line
from support.command import data, store_folder  # noqa: F401

from . import model_steps
from .layer_calls import OPS, attention_of, random_call

CALLS = int(os.environ.get("DISPATCH_TEST_EXAMPLES", 150))
impls = pytest.mark.parametrize("impl", ["native", "reference"])
rng = np.random.default_rng(0)
Q, ROWS = rng.standard_normal((2, 4, 9, 8), np.float32), rng.standard_normal((5, 8), np.float32)


@pytest.mark.parametrize("op", OPS)
def test_like_the_definition_on_any_number_of_threads(op):
    for seed in range(CALLS):
        call, results = random_call(op, seed), []
        for threads in (1, 3):
            with dispatch.config(threads=threads):
                results.append(call.run(impl="native"))
        out = np.empty_like(results[0], order="F")
        assert call.run(out=out) is out
        call.check(*results, out, call.run(), call.run(impl="reference"))
        assert results[0].tobytes() == results[1].tobytes(), call


@pytest.mark.parametrize("op", OPS)
def test_lines_read_back(op):
    for seed in range(CALLS // 3):
        call = random_call(op, seed, scale=0.3)
        problem = describe(getattr(dispatch, op), *call.args, **call.options).binding.problem
        assert read_line(problem.line()).problem == problem, problem.line()


@pytest.mark.parametrize(
    ("line", "macs"),
    [
        ("attention 2x8x30x16 2x2x50x16 2x2x50x24 --mask 2x1x1x50 --is-causal", 2 * 8 * 30 * 50 * 40),
        ("attention 4x1x16 4x50x16 --mask 50 --mask-dtype float32 --dtype float16", 4 * 50 * 32),
        ("layer_norm 30x100 --weight --bias --eps 1e-12", 0),
        ("quantize 30x100 --axis 0 --dtype float32,int8", 0),
        ("dequantize 30x100 --dtype uint8", 0),
    ],
)
def test_lines_are_counted_and_pass_their_checks(line, macs):
    (row,) = data("tune", line)["rows"]
    assert row["macs"] == macs and all(each["seconds"] for each in row["candidates"]) and row["source"] == "stored"


def test_like_pytorch():
    torch = pytest.importorskip("torch")
    k, mask = rng.standard_normal((2, 2, 13, 8), np.float32), rng.random((9, 13)) < 0.5
    mask[4] = False
    for arrays, options in (((Q, k, k, mask), {}), ((Q, k, k), {"is_causal": True, "scale": 0.7})):
        attention = torch.nn.functional.scaled_dot_product_attention
        expected = attention(*map(torch.from_numpy, arrays), **options, enable_gqa=True)
        np.testing.assert_allclose(dispatch.attention(*arrays, **options), expected, atol=1e-6)
    expected = torch.nn.functional.layer_norm(torch.from_numpy(Q), (8,), *map(torch.from_numpy, ROWS[:2]))
    np.testing.assert_allclose(dispatch.layer_norm(Q, *ROWS[:2]), expected, atol=1e-5)


def test_a_known_class_checks_and_follows_each_new_size():
    def arrays(heads, groups, queries, keys, masked):
        shapes = ((2, heads, queries, 8), (2, groups, keys, 8), (2, groups, keys, 6), (queries, masked))
        return [rng.standard_normal(shape) for shape in shapes]

    for sizes in ((4, 2, 9, 7, 7), (6, 3, 40, 300, 300), (9, 3, 2, 5, 5)):
        operands = arrays(*sizes)
        np.testing.assert_allclose(dispatch.attention(*operands), attention_of(*operands), atol=1e-13)
    for sizes, cause in (((4, 3, 9, 7, 7), "divides"), ((4, 2, 9, 7, 8), "does not broadcast")):
        with pytest.raises(ValueError, match=cause):
            dispatch.attention(*arrays(*sizes))
    for weights in ((ROWS[0],), (None, ROWS[0])):
        dispatch.layer_norm(ROWS, *weights)
        with pytest.raises(ValueError, match="must have shape"):
            dispatch.layer_norm(np.ones((5, 9), np.float32), *weights)
    dispatch.quantize(ROWS, 0.5, 3)
    with pytest.raises(ValueError, match="between 0 and 255"):
        dispatch.quantize(ROWS, 0.5, 256)
    with pytest.raises(ValueError, match="finite and not 0"):
        dispatch.quantize(ROWS, 0.0, 3)


@impls
@pytest.mark.parametrize("queries", [1, 40])
def test_a_wholly_masked_row_is_zeros_and_a_nan_stays_in_its_row(impl, queries):
    q, k = rng.standard_normal((2, 3, queries, 8), np.float32), rng.standard_normal((2, 3, 300, 8), np.float32)
    mask = np.ones((2, 1, 1, 300), bool)
    mask[0], mask[1, ..., :200], q[1, 2, 0, 0] = False, False, np.nan
    result = dispatch.attention(q, k, k, mask, impl=impl)
    assert not result[0].any() and np.isnan(result[1, 2, 0]).all() and np.isnan(result).sum() == 8


@pytest.mark.parametrize("queries", [1, 20])
def test_long_sums_do_not_drift(queries):
    v = np.full((10**6, 4), 0.1, np.float32)
    np.testing.assert_allclose(dispatch.attention(v[:queries], v, v), 0.1, 4e-5)
    x = np.tile(np.float32([1000.25, 999.75]), 10**6)
    np.testing.assert_allclose(dispatch.layer_norm(x, eps=0), np.sign(x - 1000), 4e-6)


@impls
def test_a_layer_norm_of_neighbouring_floats_whose_mean_is_no_float(impl):
    x = np.array([5, np.nextafter(5, 6)])
    np.testing.assert_allclose(dispatch.layer_norm(x, eps=0, impl=impl), [-1, 1], 1e-13)


@impls
def test_no_whole_score_matrix_is_held(impl):
    q = rng.standard_normal((8000, 4), np.float32)
    tracemalloc.start()
    dispatch.attention(q, q, q, impl=impl)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 8000**2 / 3


def test_heads_that_are_views_give_a_result_that_is_one():
    heads = rng.standard_normal((2, 9, 4, 8)).swapaxes(1, 2)
    assert dispatch.attention(heads, heads, heads).swapaxes(1, 2).flags.c_contiguous


def test_empty_arrays():
    assert not dispatch.attention(Q, Q[:, :, :0], Q[:, :, :0]).any()
    assert dispatch.attention(Q[:, :, :0], Q, Q).shape == (2, 4, 0, 8)
    np.testing.assert_allclose(dispatch.attention(Q[..., :0], Q[..., :0], Q)[:, :, 0], Q.mean(2), atol=1e-6)
    assert dispatch.layer_norm(Q[..., :0]).shape == dispatch.quantize(Q[..., :0], [], axis=3).shape == (2, 4, 9, 0)


@impls
def test_quantize_rounds_ties_to_even_and_saturates(impl):
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, np.inf, -np.inf, np.nan])
    assert dispatch.quantize(x, 1, 10, impl=impl).tolist() == [10, 12, 12, 10, 8, 255, 0, 255, 0, 0]
    assert dispatch.quantize(np.float32(7), 2, dtype="i1", impl=impl) == 4
    assert dispatch.dequantize(np.int32([2**31 - 1, -7]), 0.5, impl=impl).tolist() == [2.0**30, -3.5]


def test_float64_is_quantized_in_float64():
    assert dispatch.quantize([0.5 + 1e-12, 0.5], 1).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("code", "error", "cause"),
    [
        ("attention(q, q, q.astype('f8'))", TypeError, "one float type"),
        ("attention(q, q, None)", TypeError, "one float type"),
        ("attention(q, q, q, np.ones((9, 9), int))", TypeError, "mask must be bool"),
        ("attention(q, q[..., :5], q)", ValueError, "same size"),
        ("attention(q[0, 0, 0], q, q)", ValueError, "heads, length, size"),
        ("attention(q, q, q, scale=np.nan)", ValueError, "scale must be finite"),
        ("attention(q, q, q, is_causal='yes')", TypeError, "True or False"),
        ("layer_norm(np.arange(4))", TypeError, "floats"),
        ("layer_norm(q, eps=-1)", ValueError, "at least 0"),
        ("layer_norm(q, np.ones((1, 8)))", ValueError, "weight must have shape"),
        ("quantize(q, [1.0, 2.0])", ValueError, "unless there is an axis"),
        ("quantize(q, [1.0, 2.0], axis=1)", ValueError, "or 4 of them"),
        ("quantize(q, 1.0, 0.5)", TypeError, "zero_point whole"),
        ("quantize(q, 1.0, dtype='i4')", TypeError, "dtype must be one of"),
        ("quantize(q, 1e-60)", ValueError, "not 0 as a float32"),
        ("dequantize(q, 1.0)", TypeError, "dequantize needs x of"),
        ("dequantize(np.int32([1]), 1.0, 1)", ValueError, "between 0 and 0"),
    ],
)
def test_bad_input_names_the_cause(code, error, cause):
    with pytest.raises(error, match=cause):
        eval(f"dispatch.{code}", {"dispatch": dispatch, "np": np, "q": Q})


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5000, 1), (2, 33, 17), (1, 700, 300), (70, 40, 64)])
def test_the_steps_of_models(shape):
    for seed in range(4):
        model_steps.check(np.random.default_rng(seed), *shape)
        model_steps.check_copy(np.random.default_rng(seed), *shape)
