"""Pools in plain array operations, one axis at a time, and their gradients, one tap at a time."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from dispatch.core.arrays import Array
from dispatch.core.dtypes import FLOAT64, is_integer
from dispatch.lowering.epilogue import along_axis
from dispatch.lowering.plain_products import reached
from dispatch.problems import PoolGradientProblem, Pooling, PoolProblem
from dispatch.problems.implementation import Arguments

# Of the array module, the problem, the values, an axis, and the first input and the count of each window along it.
AlongAxis: TypeAlias = Callable[[Any, PoolProblem, Array, int, Array, Array], Array]


def _windows(problem: Pooling, axis: int, size: int, outputs: int) -> tuple[Array, Array, Array]:
    """Along one spatial axis: each window's first input, how many inputs it sees, and its divisor."""
    position, (before, after), gap = np.arange(outputs), problem.padding[axis], problem.dilation[axis]
    if problem.kernel is None:
        start, stop = position * size // outputs, -(-(position + 1) * size // outputs)
    else:
        start = position * problem.stride[axis] - before
        stop = np.minimum(start + (problem.kernel[axis] - 1) * gap + 1, size + after)
    first_real = np.where(start < 0, start % gap, start)
    count = np.maximum(-(-(np.minimum(stop, size) - first_real) // gap), 0)
    return first_real, count, np.maximum(stop - start if problem.count_include_pad else count, 1)


def neutral_of(problem: PoolProblem, dtype: np.dtype[Any]) -> Any:
    """The value that changes no window's result."""
    if problem.average or dtype.kind == "b":
        return dtype.type(0)
    return dtype.type(np.iinfo(dtype).min if is_integer(dtype) else -np.inf)


def _integer_mean(xp: Any, total: Array, divisor: Array, half_to_even: bool) -> Array:
    quotient, remainder = total // divisor, total % divisor
    if half_to_even:
        return quotient + (2 * remainder + (quotient & 1) > divisor)
    return quotient + ((total < 0) & (remainder != 0))  # towards zero, as in PyTorch


def pool_along(xp: Any, problem: PoolProblem, values: Array, axis: int, first: Array, count: Array) -> Array:
    """Python loops over the windows or over their taps, whichever are fewer."""
    neutral = neutral_of(problem, values.dtype)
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


def pool(xp: Any, problem: PoolProblem, arguments: Arguments, along: AlongAxis = pool_along) -> None:
    is_float_mean = problem.average and not is_integer(problem.sum_type)
    working = np.promote_types(problem.sum_type, FLOAT64) if is_float_mean else problem.sum_type
    values, divisor = arguments.x.astype(working, copy=False), np.ones(())  # a window can pass 2**63
    for axis in range(2, values.ndim):
        first, count, divisors = _windows(problem, axis - 2, problem.x.shape[axis], problem.out.shape[axis])
        values = along(xp, problem, values, axis, first, count)
        divisor = divisor * along_axis(divisors, axis, values.ndim)
    if problem.average and is_integer(values.dtype):
        divisor = xp.asarray(np.minimum(divisor, 2.0**62).astype(problem.sum_type))
        values = _integer_mean(xp, values, divisor, half_to_even=problem.x.dtype.itemsize == 1)
    elif problem.average:
        values = values / xp.asarray(divisor.astype(working))
    arguments.out[...] = values


def _taps_along(problem: PoolGradientProblem, axis: int) -> list[tuple[slice, slice]]:
    """Only those that meet the input, since a window may hold billions more."""
    size, outputs = problem.out.shape[2 + axis], problem.gradient.shape[2 + axis]
    stride, gap, before = problem.stride[axis], problem.dilation[axis], problem.padding[axis][0]
    first_input, count, _ = _windows(problem, axis, size, outputs)
    first_tap = (first_input + before - np.arange(outputs) * stride) // gap
    spans = set(zip(first_tap.tolist(), (first_tap + count).tolist(), strict=True))
    taps = {tap for span in spans for tap in range(*span)}
    return [reached(size, outputs, tap * gap - before, stride) for tap in sorted(taps)]


def _taps(problem: PoolGradientProblem) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """For each tap: the windows in which it meets the input, and where."""
    by_axis = [_taps_along(problem, axis) for axis in range(len(problem.stride))]
    for slices in itertools.product(*by_axis):
        windows, places = zip(*slices, strict=True)
        yield (..., *windows), (..., *places)


def _winners(xp: Any, problem: PoolGradientProblem, x: Array) -> Array:
    """Each window's tap that holds its first largest value, or its last NaN."""
    best, winners = xp.zeros(problem.gradient.shape, x.dtype), xp.full(problem.gradient.shape, -1)
    for tap, (windows, places) in enumerate(_taps(problem)):
        wins = (winners[windows] < 0) | (x[places] > best[windows]) | (x[places] != x[places])
        best[windows] = xp.where(wins, x[places], best[windows])
        winners[windows] = xp.where(wins, tap, winners[windows])
    return winners


def pool_gradient(xp: Any, problem: PoolGradientProblem, arguments: Arguments) -> None:
    working = np.promote_types(problem.sum_type, FLOAT64)
    sums = xp.zeros(problem.out.shape, working)
    if problem.average:
        shares = arguments.x.astype(working)
        for axis in range(2, shares.ndim):
            divisors = _windows(problem, axis - 2, sums.shape[axis], shares.shape[axis])[2]
            shares /= along_axis(xp.asarray(divisors), axis, shares.ndim)
        for windows, places in _taps(problem):
            sums[places] += shares[windows]
    else:
        winners, gradient = _winners(xp, problem, arguments.x), arguments.w.astype(working)
        for tap, (windows, places) in enumerate(_taps(problem)):
            sums[places] += xp.where(winners[windows] == tap, gradient[windows], 0)
    arguments.out[...] = sums
