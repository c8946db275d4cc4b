"""Pools, their gradients and softmax on our own kernels."""

import math

import numpy as np

from dispatch.core.dtypes import FLOAT32, DType, is_float
from dispatch.gpu import cost
from dispatch.gpu.geometry import common_macros, geometry
from dispatch.gpu.toolkit import BUSY_THREADS, SHORT_CHAIN, OwnKernel
from dispatch.kernels import NO_SCALARS, Macros, reading
from dispatch.problems import PoolGradientProblem, PoolProblem, Problem, SoftmaxProblem
from dispatch.problems.implementation import P, Parameters, Plan
from dispatch.problems.windows import Pooling


def _macros(problem: Problem, terms: int) -> Macros:
    return {**common_macros(problem), "LONG_SUM": problem.sum_type == FLOAT32 and terms > SHORT_CHAIN}


def _lowest(dtype: DType) -> str:
    if is_float(dtype):
        return "MINUS_INFINITY"
    return f"(-{np.iinfo(dtype).max} - 1)" if dtype.kind == "i" else "0"


def _window_macros(problem: Pooling, terms: int) -> Macros:
    return {
        **_macros(problem, terms),
        "AVERAGE": problem.average,
        "ADAPTIVE": problem.kernel is None,
        "DILATED": max(problem.dilation) > 1,
        "COUNT_PADDING": problem.count_include_pad,
    }


class _Reduction(OwnKernel[P]):
    def estimate(self, problem: P) -> float:
        return cost.seconds(problem, 0.5)

    def _launching(self, problem: P, file: str, macros: Macros, items: int, team: int = 1, **fields: int) -> Plan:
        launch = self._flat_kernel(problem, file, macros, items * team)
        shape = geometry(problem, items=items, team_size=team, **fields)
        return lambda given: launch(shape, (given.x, given.w, given.out, None, None, None), NO_SCALARS)


class Pool(_Reduction[PoolProblem]):
    def _plan(self, problem: PoolProblem, parameters: Parameters) -> Plan:
        sizes, items = problem.x.shape[2:], problem.out.size
        if problem.kernel is None:
            window = [-(-size // extent) for size, extent in zip(sizes, problem.out.shape[2:], strict=True)]
        else:
            window = list(map(min, problem.kernel, sizes))
        # A thread takes a small window alone. Large ones are shared until the card is full.
        team = self._team_size(problem, min(window[-1], math.prod(window) // 8, BUSY_THREADS // items))
        macros = _window_macros(problem, math.prod(window) // team if problem.average else 0)
        return self._launching(problem, "pool.c", {**macros, "LOWEST": _lowest(problem.sum_type)}, items, team)


class PoolGradient(_Reduction[PoolGradientProblem]):
    def refusal(self, problem: PoolGradientProblem) -> str | None:
        return super().refusal(problem) if is_float(problem.sum_type) else "It takes gradients of a float type."

    def _plan(self, problem: PoolGradientProblem, parameters: Parameters) -> Plan:
        x = problem.x.dtype
        windows = math.prod(-(-taps // step) for taps, step in zip(problem.kernel or (), problem.stride, strict=True))
        macros = {
            **_window_macros(problem, windows),
            **reading("W", problem.gradient.dtype),
            "COMPARED_TYPE": FLOAT32 if is_float(x) and x.itemsize == 2 else x,
        }
        return self._launching(problem, "unpool.c", macros, problem.out.size)


class Softmax(_Reduction[SoftmaxProblem]):
    def _plan(self, problem: SoftmaxProblem, parameters: Parameters) -> Plan:
        length, inner = problem.x.shape[problem.axis], max(problem.x.strides[problem.axis], 1)
        lines = problem.x.size // length
        # Where a line is strided, neighbouring lines make the loads contiguous, so teams grow only to fill the card.
        team = self._team_size(problem, length // 4 if inner == 1 else min(length // 4, BUSY_THREADS // lines))
        macros = _macros(problem, length // team)
        return self._launching(problem, "softmax.c", macros, lines, team, inputs=length, x_input=inner)
