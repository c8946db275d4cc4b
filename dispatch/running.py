"""Pools with large, overlapping windows, by running maxima or sums. Their time does not grow with the window."""

import functools
import math
from typing import Any

import numpy as np

from dispatch.core.arrays import Array
from dispatch.lowering.plain import Reference
from dispatch.lowering.plain_pools import neutral_of, pool, pool_along
from dispatch.problems import PoolProblem
from dispatch.problems.implementation import Bid, Cost, Parameters

_LEAST_OVERLAP = 16
_COST = Cost(3e-4, per_output=2e-8)
_RUNNING_SECONDS, _TAP_SECONDS = 2e-8, 4e-9  # per element of x and axis


def _runs_along(problem: PoolProblem, axis: int) -> bool:
    """Whether the windows along a spatial axis overlap so much that running values are faster."""
    if problem.kernel is None or problem.dilation[axis] > 1:
        return False
    return problem.kernel[axis] >= _LEAST_OVERLAP * problem.stride[axis]


def _run_along(xp: Any, problem: PoolProblem, values: Array, axis: int, first: Array, count: Array) -> Array:
    """Van Herk's method: in blocks as long as a window, each window is the end of one and the start of the next.

    Nothing is subtracted, so NaN and Inf stay in their own windows.
    """
    if not _runs_along(problem, axis - 2):
        return pool_along(xp, problem, values, axis, first, count)
    combine = np.add if problem.average else np.maximum
    neutral = neutral_of(problem, values.dtype)
    lines, length, size = np.moveaxis(values, axis, 0), max(int(count.max()), 1), values.shape[axis]
    blocks = np.full((size // length + 1, length, *lines.shape[1:]), neutral, values.dtype)
    blocks.reshape(-1, *lines.shape[1:])[:size] = lines
    starts, ends = combine.accumulate(blocks, 1, values.dtype), blocks
    combine.accumulate(blocks[:, ::-1], 1, values.dtype, ends[:, ::-1])
    first, last = np.minimum(first, size), np.minimum(first + count - 1, size)
    begins_a_block = first % length == 0
    pooled = ends[np.divmod(first, length)]
    pooled[begins_a_block | (count == 0)] = neutral
    has_start = (count > 0) & (begins_a_block | (first // length < last // length))
    pooled[has_start] = combine(pooled[has_start], starts[np.divmod(last[has_start], length)])
    return np.moveaxis(pooled, 0, axis)


class Running(Reference[PoolProblem]):
    name = "numpy.running"

    def refusal(self, problem: PoolProblem) -> str | None:
        if any(_runs_along(problem, axis) for axis in range(len(problem.stride))):
            return None
        return "It serves undilated windows that are many strides long."

    def estimate(self, problem: PoolProblem) -> float:
        assert problem.kernel is not None
        axes = enumerate(zip(problem.kernel, problem.stride, strict=True))
        each = [
            _RUNNING_SECONDS if _runs_along(problem, at) else _TAP_SECONDS * taps / step for at, (taps, step) in axes
        ]
        return _COST.seconds(problem) + problem.x.size * math.fsum(each)

    def bid(self, problem: PoolProblem, parameters: Parameters) -> Bid | None:
        return None if self.refusal(problem) else Bid(_COST)


IMPLEMENTATIONS = (Running(PoolProblem, functools.partial(pool, along=_run_along)),)
