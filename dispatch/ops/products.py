"""What convolutions and matrix products validate alike: types, `quant`, bias, residual and activation."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from dispatch.calling.operands import Adapter, adapt, element_strides, is_addressable
from dispatch.calling.requests import Binding, Given, Result
from dispatch.core import dtypes
from dispatch.core.arrays import Array
from dispatch.core.dtypes import FLOAT32, INT32, DType, is_8_bit, is_float, is_integer, native_order
from dispatch.core.quant import Quant
from dispatch.problems import SMOOTH_ACTIVATIONS, Epilogue, ProductProblem
from dispatch.problems.base import keeps_narrow_bias
from dispatch.problems.implementation import Clamp

Activation: TypeAlias = str | Sequence[float] | None


def _requested_type(dtype: Any) -> DType | None:
    try:
        requested = None if dtype is None else native_order(np.dtype(dtype))
    except (TypeError, ValueError, SyntaxError):  # NumPy parses a name with a comma as Python
        raise TypeError(f"dtype must be a NumPy type, not {dtype!r}") from None
    if requested is not None and not dtypes.is_numeric(requested):
        raise TypeError(f"dtype must be a numeric type of NumPy's or bfloat16, not {requested}")
    return requested


def sum_and_result_types(given: Given, dtype: Any) -> tuple[DType, DType]:
    x, w, requested = native_order(given.x.dtype), native_order(given.w.dtype), _requested_type(dtype)
    if given.quant is None:
        return dtypes.product_types(x, w, requested)
    if not (is_integer(x) and is_integer(w)):
        raise ValueError(f"quant needs integer operands, not {x} and {w}")
    if given.quant._scale is None:
        if requested is not None and requested != INT32:
            raise ValueError(f"a quant with no scale gives int32, so dtype cannot be {requested}")
        return INT32, INT32
    if requested is not None and requested != FLOAT32 and not is_8_bit(requested):
        raise ValueError(f"a quant with a scale gives float32, int8 or uint8, so dtype cannot be {requested}")
    return INT32, FLOAT32 if requested is None else requested


def _check_quant(quant: Quant, given: Given, result: DType, channels: int) -> None:
    for name, values in (("scale", quant._scale), ("w_zero_point", quant._w_zero_point)):
        if values is not None and values.shape not in ((), (channels,)):
            raise ValueError(f"{name} has {len(values)} values, but there are {channels} output channels")
    owners = {"x_zero_point": given.x.dtype, "w_zero_point": given.w.dtype, "out_zero_point": result}
    if given.residual is not None:
        owners["residual_zero_point"] = given.residual.dtype
    for name, dtype in owners.items():
        if is_integer(dtype):
            limits, points = np.iinfo(dtype), np.ravel(getattr(quant, f"_{name}"))
            if outside := [point for point in points.tolist() if not limits.min <= point <= limits.max]:
                raise ValueError(f"{name} is {outside[0]}, outside {dtype}'s range of {limits.min} to {limits.max}")


def _check_addend(name: str, addend: DType, sum_type: DType) -> None:
    def breadth(dtype: DType) -> int:
        return "bifc".index("f" if is_float(dtype) else dtype.kind.replace("u", "i"))

    if breadth(addend) > breadth(sum_type):
        raise TypeError(f"{name} of type {addend} cannot be added to a sum of type {sum_type}")


def _bias_adapter(bias: Array, sum_type: DType, channels: int) -> Adapter:
    if bias.shape != (channels,):
        raise ValueError(f"bias has shape {bias.shape}, but there are {channels} output channels")
    _check_addend("bias", bias.dtype, sum_type)
    return adapt(bias, dtype=sum_type, copy=not bias.flags.c_contiguous)[1]


def _residual_adapter(given: Given, result: Result, sum_type: DType, scaled: bool) -> tuple[DType, Adapter]:
    residual, dtype = given.residual, native_order(given.residual.dtype)
    if residual.shape != result.shape:
        raise ValueError(f"residual has shape {residual.shape}, but the result has shape {result.shape}")
    added_as = FLOAT32 if scaled and is_float(dtype) else sum_type
    _check_addend("residual", dtype, added_as)
    # Kernels widen these as they read them, which saves a pass.
    if not (dtype == result.dtype or (added_as == INT32 and is_8_bit(dtype))):
        dtype = added_as
    if residual.dtype == dtype and is_addressable(residual) and element_strides(residual) == result.strides:
        return dtype, result.view
    device = given.device
    allocate = result._replace(dtype=dtype).allocator(device)

    def conform(array: Array) -> Array:
        copy = allocate()
        with np.errstate(all="ignore"):
            device.assign(copy, array)
        return copy if result.view is None else result.view(copy)

    return dtype, conform


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _within_floats(bound: Any) -> Any:
    """Python refuses to convert an integer beyond every float. As a bound it is infinite."""
    if abs(bound) <= sys.float_info.max:
        return bound
    return math.inf if bound > 0 else -math.inf


def _clamp(bounds: Any, acts_on: DType) -> tuple[float, float]:
    pair = bounds.tolist() if isinstance(bounds, np.ndarray) else bounds
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(map(_is_number, pair))):
        names = ", ".join(map(repr, ("relu", *SMOOTH_ACTIVATIONS)))
        error = ValueError if isinstance(pair, str | tuple | list) else TypeError
        raise error(f"activation must be None, a (low, high) pair of numbers or one of {names}, not {bounds!r}")
    low, high = (bound.item() if isinstance(bound, np.generic) else bound for bound in pair)
    if not low <= high:
        raise ValueError(f"activation must have low <= high, not {low} and {high}")
    low, high = _within_floats(low), _within_floats(high)
    if not is_integer(acts_on):
        return float(low), float(high)
    if any(math.isfinite(bound) and bound != int(bound) for bound in (low, high)):
        raise ValueError(f"activation clamps a sum of type {acts_on}, so it needs whole bounds, not {low} and {high}")
    limits = np.iinfo(acts_on)
    return int(min(max(low, limits.min), limits.max)), int(min(max(high, limits.min), limits.max))


def _activation(activation: Any, given: Given, acts_on: DType) -> tuple[str | None, Clamp]:
    if activation is None:
        return None, None
    if acts_on.kind in "bc":
        raise TypeError(f"activation {activation!r} has no meaning for a sum of type {acts_on}")
    name = activation.lower() if isinstance(activation, str) else None
    if name in SMOOTH_ACTIVATIONS:
        if not (is_float(given.x.dtype) or is_float(given.w.dtype)):
            raise ValueError(f"activation {name!r} needs float operands, not {given.x.dtype} and {given.w.dtype}")
        return name, None
    return ("relu", _clamp((0, math.inf), acts_on)) if name == "relu" else ("clamp", _clamp(activation, acts_on))


def bind_product(
    problem_type: Callable[..., ProductProblem],
    given: Given,
    result: Result,
    sum_type: DType,
    adapters: tuple[Adapter, Adapter],
    channels: int,
    activation: Any,
    **fields: Any,
) -> Binding:
    """Validate the epilogue, and complete a problem whose operator has worked out the other `fields`."""
    quant = given.quant
    scaled = quant is not None and quant._scale is not None
    if quant is not None:
        _check_quant(quant, given, result.dtype, channels)
    bias, narrow_bias = None, False
    if given.bias is not None:
        narrow_bias = keeps_narrow_bias(given.device, result.dtype) and given.bias.dtype == result.dtype
        bias = _bias_adapter(given.bias, result.dtype if narrow_bias else sum_type, channels)
    residual_type, residual = (None, None)
    if given.residual is not None:
        residual_type, residual = _residual_adapter(given, result, sum_type, scaled)
    name, clamp = _activation(activation, given, FLOAT32 if scaled else sum_type)
    problem = problem_type(
        **given.context(),
        **fields,
        out=result.operand(),
        sum_type=sum_type,
        prepacked=given.prepacked,
        epilogue=Epilogue(given.bias is not None, residual_type, name, quant is not None, scaled, narrow_bias),
    )
    return Binding(problem, result, *adapters, bias, residual, clamp)
