"""Convolutions, their adjoints and matrix products in plain array operations, one tap at a time."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from dispatch.bindings.native import lib
from dispatch.core.arrays import Array, Shape
from dispatch.core.dtypes import FLOAT64, INT64, DType, is_integer
from dispatch.lowering.epilogue import finish
from dispatch.lowering.pieces import piece_shape, pieces
from dispatch.problems import (
    Convolving,
    ConvProblem,
    MatmulProblem,
    ProductProblem,
    TransposedProblem,
    WeightGradientProblem,
)
from dispatch.problems.implementation import Arguments

# About a third of a second, in a BLAS and in NumPy's own loops.
BLAS_PIECE_MACS, LOOP_PIECE_MACS = 1e10, 1e8


def _matmul(xp: Any, a: Array, b: Array) -> Array:
    result = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    limits = (BLAS_PIECE_MACS, 256) if a.dtype.char in "fdFD" else (LOOP_PIECE_MACS, 1)
    if xp is not np or (shape := piece_shape(result, a.shape[-1], *limits)) == result:
        return xp.matmul(a, b)
    sums = np.empty(result, np.result_type(a, b))
    for parts in pieces(a, b, sums, shape):
        np.matmul(*parts)
    return sums


def _working_type(problem: ProductProblem, chain: int) -> DType:
    """One whose `matmul` gives the problem's sums, of which `chain` terms are added in a row."""
    product_bits = 8 * (problem.x.dtype.itemsize + problem.w.dtype.itemsize)
    if is_integer(problem.sum_type) and problem.depth << product_bits < 2**53:
        return FLOAT64  # still exact, and BLAS does the work
    if problem.sum_type.char in "fF" and chain > lib.DSP_PRODUCT_CHAIN:
        return np.promote_types(problem.sum_type, FLOAT64)
    return problem.sum_type


def _centred(xp: Any, arguments: Arguments, working: DType, w: Array, channels: Shape) -> tuple[Array, Array]:
    """`x` and `w` less their zero points. `channels` is the shape in which those of `w` broadcast to it."""
    x, w = arguments.x.astype(working, copy=False), w.astype(working, copy=False)
    if (quant := arguments.quant) is None:
        return x, w
    zero_points = xp.asarray(quant._w_zero_point)
    return x - working.type(quant._x_zero_point), w - (
        zero_points.reshape(channels) if zero_points.ndim else zero_points
    )


def _finish_products(problem: ProductProblem, sums: Array, arguments: Arguments) -> None:
    if sums.dtype != problem.sum_type and is_integer(problem.sum_type):
        sums = sums.astype(INT64)  # only a cast between integers wraps
    finish(problem, sums.astype(problem.sum_type, copy=False), arguments)


def _windows(problem: Convolving, x: Array, extent: Shape) -> Iterator[tuple[Shape, Array]]:
    """Each tap, and what it meets of `x` in each of the windows."""
    x = problem.device.xp.pad(x, ((0, 0), (0, 0), *problem.padding))
    for tap in itertools.product(*map(range, problem.kernel)):
        axes = zip(tap, problem.dilation, problem.stride, extent, strict=True)
        window = x[..., *(slice(k * gap, k * gap + (size - 1) * step + 1, step) for k, gap, step, size in axes)]
        yield tap, window.reshape(len(x), problem.groups, x.shape[1] // problem.groups, math.prod(extent))


def convolve(xp: Any, problem: ConvProblem, arguments: Arguments) -> None:
    batch, outputs, *extent = problem.out.shape
    groups, inputs = problem.groups, problem.w.shape[1]
    working = _working_type(problem, inputs + math.prod(problem.kernel))
    x, w = _centred(xp, arguments, working, arguments.w, (outputs, 1, *[1] * len(extent)))
    sums = xp.zeros((batch, groups, outputs // groups, math.prod(extent)), working)
    for tap, window in _windows(problem, x, tuple(extent)):
        sums += _matmul(xp, xp.ascontiguousarray(w[..., *tap]).reshape(groups, outputs // groups, inputs), window)
    _finish_products(problem, sums.reshape(problem.out.shape), arguments)


def reached(size: int, extent: int, start: int, stride: int) -> tuple[slice, slice]:
    """Of `extent` places, `stride` apart from `start`: which lie within an axis of `size`, and where."""
    first = min(max(-(start // stride), 0), extent)
    end = max(min(-((start - size) // stride), extent), first)
    return slice(first, end), slice(start + first * stride, start + end * stride, stride) if end > first else slice(0)


def convolve_transposed(xp: Any, problem: TransposedProblem, arguments: Arguments) -> None:
    batch, channels, *extent = problem.x.shape
    groups, inputs, outputs = problem.groups, channels // problem.groups, problem.w.shape[1]
    w = arguments.w.conj() if problem.conjugates_w else arguments.w
    working = _working_type(problem, inputs + math.prod(problem.kernel))
    w = w.reshape(groups, inputs, outputs, *problem.kernel)
    x, w = _centred(xp, arguments, working, w, (groups, 1, outputs, *[1] * len(extent)))
    x, sums = x.reshape(batch, groups, inputs, math.prod(extent)), xp.zeros(problem.out.shape, working)
    for tap in itertools.product(*map(range, problem.kernel)):
        starts = (k * gap - before for k, gap, (before, _) in zip(tap, problem.dilation, problem.padding, strict=True))
        sources, targets = zip(*map(reached, sums.shape[2:], extent, starts, problem.stride), strict=True)
        products = _matmul(xp, xp.ascontiguousarray(w[..., *tap].swapaxes(1, 2)), x)
        sums[..., *targets] += products.reshape(batch, groups * outputs, *extent)[..., *sources]
    _finish_products(problem, sums, arguments)


def weight_gradient(xp: Any, problem: WeightGradientProblem, arguments: Arguments) -> None:
    _, outputs, *extent = problem.w.shape
    working, groups = _working_type(problem, problem.depth), problem.groups
    x, gradient = _centred(xp, arguments, working, arguments.w, ())
    gradient = gradient.swapaxes(0, 1).reshape(groups, outputs // groups, problem.depth)
    sums = xp.zeros(problem.out.shape, working)
    if working.kind == "c":
        x = x.conj()
    for tap, window in _windows(problem, x, tuple(extent)) if problem.depth else ():
        columns = window.transpose(1, 0, 3, 2).reshape(groups, problem.depth, sums.shape[1])
        sums[..., *tap] = _matmul(xp, gradient, columns).reshape(sums.shape[:2])
    _finish_products(problem, sums, arguments)


def multiply(xp: Any, problem: MatmulProblem, arguments: Arguments) -> None:
    x, w = _centred(xp, arguments, _working_type(problem, problem.depth), arguments.w, (-1,))
    _finish_products(problem, _matmul(xp, x, w), arguments)
