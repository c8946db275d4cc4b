"""quantize and dequantize."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dispatch.calling.operands import adapt, adapt_densely, as_numbers
from dispatch.calling.operators import operator, step
from dispatch.calling.requests import Binding, Given, Request, Result
from dispatch.core.arrays import Array
from dispatch.core.dtypes import FLOAT32, INT32, DType, at_least_float32, is_float, is_integer, native_order
from dispatch.devices import CPU, Device, device_of
from dispatch.ops.arguments import axis_of
from dispatch.problems import QuantizeProblem, RangeProblem

QUANTIZED = tuple(map(np.dtype, ("uint8", "int8", "uint16", "int16")))


def _on_the_host(name: str, value: Any, channels: int | None) -> Array:
    """As in a `Quant`, these are a few numbers that are checked, so a GPU would have to stop and send them."""
    if device_of(array := as_numbers(name, value)) is not CPU:
        raise TypeError(f"{name} must be a number or a NumPy array, even for a GPU: pass {name}.get()")
    if array.ndim > 1 or array.size not in (1, channels):
        wanted = "one number, unless there is an axis" if channels is None else f"one number or {channels} of them"
        raise ValueError(f"{name} must be {wanted}, not of shape {array.shape}")
    return array


def _scales(device: Device, channels: int, dtype: DType, scale: Array) -> Array:
    with np.errstate(over="ignore"):
        scales = np.full(channels, scale, dtype)
    if not (np.isfinite(scales) & (scales != 0)).all():
        raise ValueError(f"scale must be finite and not 0 as a {dtype}, not {scale}")
    return device.xp.asarray(scales)


def _zero_points(device: Device, channels: int, dtype: DType, zero_point: Array) -> Array:
    low, high = (0, 0) if dtype == INT32 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if zero_point is not None and zero_point.size and not low <= int(zero_point.min()) <= int(zero_point.max()) <= high:
        raise ValueError(f"a zero point of {dtype} must be between {low} and {high}, not {zero_point}")
    return device.xp.asarray(np.full(channels, 0 if zero_point is None else zero_point, np.int32))


def _request(
    op: str, given: Given, parameters: tuple[Any, Any], axis: Any, dtype: DType, out: Any, impl: Any
) -> Request:
    if axis is not None:
        axis = axis_of(op, axis, given.x.ndim)
    channels = None if axis is None else given.x.shape[axis]
    scale, zero_point = map(_on_the_host, ("scale", "zero_point"), parameters, [channels] * 2)
    if scale.dtype.kind in "bc" or not is_integer(zero_point.dtype):
        raise TypeError(f"scale must be real and zero_point whole, not {scale.dtype} and {zero_point.dtype}")
    x, adapter, order = adapt_densely(given.x)
    result, count = Result(x.shape, dtype, order), 1 if channels is None else channels
    sum_type, quantized = (at_least_float32(x.dtype), dtype) if op == "quantize" else (FLOAT32, x.dtype)
    problem = QuantizeProblem(**given.context(), op=op, x=x, out=result.operand(), sum_type=sum_type, axis=axis)
    scales = functools.partial(_scales, given.device, count, sum_type)
    zero_points = functools.partial(_zero_points, given.device, count, quantized)
    request = given.request(Binding(problem, result, adapter, scales, zero_points), out, impl)
    request.values = (given.x, scale, zero_point, *request.values[3:])
    return request


def _from_line(operands: list[Array], options: dict[str, Any]) -> list[Any]:
    return [*operands, 0.02]


_operator = functools.partial(operator, second="scale", bias="zero_point", takes_scalars=True, from_line=_from_line)


@_operator("quantize")
def quantize(
    x: Array,
    scale: Any,
    zero_point: Any = 0,
    *,
    axis: int | None = None,
    dtype: DTypeLike = np.uint8,
    out: Array = None,
    impl: str | None = None,
) -> Request:
    """ONNX's QuantizeLinear: `round(x / scale) + zero_point`, ties to even, saturated to `dtype`.

    `scale` and `zero_point` are numbers, or have one for each place along `axis`.
    The result has the shape of `x`.

    >>> dispatch.quantize([0.25, 0.75, 500.0], 0.5, dtype=numpy.int8)
    array([  0,   2, 127], dtype=int8)
    """
    given, dtype = Given(x), np.dtype(dtype)
    if not is_float(given.x.dtype):
        raise TypeError(f"quantize needs x of floats, not {given.x.dtype}")
    if dtype not in QUANTIZED:
        raise TypeError(f"dtype must be one of {', '.join(map(str, QUANTIZED))}, not {dtype}")
    return _request("quantize", given, (scale, zero_point), axis, dtype, out, impl)


@_operator("dequantize")
def dequantize(
    x: Array, scale: Any, zero_point: Any = 0, *, axis: int | None = None, out: Array = None, impl: str | None = None
) -> Request:
    """ONNX's DequantizeLinear: `(x - zero_point) * scale`, in float32.

    `scale` and `zero_point` are numbers, or have one for each place along `axis`.
    The result has the shape of `x`.

    >>> dispatch.dequantize(numpy.uint8([0, 130]), 0.5, 128)
    array([-64.,   1.], dtype=float32)
    """
    given = Given(x)
    if native_order(given.x.dtype) not in (*QUANTIZED, INT32):
        raise TypeError(f"dequantize needs x of {', '.join(map(str, QUANTIZED))} or int32, not {given.x.dtype}")
    return _request("dequantize", given, (scale, zero_point), axis, FLOAT32, out, impl)


@step("quantize_by_range", operands=2)
def quantize_by_range(x: Array, found: Array) -> Request:
    """ONNX's DynamicQuantizeLinear of float32 values. It writes the scale and the zero point to `found`."""
    given, (operand, adapter, order) = Given(x, found), adapt_densely(x)
    result = Result(operand.shape, np.dtype(np.uint8), order)
    problem = RangeProblem(
        **given.context(), op="quantize", x=operand, w=adapt(found)[0], out=result.operand(), sum_type=FLOAT32
    )
    return given.request(Binding(problem, result, adapter), None, None)
