"""A problem, and the values of a call, as csrc/dispatch.h spells them."""

import functools
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from dispatch.bindings.native import address, ffi, lib
from dispatch.core.arrays import Array, Padding, Shape
from dispatch.core.dtypes import DType, is_bfloat16, is_integer
from dispatch.core.quant import Quant, derived
from dispatch.lowering.phases import Part
from dispatch.problems import (
    SMOOTH_ACTIVATIONS,
    AttentionProblem,
    ChainProblem,
    Convolving,
    FilterProblem,
    InterpolationProblem,
    LayerNormProblem,
    MatmulProblem,
    Pooling,
    PowerSumsProblem,
    Problem,
    ProductProblem,
    QuantizeProblem,
    RangeProblem,
    ResamplingProblem,
    SoftmaxProblem,
    SweepProblem,
)
from dispatch.problems.implementation import Clamp

_TYPES = {
    "f2": lib.DSP_F16, "f4": lib.DSP_F32, "f8": lib.DSP_F64, "b1": lib.DSP_U8,
    "i1": lib.DSP_I8, "i2": lib.DSP_I16, "i4": lib.DSP_I32, "i8": lib.DSP_I64,
    "u1": lib.DSP_U8, "u2": lib.DSP_U16, "u4": lib.DSP_U32, "u8": lib.DSP_U64,
}  # fmt: skip
_MAX_VALUES_PER_QUANT = 16


@functools.cache
def c_type(dtype: DType) -> int | None:
    code: int | None = lib.DSP_BF16 if is_bfloat16(dtype) else _TYPES.get(dtype.str[1:])
    return code


def _set_windows(target: Any, first_axis: int, kernel: Shape, stride: Shape, dilation: Shape, padding: Padding) -> None:
    for axis, (*window, pair) in enumerate(zip(kernel, stride, dilation, padding, strict=True), first_axis):
        target.windows[axis] = (*window, *pair)


def _set_filter(target: Any, problem: FilterProblem) -> None:
    filter, ones = problem.filter, (1,) * len(problem.x.shape)
    _set_windows(target, 0, filter.kernel, ones, ones, filter.padding)
    terms = "NDIMAGE_LINE" if filter.is_ndimage else "ANY_ORDER"
    if filter.skips_tiny_weights:
        terms = "NDIMAGE"
    target.filter.boundary = _named(filter.boundary)
    target.filter.terms = _named(terms)
    target.filter.fill = int(filter.fill.real) if is_integer(problem.sum_type) else filter.fill.real
    target.filter.flipped = filter.flipped


@functools.cache
def _named(name: str) -> int:
    return int(getattr(lib, f"DSP_{name.upper()}"))


def _set_sweep(target: Any, problem: SweepProblem) -> None:
    passes = [(axis, _named(kind), _named(boundary), *window) for axis, kind, boundary, *window in problem.passes]
    target.sweep = (len(passes), problem.in_place, problem.fills_a_view, problem.fill, passes)


def _set_geometry(target: Any, problem: Problem) -> None:
    if isinstance(problem, MatmulProblem):
        target.kind = lib.DSP_MATRIX_PRODUCT
    elif isinstance(problem, Convolving):
        target.kind, target.groups = lib.DSP_CONVOLUTION, problem.groups
        _set_windows(target, 2, problem.kernel, problem.stride, problem.dilation, problem.padding)
        if isinstance(problem, Part):
            target.is_part, target.w_group, target.offsets = True, problem.w_group, problem.offsets
            target.is_spread, target.spreads = problem.spreads is not None, problem.spreads or ()
    elif isinstance(problem, FilterProblem):
        target.kind = lib.DSP_FILTER
        _set_filter(target, problem)
    elif isinstance(problem, SweepProblem):
        target.kind = lib.DSP_SWEEP
        _set_sweep(target, problem)
    elif isinstance(problem, ResamplingProblem):
        axis, boundary, *numbers = problem.resampling
        target.kind, target.resampling = lib.DSP_RESAMPLING, (axis, _named(boundary), *numbers)
    elif isinstance(problem, AttentionProblem):
        target.kind, target.is_causal = lib.DSP_ATTENDING, problem.is_causal
        target.has_constant, target.constant = problem.scale is not None, problem.scale or 0
    elif isinstance(problem, LayerNormProblem):
        target.kind, target.constant, target.bias = lib.DSP_ELEMENTWISE, problem.eps, problem.has_bias
        target.keeps_mean = problem.keeps_mean
    elif isinstance(problem, QuantizeProblem):
        target.kind, target.axis = lib.DSP_ELEMENTWISE, problem.axis or 0
    elif isinstance(problem, RangeProblem):
        target.kind, target.finds_range = lib.DSP_ELEMENTWISE, True
    elif isinstance(problem, InterpolationProblem | PowerSumsProblem):
        target.kind = lib.DSP_LINES
    elif isinstance(problem, ChainProblem):
        steps = [(_named(operation), *rest) for operation, *rest in problem.instructions]
        registers = max(len(problem.inputs), *(1 + step[1] for step in steps))
        target.kind = lib.DSP_BROADCASTING
        target.program = (len(problem.inputs), registers, len(steps), problem.scale, problem.zero, steps)
    elif isinstance(problem, Pooling):
        target.kind, target.pool = lib.DSP_POOLING, (problem.average, problem.kernel is None, problem.count_include_pad)
        _set_windows(target, 2, problem.kernel or problem.stride, problem.stride, problem.dilation, problem.padding)
    else:
        assert isinstance(problem, SoftmaxProblem)
        target.kind, target.axis = lib.DSP_NORMALIZATION, problem.axis


