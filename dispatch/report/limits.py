"""What this machine can do at most: arithmetic and memory traffic, both measured."""

from __future__ import annotations

import functools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dispatch.choice.timing import wait_for_quiet
from dispatch.core.dtypes import INT32, DType, is_8_bit
from dispatch.core.problems import Problem
from dispatch.native.peak import measure
from dispatch.report.model import Peak

_STREAM_BYTES = 1 << 27  # of each of two arrays: well past any last-level cache that a few cores share


def peak(problem: Problem) -> Peak | None:
    """None on a GPU, and for types that no kernel of ours multiplies."""
    if not problem.macs or problem.device != "cpu":
        return None
    if problem.sum_type == INT32 and is_8_bit(problem.x.dtype):
        return _peak(np.dtype(np.int8), problem.threads)
    if problem.sum_type.char in "FD":  # a complex multiply-add is four real ones
        real = _peak(np.dtype(problem.sum_type.char.lower()), problem.threads)
        return real._replace(flops=real.flops / 4, label=f"{problem.sum_type}, {real.label.partition(', ')[2]}")
    return _peak(problem.sum_type, problem.threads) if problem.sum_type.char in "fd" else None


@functools.cache
def _peak(dtype: DType, threads: int) -> Peak:
    wait_for_quiet()
    return Peak(measure(dtype, threads), f"{dtype}, {threads} thread{'s' * (threads > 1)}", threads)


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
