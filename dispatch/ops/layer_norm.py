"""layer_norm."""

from __future__ import annotations

from typing import Any

from dispatch.calling.operands import adapt, adapt_densely
from dispatch.calling.operators import operator, step
from dispatch.calling.requests import Binding, Given, Request, Result
from dispatch.core.arrays import Array, phantom
from dispatch.core.dtypes import at_least_float32, is_float
from dispatch.ops.arguments import real_number
from dispatch.problems import LayerNormProblem
from dispatch.problems.elementwise import DEFAULT_EPS


def _from_line(operands: list[Array], options: dict[str, Any]) -> list[Any]:
    (x,) = operands
    row = phantom(x.shape[-1:], at_least_float32(x.dtype))
    return [x, *(row if options.pop(name, False) else None for name in ("weight", "bias"))]


def _request(given: Given, eps: float, keeps_mean: bool, out: Array, impl: str | None) -> Request:
    if not is_float(given.x.dtype):
        raise TypeError(f"layer_norm needs x of floats, not {given.x.dtype}")
    if given.prepacked:
        raise TypeError("the weight of layer_norm cannot be prepacked")
    if not given.x.ndim or eps < 0:
        raise ValueError(f"layer_norm needs x with an axis and eps of at least 0, not shape {given.x.shape} and {eps}")
    operand, adapter, order = adapt_densely(given.x, keeps_rows=True)
    sum_type, adapters = at_least_float32(operand.dtype), []
    for name, row in (("weight", given.w), ("bias", given.bias)):
        if row is not None and row.shape != operand.shape[-1:]:
            raise ValueError(f"{name} must have shape {operand.shape[-1:]}, as the last axis of x, not {row.shape}")
        if row is not None and row.dtype.kind == "c":
            raise TypeError(f"{name} must be real, not {row.dtype}")
        adapters.append(None if row is None else adapt(row, dtype=sum_type, copy=not row.flags.c_contiguous)[1])
    problem = LayerNormProblem(
        **given.context(),
        op="layer_norm",
        x=operand,
        out=operand,
        sum_type=sum_type,
        has_weight=given.w is not None,
        has_bias=given.bias is not None,
        eps=eps,
        keeps_mean=keeps_mean,
    )
    result = Result(operand.shape, operand.dtype, order)
    return given.request(Binding(problem, result, adapter, w=adapters[0], bias=adapters[1]), out, impl)


@operator("layer_norm", second="weight", from_line=_from_line)
def layer_norm(
    x: Array,
    weight: Array = None,
    bias: Array = None,
    *,
    eps: float = DEFAULT_EPS,
    out: Array = None,
    impl: str | None = None,
) -> Request:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, over the last axis.

    `x` and the result are `[..., N]`, and `weight` and `bias` have N values.

    >>> dispatch.layer_norm([[1.0, 3.0]]).round(3)
    array([[-1.,  1.]])
    """
    return _request(Given(x, weight, bias, names=("x", "weight")), real_number("eps", eps), False, out, impl)


@step("rms_norm", second="weight")
def rms_norm(x: Array, weight: Array, eps: float) -> Request:
    return _request(Given(x, weight, names=("x", "weight")), eps, True, None, None)
