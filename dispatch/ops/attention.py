"""attention."""

from __future__ import annotations

from typing import Any

import numpy as np

from dispatch.calling.operands import View, adapt
from dispatch.calling.operators import operator
from dispatch.calling.requests import Binding, Given, Request, Result
from dispatch.core.arrays import Array, Shape
from dispatch.core.dtypes import at_least_float32, is_float, native_order
from dispatch.ops.arguments import flag, real_number
from dispatch.problems import AttentionProblem


def _heads(shape: Shape) -> int:
    return shape[-3] if len(shape) > 2 else 1


def _result_shape(q: Shape, k: Shape, v: Shape) -> Shape:
    shapes = f"q has shape {q}, k {k} and v {v}"
    if min(map(len, (q, k, v))) < 2:
        raise ValueError(f"attention needs arrays of [..., heads, length, size]: {shapes}")
    if q[-1] != k[-1] or k[-2] != v[-2]:
        raise ValueError(f"q and k must have the same size, and k and v the same length: {shapes}")
    if _heads(k) != _heads(v) or (_heads(q) % _heads(k) if _heads(k) else _heads(q)):
        raise ValueError(f"k and v must have the same number of heads, which divides that of q: {shapes}")
    try:
        batch = np.broadcast_shapes(q[:-3], k[:-3], v[:-3])
    except ValueError:
        raise ValueError(f"the axes before the heads do not broadcast: {shapes}") from None
    return (*batch, _heads(q), q[-2], v[-1])[-max(map(len, (q, k, v))) :]


def _check_mask(mask: Array, scores: Shape) -> None:
    if mask.dtype.kind != "b" and not is_float(mask.dtype):
        raise TypeError(f"mask must be bool, or floats to add, not {mask.dtype}")
    if mask.ndim > len(scores) or any(
        size not in (1, whole) for size, whole in zip(mask.shape[::-1], scores[::-1], strict=False)
    ):
        raise ValueError(f"a mask of shape {mask.shape} does not broadcast to the scores' shape {scores}")


def _from_line(operands: list[Array], options: dict[str, Any]) -> list[Any]:
    """With two shapes, the values are like the keys."""
    return [*operands[:2], operands[-1]]


@operator("attention", operands=2, data=("q", "k", "v"), bias="v", residual="mask", w_varies=True, from_line=_from_line)
def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    out: Array = None,
    impl: str | None = None,
) -> Request:
    """`softmax(q @ k.mT * scale + mask) @ v` on `[..., heads, length, size]`, as `scaled_dot_product_attention`.

    A bool mask is True where a key takes part. `k` and `v` may have fewer heads, dividing those of `q`.
    `mask` broadcasts to `[..., heads, queries, keys]`. The result has the shape of `q`, with the last axis of `v`.

    >>> q, k, v = numpy.ones((4, 5, 8)), numpy.ones((2, 7, 8)), numpy.ones((2, 7, 3))
    >>> dispatch.attention(q, k, v).shape
    (4, 5, 3)
    """
    given = Given(q, k, v, mask, names=("q", "k", "v", "mask"))
    if given.prepacked:
        raise TypeError("k cannot be prepacked")
    q, k, v, mask = given.x, given.w, given.bias, given.residual
    types = [None if each is None else native_order(each.dtype) for each in (q, k, v)]
    if not (is_float(q.dtype) and len(set(types)) == 1):
        raise TypeError(f"attention needs q, k and v of one float type, not {', '.join(map(str, types))}")
    shape, sum_type = _result_shape(q.shape, k.shape, v.shape), at_least_float32(native_order(q.dtype))
    (x, x_adapter), (w, w_adapter), (values, v_adapter) = map(adapt, (q, k, v))
    masking, mask_adapter = None, None
    if mask is not None:
        _check_mask(mask, (*shape[:-1], k.shape[-2]))
        cast = sum_type if mask.dtype.itemsize > sum_type.itemsize else None
        masking, mask_adapter = adapt(mask, None if mask.ndim else View((-1,)), cast)
    # Heads that are a view of [..., length, heads, size] give a result that is one too.
    order = tuple(x.slowest_first())
    is_like_q = x.is_dense(order) and order[-1] == q.ndim - 1 == len(shape) - 1
    result = Result(shape, x.dtype, order if is_like_q else None)
    problem = AttentionProblem(
        **given.context(),
        op="attention",
        x=x,
        w=w,
        v=values,
        mask=masking,
        out=result.operand(),
        sum_type=sum_type,
        is_causal=flag("is_causal", is_causal),
        scale=None if scale is None else real_number("scale", scale),
    )
    return given.request(Binding(problem, result, x_adapter, w_adapter, v_adapter, mask_adapter), out, impl)
