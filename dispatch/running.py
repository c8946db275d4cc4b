"""Pools with large, overlapping windows, by running maxima or sums. Their time does not grow with the window."""

import math

from dispatch.lowering.plain import Reference
from dispatch.lowering.plain_pools import pool, runs_along
from dispatch.problems import PoolProblem
from dispatch.problems.implementation import Bid, Cost, Parameters

_COST = Cost(3e-4, per_output=2e-8)
_RUNNING_SECONDS, _TAP_SECONDS = 2e-8, 4e-9  # per element of x and axis


class Running(Reference[PoolProblem]):
    name = "numpy.running"

    def refusal(self, problem: PoolProblem) -> str | None:
        if any(runs_along(problem, axis) for axis in range(len(problem.stride))):
            return None
        return "It serves undilated windows that are many strides long."

    def estimate(self, problem: PoolProblem) -> float:
        assert problem.kernel is not None
        axes = enumerate(zip(problem.kernel, problem.stride, strict=True))
        each = [
            _RUNNING_SECONDS if runs_along(problem, at) else _TAP_SECONDS * taps / step for at, (taps, step) in axes
        ]
        return _COST.seconds(problem) + problem.x.size * math.fsum(each)

    def bid(self, problem: PoolProblem, parameters: Parameters) -> Bid | None:
        return None if self.refusal(problem) else Bid(_COST)


IMPLEMENTATIONS = (Running(PoolProblem, pool),)
