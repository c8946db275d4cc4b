"""Pools, on a copy of an input along which no vector can be loaded."""

import dataclasses

import numpy as np

from dispatch.core.arrays import channels_last_order, dense_strides
from dispatch.core.dtypes import is_8_bit, is_float
from dispatch.lowering.for_c import c_type
from dispatch.native.base import Native
from dispatch.problems import PoolProblem
from dispatch.problems.implementation import Bid, Parameters, Plan


def _is_readable(problem: PoolProblem) -> bool:
    by_channel = problem.x.strides[1] == 1 and problem.out.is_channels_last
    by_line = (problem.x.strides[-1] == 1 or problem.x.shape[-1] == 1) and problem.out.is_dense()
    return by_channel or by_line


class Pool(Native[PoolProblem]):
    def type_refusal(self, problem: PoolProblem) -> str | None:
        dtype = problem.x.dtype
        is_known = c_type(dtype) is not None and (is_float(dtype) or is_8_bit(dtype))
        return None if is_known else f"It pools floats and 8-bit integers, not {dtype}."

    def plan(self, problem: PoolProblem, parameters: Parameters) -> Plan:
        if _is_readable(problem):
            return self.launcher(problem, parameters)
        x, ndim = problem.x, len(problem.x.shape)
        order = channels_last_order(ndim) if problem.out.is_channels_last else tuple(range(ndim))
        dense = dataclasses.replace(problem, x=x._replace(strides=dense_strides(x.shape, order)))
        pool, back = self.launcher(dense, parameters), np.argsort(order).tolist()
        return lambda given: pool(dataclasses.replace(given, x=given.x.transpose(order).copy().transpose(back)))

    def bid(self, problem: PoolProblem, parameters: Parameters) -> Bid | None:
        # Whether an input with gaps is readable may change with the size of the result.
        is_gapless = problem.x.is_dense() or problem.x.is_channels_last
        is_certain = is_gapless or (problem.x.strides[-1] == 1 and problem.x.strides[1] != 1)
        return super().bid(problem, parameters) if is_certain and _is_readable(problem) else Bid()
