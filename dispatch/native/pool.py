"""native.pool: max and average pools of floats and bytes. See csrc/pool.c."""

import dataclasses
import math

import numpy as np

from dispatch.bindings.native import lib
from dispatch.core.dtypes import is_8_bit, is_float
from dispatch.core.implementation import Parameters, Plan
from dispatch.core.problems import Operand, PoolProblem, dense_strides
from dispatch.native.arithmetic import c_type, float_tile
from dispatch.native.nest import Axis, Layout, Nest, result_layout, three
from dispatch.native.schedule import (
    JOBS_PER_THREAD,
    LONGEST_JOB_CYCLES,
    Native,
    Schedule,
    divide_up,
    even_block,
    seconds_for,
    thread_count,
)

# Bytes are averaged in float32. Up to this many, the sum is exact and the quotient cannot round onto a tie.
_MAX_BYTE_WINDOW = 2**15


def _axes(problem: PoolProblem) -> tuple[Axis, ...]:
    sizes, extent = problem.x.shape[2:], problem.out.shape[2:]
    # An adaptive window is at most this long.
    kernel = problem.kernel or [
        divide_up(size, max(count, 1)) + (count > 1) for size, count in zip(sizes, extent, strict=True)
    ]
    axes = zip(
        sizes, extent, kernel, problem.stride, problem.dilation, *zip(*problem.padding, strict=True), strict=True
    )
    return (Axis(),) * (3 - len(sizes)) + tuple(Axis(*axis) for axis in axes)


def _by_channel(problem: PoolProblem) -> bool:
    return problem.x.strides[1] == 1 and problem.out.is_channels_last


def _is_readable(problem: PoolProblem) -> bool:
    """Whether vectors can be loaded along the channels or along the lines."""
    lines = problem.x.strides[-1] == 1 or problem.x.shape[-1] == 1
    return _by_channel(problem) or (lines and problem.out.is_dense())


class Pool(Native[PoolProblem]):
    name = "native.pool"

    def refusal(self, problem: PoolProblem) -> str | None:
        dtype = problem.x.dtype
        if c_type(dtype) is None or not (is_float(dtype) or is_8_bit(dtype)):
            return f"It pools floats and 8-bit integers, not {dtype}."
        if problem.average and is_8_bit(dtype) and math.prod(axis.kernel for axis in _axes(problem)) > _MAX_BYTE_WINDOW:
            return f"It averages up to {_MAX_BYTE_WINDOW} 8-bit values."
        return None

    def schedule(self, problem: PoolProblem, parameters: Parameters) -> Schedule:
        x, axes, tile = problem.x, _axes(problem), float_tile(problem.sum_type)
        (images, channels), last = x.shape[:2], axes[2]
        layout = Layout(x.dtype, x.strides[0], 1, three(x.strides[2:]), (x.strides[1],))
        out = result_layout(problem.out, tuple(axis.outputs for axis in axes), 1)
        groups, outputs = (1, channels) if _by_channel(problem) else (channels, 1)
        nest = Nest(images, (groups,), 1, outputs, axes, layout, layout._replace(group=(0,)), out)
        most = divide_up(outputs * nest.pixels, problem.threads)  # a global pool has only its channels to share out
        lines, block_outputs = axes[0].kernel * axes[1].kernel, even_block(outputs, min(256, most), 2 * tile.lanes)
        if outputs > 1:
            each = 30 + lines * last.kernel * divide_up(min(outputs, block_outputs), tile.lanes)
            pixels = min(last.outputs, 4096 // block_outputs, divide_up(LONGEST_JOB_CYCLES, each))
            piece = pixels * each
        else:
            most = 4096 * last.outputs // last.size if last.size > 4096 else 4096
            pixels = even_block(last.outputs, min(most, LONGEST_JOB_CYCLES // (2 * last.kernel)))
            piece = pixels * (8 + 2 * last.kernel) + lines * last.size * pixels // last.outputs // tile.lanes
        pieces = images * groups * axes[0].outputs * axes[1].outputs
        pieces *= divide_up(last.outputs, pixels) * divide_up(outputs, block_outputs)
        threads = thread_count(problem, pieces * (piece + 100), parameters)
        per_job = min(divide_up(pieces, threads * JOBS_PER_THREAD), divide_up(10**7, piece))
        one_line = axes[0] == axes[1] == Axis() and x.dtype.itemsize == tile.lane_bytes
        fields = {
            "threads": threads,
            "block": (1, 1, per_job, pixels),
            "block_outputs": block_outputs,
            "in_place": one_line,
            "average": problem.average,
            "adaptive": problem.kernel is None,
            "count_padding": problem.count_include_pad,
        }
        seconds = seconds_for(pieces * (piece + 100), problem.bytes, divide_up(pieces, per_job), threads)
        return Schedule(lib.DSP_POOL, nest, tile, seconds, fields)

    def plan(self, problem: PoolProblem, parameters: Parameters) -> Plan:
        if _is_readable(problem):
            return super().plan(problem, parameters)
        x = problem.x
        order = (0, *range(2, len(x.shape)), 1) if problem.out.is_channels_last else tuple(range(len(x.shape)))
        dense = dataclasses.replace(problem, x=Operand(x.shape, dense_strides(x.shape, order), x.dtype))
        pool, back = super().plan(dense, parameters), np.argsort(order).tolist()
        return lambda given: pool(dataclasses.replace(given, x=given.x.transpose(order).copy().transpose(back)))


IMPLEMENTATIONS = (Pool(PoolProblem),)
