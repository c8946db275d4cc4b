"""Every operator in plain array operations: each device's last resort, for NumPy and CuPy alike."""

import itertools
import math
from typing import Any

import numpy as np

from dispatch.bindings.native import lib
from dispatch.core.arrays import Array
from dispatch.core.dtypes import FLOAT64, INT64, is_integer
from dispatch.lowering.epilogue import along_axis, finish
from dispatch.lowering.pieces import piece_shape, pieces
from dispatch.lowering.plain import Reference
from dispatch.problems import ConvProblem, MatmulProblem, PoolProblem, ProductProblem, SoftmaxProblem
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


def _centred_operands(xp: Any, problem: ProductProblem, arguments: Arguments, w_axis: int) -> tuple[Array, Array]:
    """`x` and `w` less their zero points, in a type whose `matmul` gives the problem's sums."""
    working = problem.sum_type
    product_bits = 8 * (problem.x.dtype.itemsize + problem.w.dtype.itemsize)
    if is_integer(working) and problem.depth << product_bits < 2**53:
        working = FLOAT64  # still exact, and BLAS does the work
    chain = problem.w.shape[1] + math.prod(problem.kernel) if isinstance(problem, ConvProblem) else problem.depth
    if working.char in "fF" and chain > lib.DSP_PRODUCT_CHAIN:
        working = np.promote_types(working, FLOAT64)
    x, w = arguments.x.astype(working, copy=False), arguments.w.astype(working, copy=False)
    if (quant := arguments.quant) is not None:
        x = x - working.type(quant._x_zero_point)
        w = w - along_axis(xp.asarray(quant._w_zero_point), w_axis, w.ndim)
    return x, w


def _finish_products(problem: ProductProblem, sums: Array, arguments: Arguments) -> None:
    if sums.dtype != problem.sum_type and is_integer(problem.sum_type):
        sums = sums.astype(INT64)  # only a cast between integers wraps
    finish(problem, sums.astype(problem.sum_type, copy=False), arguments)


def _convolve(xp: Any, problem: ConvProblem, arguments: Arguments) -> None:
    x, w = _centred_operands(xp, problem, arguments, w_axis=0)
    batch, outputs, *extent = problem.out.shape
    groups, inputs, pixels = problem.groups, problem.w.shape[1], math.prod(extent)
    sums = xp.zeros((batch, groups, outputs // groups, pixels), x.dtype)
    x = xp.pad(x, ((0, 0), (0, 0), *problem.padding))
    for tap in itertools.product(*map(range, problem.kernel)):
        axes = zip(tap, problem.dilation, problem.stride, extent, strict=True)
        window = x[..., *(slice(k * gap, k * gap + (size - 1) * step + 1, step) for k, gap, step, size in axes)]
        weights = xp.ascontiguousarray(w[..., *tap]).reshape(groups, outputs // groups, inputs)
        sums += _matmul(xp, weights, window.reshape(batch, groups, inputs, pixels))
    _finish_products(problem, sums.reshape(problem.out.shape), arguments)


def _multiply(xp: Any, problem: MatmulProblem, arguments: Arguments) -> None:
    x, w = _centred_operands(xp, problem, arguments, w_axis=len(problem.w.shape) - 1)
    _finish_products(problem, _matmul(xp, x, w), arguments)


def _windows(problem: PoolProblem, axis: int) -> tuple[Array, Array, Array]:
    """Along one spatial axis: each window's first input, how many inputs it sees, and its divisor."""
    size, outputs = problem.x.shape[2 + axis], problem.out.shape[2 + axis]
    position, (before, after), gap = np.arange(outputs), problem.padding[axis], problem.dilation[axis]
    if problem.kernel is None:
        start, stop = position * size // outputs, -(-(position + 1) * size // outputs)
    else:
        start = position * problem.stride[axis] - before
        stop = np.minimum(start + (problem.kernel[axis] - 1) * gap + 1, size + after)
    first_real = np.where(start < 0, start % gap, start)
    count = np.maximum(-(-(np.minimum(stop, size) - first_real) // gap), 0)
    return first_real, count, np.maximum(stop - start if problem.count_include_pad else count, 1)


def _lowest(dtype: np.dtype[Any]) -> Any:
    return dtype.type(np.iinfo(dtype).min if is_integer(dtype) else False if dtype.kind == "b" else -np.inf)


def _integer_mean(xp: Any, total: Array, divisor: Array, half_to_even: bool) -> Array:
    quotient, remainder = total // divisor, total % divisor
    if half_to_even:
        return quotient + (2 * remainder + (quotient & 1) > divisor)
    return quotient + ((total < 0) & (remainder != 0))  # towards zero, as in PyTorch


def _pool_along(xp: Any, problem: PoolProblem, values: Array, axis: int, first: Array, count: Array) -> Array:
    """Python loops over the windows or over their taps, whichever are fewer."""
    neutral = values.dtype.type(0) if problem.average else _lowest(values.dtype)
    reduced = xp.full((*values.shape[:axis], len(first), *values.shape[axis + 1 :]), neutral, values.dtype)
    gap, leading = problem.dilation[axis - 2], (slice(None),) * axis
    if len(first) < count.max():
        for index in np.flatnonzero(count).tolist():
            window = values[*leading, int(first[index]) : int(first[index] + count[index] * gap) : gap]
            reduced[*leading, index] = window.sum(axis) if problem.average else window.max(axis)
        return reduced
    for tap in range(count.max()):
        taken = values.take(xp.asarray(np.minimum(first + tap * gap, values.shape[axis] - 1)), axis)
        is_real = along_axis(xp.asarray(tap < count), axis, values.ndim)
        (xp.add if problem.average else xp.maximum)(reduced, xp.where(is_real, taken, neutral), out=reduced)
    return reduced


def _pool(xp: Any, problem: PoolProblem, arguments: Arguments) -> None:
    is_float_mean = problem.average and not is_integer(problem.sum_type)
    working = np.promote_types(problem.sum_type, FLOAT64) if is_float_mean else problem.sum_type
    values, divisor = arguments.x.astype(working, copy=False), np.ones(())  # a window can pass 2**63
    for axis in range(2, values.ndim):
        first, count, divisors = _windows(problem, axis - 2)
        values = _pool_along(xp, problem, values, axis, first, count)
        divisor = divisor * along_axis(divisors, axis, values.ndim)
    if problem.average and is_integer(values.dtype):
        divisor = xp.asarray(np.minimum(divisor, 2.0**62).astype(problem.sum_type))
        values = _integer_mean(xp, values, divisor, half_to_even=problem.x.dtype.itemsize == 1)
    elif problem.average:
        values = values / xp.asarray(divisor.astype(working))
    arguments.out[...] = values


def _softmax(xp: Any, problem: SoftmaxProblem, arguments: Arguments) -> None:
    x = arguments.x.astype(problem.sum_type, copy=False)
    powers = xp.exp(x - x.max(problem.axis, keepdims=True))
    total = powers.sum(problem.axis, np.promote_types(problem.sum_type, FLOAT64), keepdims=True)
    arguments.out[...] = powers / total.astype(problem.sum_type)


IMPLEMENTATIONS = (
    Reference(ConvProblem, _convolve),
    Reference(MatmulProblem, _multiply),
    Reference(PoolProblem, _pool),
    Reference(SoftmaxProblem, _softmax),
)
