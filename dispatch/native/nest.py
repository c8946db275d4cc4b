"""Convolutions and matrix products as the one loop nest that csrc/ runs: see `dsp_plan`."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from dispatch.bindings.native import ffi, lib, machine
from dispatch.core.dtypes import DType, is_integer
from dispatch.core.problems import ConvProblem, MatmulProblem, Operand, ProductProblem, Shape, dense_strides
from dispatch.native.arithmetic import Tile, c_type


class Axis(NamedTuple):
    size: int = 1
    outputs: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    tile: int = 1

    @property
    def is_pointwise(self) -> bool:
        return self.kernel == self.stride == 1 and not (self.before or self.after)

    def span(self, outputs: int) -> int:
        """How many inputs lie under this many outputs."""
        return (outputs - 1) * self.stride + (self.kernel - 1) * self.dilation + 1

    def staged(self, outputs: int) -> int:
        """How many of those are staged: where windows or taps are far apart, only the taps."""
        return min(self.span(outputs), outputs * self.kernel)


class Layout(NamedTuple):
    dtype: DType
    outer: int
    channel: int
    axis: Shape
    group: Shape


class Nest(NamedTuple):
    images: int
    groups: Shape
    inputs: int
    outputs: int
    axes: tuple[Axis, ...]
    x: Layout
    w: Layout
    out: Layout
    channel_step: int = 0
    multiplier: int = 1
    merged: int = 1
    swapped: bool = False  # x is the problem's `w`, and the other way round

    @property
    def extents(self) -> Shape:
        return (self.images, *(axis.outputs for axis in self.axes))

    @property
    def pixels(self) -> int:
        return math.prod(self.extents)

    @property
    def taps(self) -> int:
        return math.prod(axis.kernel for axis in self.axes)

    @property
    def group_count(self) -> int:
        return math.prod(self.groups)

    @property
    def weight_axes(self) -> list[tuple[int, int]]:
        """The size and stride of each axis of groups along which the weights differ."""
        axes = zip(self.groups, self.w.group, strict=True)
        return [(size, step) for size, step in axes if size > 1 and (step or self.channel_step)]

    @property
    def weights_count(self) -> int:
        return math.prod(size for size, _ in self.weight_axes)


def three(values: Shape | list[int], filler: int = 0) -> Shape:
    return (filler,) * (3 - len(values)) + tuple(values)


def result_layout(out: Operand, extent: Shape, channels_per_group: int) -> Layout:
    """The layout of a dense N, C, spatial result, with true strides on axes of length 1 too."""
    channels, pixels = out.shape[1], math.prod(extent)
    channel, pixel = (1, channels) if out.is_channels_last else (pixels, 1)
    axis = (extent[1] * extent[2] * pixel, extent[2] * pixel, pixel)
    return Layout(out.dtype, channels * pixels, channel, axis, (channels_per_group * channel,))


def _conv_nest(problem: ConvProblem) -> Nest:
    x, w, (outputs, inputs) = problem.x, problem.w, problem.w.shape[:2]
    axes: list[Axis] = []
    x_steps: list[int] = []
    w_steps: list[int] = []
    for i, (size, count, kernel) in enumerate(zip(x.shape[2:], problem.out.shape[2:], problem.kernel, strict=True)):
        stride, dilation = problem.stride[i] if count > 1 else 1, problem.dilation[i] if kernel > 1 else 1
        axis = Axis(
            size if count > 1 or kernel > 1 else min(size, 1), count, kernel, stride, dilation, *problem.padding[i]
        )
        if axis == Axis():
            continue
        if axes and axis.is_pointwise and axes[-1].is_pointwise and x_steps[-1] == size * x.strides[2 + i]:
            size *= axes.pop().size
            axis, x_steps, w_steps = Axis(size, size), x_steps[:-1], w_steps[:-1]
        axes.append(axis)
        x_steps.append(x.strides[2 + i])
        w_steps.append(w.strides[2 + i])
    axes = [Axis()] * (3 - len(axes)) + axes
    outputs //= problem.groups
    return Nest(
        x.shape[0],
        (problem.groups,),
        inputs,
        outputs,
        tuple(axes),
        Layout(x.dtype, x.strides[0], x.strides[1] if x.shape[1] > 1 else 1, three(x_steps), (inputs * x.strides[1],)),
        Layout(w.dtype, w.strides[0], w.strides[1], three(w_steps), (outputs * w.strides[0],)),
        result_layout(problem.out, tuple(axis.outputs for axis in axes), outputs),
        channel_step=outputs,
    )


def _matmul_nest(problem: MatmulProblem, swapped: bool) -> Nest:
    ndim = len(problem.out.shape)
    *batch, rows, columns = problem.out.shape
    x, w = ((0,) * (ndim - len(each.shape)) + each.strides for each in (problem.x, problem.w))
    out, types = dense_strides(problem.out.shape), (problem.x.dtype, problem.w.dtype)
    if swapped:
        w, x, out = ((*strides[:-2], strides[-1], strides[-2]) for strides in (x, w, out))
        rows, columns, types = columns, rows, (types[1], types[0])
    # The rows, then batch axes from the inside out, as (size, x, w, out). Axes that continue each other merge,
    # so a stack times one matrix becomes one tall product.
    loops = [(rows, x[-2], 0, out[-2])]
    for loop in reversed(list(zip(batch, x, w, out, strict=False))):
        size, *steps = loops[-1]
        if loop[0] > 1 and size == 1 and not loop[2]:
            loops[-1] = loop
        elif loop[0] > 1 and size > 1 and list(loop[1:]) == [size * step for step in steps]:
            loops[-1] = (size * loop[0], steps[0], steps[1], steps[2])
        elif loop[0] > 1:
            loops.append(loop)
    (rows, x_row, _, out_row), outer = loops[0], loops[:0:-1] or [(1, 0, 0, 0)]
    groups, x_groups, w_groups, out_groups = zip(*outer, strict=True)
    depth = problem.depth
    return Nest(
        1,
        groups,
        depth,
        columns,
        (Axis(), Axis(), Axis(rows, rows)),
        Layout(types[0], 0, x[-1] if depth > 1 else 1, (0, 0, x_row), x_groups),
        Layout(types[1], w[-1] if columns > 1 else 1, w[-2], (0, 0, 0), w_groups),
        Layout(problem.out.dtype, 0, out[-1] if columns > 1 else 1, (0, 0, out_row), out_groups),
        swapped=swapped,
    )


@functools.lru_cache(maxsize=16)
def nest_of(problem: ProductProblem, swapped: bool = False) -> Nest:
    if isinstance(problem, ConvProblem):
        return _conv_nest(problem)
    assert isinstance(problem, MatmulProblem)
    return _matmul_nest(problem, swapped)


def can_swap(problem: ProductProblem) -> bool:
    """Whether the transposed product may be computed instead, which is so when nothing goes by channel."""
    return isinstance(problem, MatmulProblem) and not (problem.epilogue.bias or problem.epilogue.quant)


def nest_refusal(nest: Nest) -> str | None:
    if len(nest.groups) > lib.DSP_GROUP_AXES:
        return f"The batch has {len(nest.groups)} axes that do not merge, and the limit is {lib.DSP_GROUP_AXES}."
    return None


def _c_layout(layout: Layout, wraps: bool) -> tuple[Any, ...]:
    code = c_type(layout.dtype)
    if wraps and code == lib.DSP_U64:  # signs make no difference to sums that wrap
        code = lib.DSP_I64
    padding = (0,) * (lib.DSP_GROUP_AXES - len(layout.group))
    return code, layout.outer, layout.channel, layout.axis, padding + layout.group


def c_plan(algorithm: int, nest: Nest, tile: Tile, problem: ProductProblem | None = None, **fields: Any) -> Any:
    """A prepared `dsp_plan`. `problem` gives the epilogue, and `fields` the rest."""
    wraps = problem is not None and is_integer(problem.sum_type)
    epilogue = None if problem is None else problem.epilogue
    smooth = "CLAMP" if epilogue is None or epilogue.activation in (None, "relu") else str(epilogue.activation).upper()
    residual = nest.out if epilogue is None or epilogue.residual is None else nest.out._replace(dtype=epilogue.residual)
    plan = ffi.new(
        "dsp_plan *",
        {
            "algorithm": algorithm,
            "kernels": machine().kernels,
            "math": tile.math,
            "images": nest.images,
            "groups": (1,) * (lib.DSP_GROUP_AXES - len(nest.groups)) + nest.groups,
            "inputs": nest.inputs,
            "outputs": nest.outputs,
            "axis": nest.axes,
            "x": _c_layout(nest.x, wraps),
            "w": _c_layout(nest.w, wraps),
            "out": _c_layout(nest.out, wraps),
            "channel_step": nest.channel_step,
            "multiplier": nest.multiplier,
            "merged": nest.merged,
            "residual_type": _c_layout(residual, wraps)[0],
            "activation": getattr(lib, f"DSP_{smooth}"),
            **fields,
        },
    )
    lib.dsp_prepare(plan)
    return plan
