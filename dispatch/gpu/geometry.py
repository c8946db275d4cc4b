"""A problem as kernels/common.h describes it: the `Geometry` struct, and the macros that every kernel needs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dispatch.core.arrays import Shape, channels_last_order
from dispatch.core.dtypes import INT32, INT64, DType, is_float, is_integer
from dispatch.core.errors import Declined
from dispatch.kernels import Macros, reading, writing
from dispatch.problems import (
    MatmulProblem,
    Operand,
    PoolGradientProblem,
    Problem,
    TransposedProblem,
    WeightGradientProblem,
)
from dispatch.problems.windows import Convolving, Pooling

_PER_AXIS = ["size", "extent", "taps", "stride", "dilation", "before", "after", "x_axis", "w_axis", "out_axis"]
_PER_AXIS += ["groups", "x_group", "w_group", "out_group"]
_SCALARS = ["images", "x_image", "out_image", "inputs", "x_input", "w_input", "outputs", "w_output", "out_output"]
_SCALARS += ["channels", "items", "part_depth", "team_size"]
_OVERSHOOT = 4096  # how far a block's indices can run past the last element
MAX_RUN = 4  # outputs along an axis that one thread may take


class Axis(NamedTuple):
    """An axis of a stack of matrix products, with each operand's stride along it."""

    size: int
    x: int
    w: int
    out: int


def stack(problem: MatmulProblem) -> tuple[Axis, list[Axis]]:
    """The rows, and the fewest batch axes, fastest first. Matrices of `x` that meet one `w` become more rows."""
    ndim = len(problem.out.shape)
    x, w = ((0,) * (ndim - len(operand.shape)) + operand.strides for operand in (problem.x, problem.w))
    axes = list(map(Axis, problem.out.shape[:-1], x, (*w[:-2], 0), problem.out.strides))
    merged = [axes.pop()]
    for axis in reversed(axes):
        last = merged[-1]
        if last.size == 1 and axis.w == 0:
            merged[-1] = axis
        elif axis[1:] == tuple(last.size * stride for stride in last[1:]):
            merged[-1] = last._replace(size=last.size * axis.size)
        elif axis.size > 1:
            merged.append(axis)
    return merged[0], merged[1:]


def channels_last(problem: Problem) -> bool:
    """The memory order of `out`, or of `x` where `out` fits both."""
    if not isinstance(problem, Convolving | Pooling):
        return True
    if isinstance(problem, WeightGradientProblem):
        return problem.x.is_channels_last and not problem.x.is_dense()
    return problem.out.is_channels_last and (not problem.out.is_dense() or not problem.x.is_dense())


def memory_order(problem: Problem) -> Shape | None:
    """Of the dense copies that a library is given."""
    return channels_last_order(len(problem.x.shape)) if channels_last(problem) else None


def _window_fields(problem: Convolving | Pooling) -> dict[str, Any]:
    x, out = problem.x, problem.out
    before, after = zip(*problem.padding, strict=True)
    return {
        **{"size": x.shape[2:], "extent": out.shape[2:], "taps": problem.kernel or (), "stride": problem.stride},
        **{"dilation": problem.dilation, "before": before, "after": after},
        **{"x_axis": x.strides[2:], "out_axis": out.strides[2:], "x_group": x.strides[1:2]},
        **{"images": x.shape[0], "x_image": x.strides[0], "out_image": out.strides[0]},
    }


def _weight_gradient_fields(problem: WeightGradientProblem) -> dict[str, Any]:
    """As a convolution whose images are the input channels, and whose kernel is the outputs' gradient."""
    x, w, out = problem.x, problem.w, problem.out
    inputs, outputs = out.shape[1], out.shape[0] // problem.groups
    return _window_fields(problem) | {
        **{"taps": w.shape[2:], "stride": problem.dilation, "dilation": problem.stride, "w_axis": w.strides[2:]},
        **{"images": inputs, "x_image": x.strides[1], "out_image": out.strides[1]},
        **{"inputs": x.shape[0], "x_input": x.strides[0], "w_input": w.strides[0]},
        **{"outputs": outputs, "w_output": w.strides[1], "out_output": out.strides[0], "channels": out.shape[0]},
        **{"groups": [problem.groups], "x_group": [inputs * x.strides[1]], "w_group": [outputs * w.strides[1]]},
        "out_group": [outputs * out.strides[0]],
    }


