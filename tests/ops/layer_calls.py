"""Seeded calls to attention, layer_norm, quantize and dequantize, and their answers from the definitions."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

import dispatch
from dropin.calls import pick

OPS = ("attention", "layer_norm", "quantize", "dequantize")
FLOATS = (np.float32, np.float32, np.float32, np.float64, np.float16, ml_dtypes.bfloat16)


class Call(NamedTuple):
    op: str
    args: tuple
    options: dict
    expected: np.ndarray  # in float64, if the result is rounded
    dtype: np.dtype

    def __repr__(self):
        shown = (
            f"{each.dtype}{each.shape} by {each.strides}" if hasattr(each, "strides") else each for each in self.args
        )
        return f"{self.op}({list(shown)}, {self.options})"

    def run(self, **more):
        return getattr(dispatch, self.op)(*self.args, **self.options, **more)

    def check(self, *results):
        for result in results:
            assert (result.shape, result.dtype) == (self.expected.shape, self.dtype), self
            if "quantize" in self.op:
                np.testing.assert_array_equal(result, self.expected, repr(self))
            else:
                tolerance = {8: 1e-13, 4: 1e-5, 2: float(ml_dtypes.finfo(self.dtype).eps)}[self.dtype.itemsize]
                largest = max(abs(self.expected).max(initial=0), 1)
                np.testing.assert_allclose(
                    result.astype("f8"), self.expected, 0, tolerance * largest, err_msg=repr(self)
                )


def _placed(rng, values):
    """The same values in some other memory."""
    order = pick(rng, *[np.arange(values.ndim)] * 2, rng.permutation(values.ndim))
    if values.ndim > 2 and rng.random() < 0.3:
        order = np.array([*range(values.ndim - 3), -2, -3, -1]) % values.ndim
    moved = values.transpose(order).copy()
    if values.ndim and rng.random() < 0.2:
        moved = pick(rng, np.concatenate([moved, moved], -1)[..., : moved.shape[-1]], np.flip(np.flip(moved).copy()))
    return moved.transpose(np.argsort(order))


def _size(rng, most):
    return int(pick(rng, 1, rng.integers(1, 6), *rng.integers(1, max(int(most), 1) + 1, 3)))


def attention_of(q, k, v, mask=None, is_causal=False, scale=None):
    q, k, v = (each.astype("f8") for each in (q, k, v))
    if k.ndim > 2:
        k, v = (np.repeat(each, q.shape[-3] // each.shape[-3], -3) for each in (k, v))
    scores = q @ k.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = scores + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype("f8"))
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    powers = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e300))
    return powers @ v / np.maximum(powers.sum(-1, keepdims=True), 1e-300)


def _attention(rng, scale):
    dtype, batch = np.dtype(pick(rng, *FLOATS)), [_size(rng, 3) % 3 + 1 for _ in range(pick(rng, 0, 1, 1, 2))]
    queries, keys, size = _size(rng, 150 * scale), _size(rng, 300 * scale), _size(rng, 80 * scale)
    groups, sharing = pick(rng, 1, 2, 3), pick(rng, 1, 1, 2, 5)
    heads = ([], []) if not batch and rng.random() < 0.3 else ([groups * sharing], [groups])
    shared = [pick(rng, each, each, 1) for each in batch]
    shapes = [[*batch, *heads[0], queries, size], [*shared, *heads[1], keys, size]]
    shapes.append([*shared, *heads[1], keys, pick(rng, size, _size(rng, 80 * scale))])
    args = [_placed(rng, rng.standard_normal(shape).astype(dtype)) for shape in shapes]
    if rng.random() < 0.6:
        shape = [pick(rng, each, each, 1) for each in (*shapes[0][:-1], keys)][rng.integers(len(shapes[0]) + 1) :]
        is_open = np.asarray(rng.random(shape) < pick(rng, 0.8, 0.8, 0.05))
        added = np.where(is_open, rng.standard_normal(shape), -np.inf).astype(pick(rng, dtype, "f4", "f8"))
        args.append(_placed(rng, pick(rng, is_open, added)))
    options = {"is_causal": rng.random() < 0.3, "scale": pick(rng, None, None, 0.125, -0.25)}
    return Call("attention", tuple(args), options, attention_of(*args, **options), dtype)


def _shape(rng, scale):
    rank = pick(rng, 1, 2, 3, 4)
    return [_size(rng, scale * (5000, 300, 40, 16)[rank - 1]) for _ in range(rank)]


def _layer_norm(rng, scale):
    dtype, shape, eps = np.dtype(pick(rng, *FLOATS)), _shape(rng, scale), pick(rng, 1e-5, 1e-3, 0.1)
    x = _placed(rng, (rng.standard_normal(shape) + pick(rng, 0, 5)).astype(dtype))
    weight, bias = (_placed(rng, rng.standard_normal(shape[-1:]).astype(pick(rng, dtype, "f4"))) for _ in range(2))
    weight, bias, wide = pick(rng, weight, weight, None), pick(rng, bias, bias, None), x.astype("f8")
    wide = wide - wide[..., :1]  # or a small variance would magnify the rounding of the mean
    expected = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(wide.var(-1, keepdims=True) + eps)
    expected = expected * (1 if weight is None else weight.astype("f8")) + (0 if bias is None else bias.astype("f8"))
    return Call("layer_norm", (x, weight, bias), {"eps": eps}, expected, dtype)


def _quantization(rng, op, scale):
    dtype, shape = np.dtype(pick(rng, "u1", "i1", "u2", "i2")), _shape(rng, scale)
    axis, limits = pick(rng, None, int(rng.integers(-len(shape), len(shape)))), np.iinfo(dtype)
    count, spread = ((), ()) if axis is None else ((shape[axis],), [-1] + [1] * (len(shape) - 1 - axis % len(shape)))
    steps = rng.choice([0.5, 0.1, 1e-3, 3.7], count).astype("f4")
    zero = rng.integers(limits.min, limits.max, count, dtype, endpoint=True)
    parameters = (float(steps), int(zero)) if axis is None and rng.random() < 0.5 else (steps, zero)
    steps, zero = np.reshape(steps, spread), np.reshape(zero, spread).astype("i8")
    if op == "dequantize":
        x = _placed(rng, rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
        return Call(op, (x, *parameters), {"axis": axis}, (x - zero).astype("f4") * steps, np.dtype("f4"))
    x = _placed(rng, (rng.integers(-900, 900, shape) / 4).astype(pick(rng, *FLOATS[:3], *FLOATS[4:])))  # many are ties
    expected = np.clip(np.rint(x.astype("f4") / steps) + zero, limits.min, limits.max)
    return Call(op, (x, *parameters), {"axis": axis, "dtype": dtype}, expected, dtype)


def random_call(op, seed, scale=1):
    rng = np.random.default_rng([seed, OPS.index(op)])
    if "quantize" in op:
        return _quantization(rng, op, scale)
    return _attention(rng, scale) if op == "attention" else _layer_norm(rng, scale)