def set_problem(target: Any, problem: Problem) -> None:
    """Fills a `dsp_problem` of zeros. A type that C lacks gets any code, since no kernel will see it."""
    wraps = is_integer(problem.sum_type)

    def code(dtype: DType) -> int:
        known = c_type(dtype) or 0
        return int(lib.DSP_I64) if wraps and known == lib.DSP_U64 else known

    fields = {"x": target.x, "w": target.w}
    if isinstance(problem, AttentionProblem | ChainProblem):
        fields |= {"bias": target.v, "residual": target.mask}
    operands = [(fields[name], each) for name, each in problem.slots.items() if name in fields]
    operands.append((target.out, problem.out))
    target.threads, target.sum_type = problem.threads, code(problem.sum_type)
    target.strict = problem.precision == "strict"
    if isinstance(problem, ProductProblem):
        epilogue, target.prepacked = problem.epilogue, problem.prepacked
        target.bias, target.quant, target.scaled = epilogue.bias, epilogue.quant, epilogue.scaled
        if epilogue.residual is not None:
            target.residual, target.residual_type = True, code(epilogue.residual)
        if epilogue.activation in SMOOTH_ACTIVATIONS:
            target.activation = _named(epilogue.activation)
        target.clamped = epilogue.activation in ("relu", "clamp")
    for field, (shape, strides, dtype) in operands:
        field.type, field.ndim, field.shape, field.strides = code(dtype), len(shape), shape, strides
    _set_geometry(target, problem)


class Values(NamedTuple):
    """csrc/python reads the first two fields."""

    address: int
    zero_points: bytes | None  # those of the weights, if any is not 0
    pointer: Any  # a `dsp_values *`
    arrays: tuple[Any, ...] = ()  # keeps what it points to alive


def _by_channel(values: Array, channels: int) -> Array:
    return values if values.size == channels else np.full(channels, values)


def _new_values(clamp: Clamp, channels: int, quant: Quant | None) -> Values:
    values = ffi.new("dsp_values *", clamp or (-math.inf, math.inf))
    scale = zero = shift = None
    if quant is not None:
        values.x_zero, values.out_zero = quant._x_zero_point, quant._out_zero_point
        values.residual_scale, values.residual_zero = quant._residual_scale, quant._residual_zero_point
        if quant._scale is not None:
            values.scale = address(scale := _by_channel(quant._scale, channels))
        if np.count_nonzero(quant._w_zero_point):
            values.w_zero = address(zero := _by_channel(quant._w_zero_point, channels))
        shift, rounding, smooth = quant._stages
        if shift is not None:
            values.shift = address(shift)
        if rounding is not None:
            values.least_steps, values.most_steps, values.step = rounding
        if smooth is not None:
            values.activation = _named(smooth)
    zero_points = None if zero is None else zero.tobytes()
    return Values(int(ffi.cast("uintptr_t", values)), zero_points, values, (scale, zero, shift))


def values_of(clamp: Clamp, channels: int, quant: Quant | None) -> Values:
    if quant is None:
        return _new_values(clamp, channels, None)
    known: dict[Hashable, Values] = derived(quant, "native", dict)
    if (values := known.get((clamp, channels))) is None:
        if len(known) >= _MAX_VALUES_PER_QUANT:
            known.clear()
        values = known[clamp, channels] = _new_values(clamp, channels, quant)
    return values


def count_channels(problem: Problem) -> int:
    return problem.out.shape[problem.channel_axis] if isinstance(problem, ProductProblem) else 1