def _fields(problem: Problem) -> dict[str, Any]:
    x, out = problem.x, problem.out
    if isinstance(problem, MatmulProblem):
        rows, batches = stack(problem)
        return {
            **dict(zip(("groups", "x_group", "w_group", "out_group"), zip(*batches, strict=True), strict=False)),
            **{"images": rows.size, "x_image": rows.x, "out_image": rows.out, "channels": out.shape[-1]},
            **{"inputs": problem.depth, "x_input": x.strides[-1], "w_input": problem.w.strides[-2]},
            **{"outputs": out.shape[-1], "w_output": problem.w.strides[-1], "out_output": 1},
        }
    if isinstance(problem, WeightGradientProblem):
        return _weight_gradient_fields(problem)
    if not isinstance(problem, Convolving | Pooling):
        return {}
    fields = _window_fields(problem) | {"channels": out.shape[1], "out_output": out.strides[1]}
    if isinstance(problem, PoolGradientProblem):  # `extent` is the input's, and the gradient takes the place of w
        w = problem.gradient
        return fields | {
            "size": w.shape[2:],
            "w_axis": w.strides[2:],
            "w_input": w.strides[0],
            "w_output": w.strides[1],
        }
    if isinstance(problem, Pooling):
        return fields
    w, inputs, outputs = problem.w, x.shape[1] // problem.groups, out.shape[1] // problem.groups
    is_transposed = isinstance(problem, TransposedProblem)
    w_input, w_output = w.strides[:2] if is_transposed else w.strides[1::-1]
    return fields | {
        **{"inputs": inputs, "x_input": x.strides[1], "w_input": w_input, "w_axis": w.strides[2:]},
        **{"outputs": outputs, "w_output": w_output, "groups": [problem.groups]},
        **{"x_group": [inputs * x.strides[1]], "w_group": [w.shape[0] // problem.groups * w.strides[0]]},
        "out_group": [outputs * out.strides[1]],
    }


def by_value(struct: bytes) -> Any:
    """CuPy and PyOpenCL pass an array of one element as a struct."""
    return np.frombuffer(struct, f"V{len(struct)}")


def geometry(problem: Problem, **more: Any) -> Any:
    """A step that is never taken may not fit the index type, and wraps."""
    fields = _fields(problem) | more
    values = [value for name in _PER_AXIS for value in (*fields.get(name, ()), 1, 1, 1)[:3]]
    values += [fields.get(name, 0) for name in _SCALARS]
    return by_value(np.array(values, INT64).astype(index_type(problem)).tobytes())


def _reach(shape: Sequence[int], operand: Operand) -> int:
    return sum(size * max(abs(stride), 1) for size, stride in zip(shape, operand.strides, strict=True))


def index_type(problem: Problem) -> DType:
    """A type that holds every offset that a kernel works out, those of padded taps too."""
    operands = [*problem.inputs, problem.out]
    bounds = [max(_reach([size - 1 for size in each.shape], each) + 1, each.size) for each in operands]
    if isinstance(problem, Convolving | Pooling):
        axes = zip(problem.x.shape[2:], problem.padding, problem.stride, problem.dilation, strict=True)
        padded = [size + sum(map(abs, pair)) + MAX_RUN * stride + gap for size, pair, stride, gap in axes]
        if isinstance(problem, TransposedProblem | PoolGradientProblem):
            reaches = zip(padded, problem.out.shape[2:], problem.kernel or (), problem.dilation, strict=True)
            padded = [size + extent + taps * gap for size, extent, taps, gap in reaches]
        bounds.append(_reach([*(size - 1 for size in problem.x.shape[:2]), *padded], problem.x))
        if problem.kernel is None:
            bounds += [(size + 1) * extent for size, extent in zip(problem.x.shape, problem.out.shape, strict=True)][2:]
        elif is_integer(problem.sum_type) and isinstance(problem, Pooling) and problem.average:
            bounds.append(math.prod(problem.kernel))  # its divisor
    if max(bounds) >= 2**62:
        raise Declined("Its strides and padding reach past what 64 bits can index.")
    return INT32 if max(bounds) + _OVERSHOOT < 2**31 else INT64


def accumulator(sum_type: DType) -> DType:
    return np.dtype(f"u{max(sum_type.itemsize, 4)}") if is_integer(sum_type) else sum_type


def common_macros(problem: Problem) -> Macros:
    return {
        **reading("X", problem.x.dtype),
        **writing(problem.out.dtype, problem.sum_type),
        "SUM_TYPE": problem.sum_type,
        "ACCUMULATOR_TYPE": accumulator(problem.sum_type),
        "INDEX_TYPE": index_type(problem),
        "INTEGERS": not is_float(problem.sum_type),
        "LONG_SUM": False,
        "RANK": len(problem.stride) if isinstance(problem, Convolving | Pooling) else 0,
        "CHANNELS_LAST": channels_last(problem),
    }
