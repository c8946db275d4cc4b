"""This machine's highest rate of multiplication, measured."""

import time

import numpy as np

from dispatch.core.dtypes import INT32, DType, at_least_float32, is_8_bit, is_integer
from dispatch.core.implementation import Arguments
from dispatch.core.prepacked import Forms
from dispatch.core.problems import Epilogue, MatmulProblem, Operand, dense_strides
from dispatch.native.direct import Direct


def measure(dtype: DType, threads: int, seconds: float = 0.1) -> float:
    """Operations per second (two per multiply-add) in a packed product that stays in cache, for a real `dtype`."""
    rows, depth, columns = 768 * threads, 512, 192
    total = INT32 if is_8_bit(dtype) else dtype if is_integer(dtype) else at_least_float32(dtype)
    x, w, out = np.ones((rows, depth), dtype), np.ones((depth, columns), dtype), np.empty((rows, columns), total)
    operands = {
        name: Operand(a.shape, dense_strides(a.shape), a.dtype) for name, a in (("x", x), ("w", w), ("out", out))
    }
    problem = MatmulProblem(
        op="matmul", device="cpu", threads=threads, precision="strict", sum_type=total, prepacked=True,
        epilogue=Epilogue(), **operands,
    )  # fmt: skip
    plan = Direct("native.gemm", MatmulProblem).plan(problem, {})
    arguments, best = Arguments(out, x, w, None, None, None, None, Forms()), np.inf
    plan(arguments)
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or best == np.inf:
        plan(arguments)
        best = min(best, time.perf_counter() - start)
    return 2 * problem.macs / best
