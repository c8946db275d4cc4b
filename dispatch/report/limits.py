"""What this machine can do at most: arithmetic and memory traffic, both measured."""

from __future__ import annotations

import functools
import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dispatch.choice import samples, table
from dispatch.choice.selection import planned
from dispatch.choice.timing import wait_for_quiet
from dispatch.core.arrays import dense_strides
from dispatch.core.dtypes import INT32, DType, is_8_bit
from dispatch.devices import CPU
from dispatch.problems import Epilogue, MatmulProblem, Operand, Problem
from dispatch.problems.prepacked import Forms
from dispatch.report.model import Peak

_PEAK_SECONDS = 0.1
_STREAM_BYTES = 1 << 27  # of each of two arrays: well past any last-level cache that a few cores share


def peak(problem: Problem) -> Peak | None:
    """None on a GPU, and for types that no kernel of ours multiplies."""
    if not problem.macs or not problem.device.is_host:
        return None
    if problem.sum_type == INT32 and is_8_bit(problem.x.dtype):
        return _peak(np.dtype(np.int8), problem.threads)
    if problem.sum_type.char in "FD":  # a complex multiply-add is four real ones
        real = _peak(np.dtype(problem.sum_type.char.lower()), problem.threads)
        return real._replace(flops=real.flops / 4, label=f"{problem.sum_type}, {real.label.partition(', ')[2]}")
    return _peak(problem.sum_type, problem.threads) if problem.sum_type.char in "fd" else None


def _cached_product(dtype: DType, threads: int) -> MatmulProblem:
    """One whose packed weights, and each thread's rows, stay in cache."""
    rows, depth, columns, total = 768 * threads, 512, 192, INT32 if is_8_bit(dtype) else dtype
    operands = {"x": ((rows, depth), dtype), "w": ((depth, columns), dtype), "out": ((rows, columns), total)}
    return MatmulProblem(
        op="matmul",
        device=CPU,
        threads=threads,
        precision="strict",
        sum_type=total,
        prepacked=True,
        epilogue=Epilogue(),
        **{name: Operand(shape, dense_strides(shape), kind) for name, (shape, kind) in operands.items()},
    )


@functools.cache
def _peak(dtype: DType, threads: int) -> Peak:
    problem = _cached_product(dtype, threads)
    plan = planned(next(each for each in table.implementations(problem) if each.name == "native.gemm"), problem, {})
    arguments, best = samples.sample_arguments(problem), math.inf
    arguments.forms = Forms()
    wait_for_quiet()
    plan(arguments)
    deadline = time.perf_counter() + _PEAK_SECONDS
    while (start := time.perf_counter()) < deadline or best == math.inf:
        plan(arguments)
        best = min(best, time.perf_counter() - start)
    return Peak(2 * problem.macs / best, f"{dtype}, {threads} thread{'s' * (threads > 1)}", threads)


@functools.cache
def bandwidth(threads: int) -> float:
    """Bytes per second read and written by a large copy."""
    source, target = (np.array_split(np.ones(_STREAM_BYTES, np.uint8), threads) for _ in range(2))
    times = []
    wait_for_quiet()
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(3):
            start = time.perf_counter()
            list(pool.map(np.copyto, target, source))
            times.append(time.perf_counter() - start)
    return 2 * _STREAM_BYTES / min(times)
