"""What this machine can do at most: arithmetic and memory traffic, both measured."""

from __future__ import annotations

import functools
import itertools
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dispatch.choice import samples, table
from dispatch.choice.selection import planned
from dispatch.choice.timing import wait_for_quiet
from dispatch.core.dtypes import INT32, DType, is_8_bit
from dispatch.devices import CPU
from dispatch.problems import Epilogue, MatmulProblem, Operand, Problem
from dispatch.problems.prepacked import Forms
from dispatch.report.columns import threads_text
from dispatch.report.model import Peak

_BURST_SECONDS = 0.04
_FEWEST_BURSTS, _MOST_BURSTS = 2, 16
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
    """The easiest there is: long sums, of one row again and again, with weights and a result that stay in cache."""
    total = INT32 if is_8_bit(dtype) else dtype
    rows, depth, columns = 768 * threads, 1024 * total.itemsize // dtype.itemsize, 256 // total.itemsize
    return MatmulProblem(
        op="matmul",
        device=CPU,
        threads=threads,
        precision="strict",
        sum_type=total,
        prepacked=True,
        epilogue=Epilogue(),
        x=Operand((rows, depth), (0, 1), np.dtype(np.uint8) if is_8_bit(dtype) else dtype),
        w=Operand((depth, columns), (columns, 1), dtype),
        out=Operand((rows, columns), (columns, 1), total),
    )


def _bursts(dtype: DType, threads: int) -> Iterator[float]:
    """The best FLOP/s of each short run. The process sleeps before each."""
    problem = _cached_product(dtype, threads)
    plan = planned(next(each for each in table.implementations(problem) if each.name == "native.gemm"), problem, {})
    arguments = samples.sample_arguments(problem)
    arguments.forms = Forms()
    plan(arguments)
    while True:
        wait_for_quiet()
        best, deadline = math.inf, time.perf_counter() + _BURST_SECONDS
        while (start := time.perf_counter()) < deadline or best == math.inf:
            plan(arguments)
            best = min(best, time.perf_counter() - start)
        yield 2 * problem.macs / best


@functools.cache
def _peak(dtype: DType, threads: int) -> Peak:
    """A hypervisor may wake two virtual processors on one core, and leave them there for most of a second."""
    expected, best = 0.85 * threads * next(_bursts(dtype, 1)), 0.0
    for count, flops in enumerate(itertools.islice(_bursts(dtype, threads), _MOST_BURSTS), 1):
        best = max(best, flops)
        if count >= _FEWEST_BURSTS and best >= expected:
            break
    return Peak(best, f"{dtype}, {threads_text(threads)}", threads)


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
