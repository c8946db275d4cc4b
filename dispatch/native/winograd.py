"""native.winograd_f4 and native.winograd_f2: how csrc/winograd.c cuts a problem, and what that costs."""

import functools
import math

from dispatch.bindings.native import lib, machine
from dispatch.core import costs
from dispatch.core.dtypes import is_integer
from dispatch.core.implementation import Parameters, Plan
from dispatch.core.problems import ConvProblem
from dispatch.native import work
from dispatch.native.arithmetic import tile_for, type_refusal
from dispatch.native.direct import Direct
from dispatch.native.launch import launcher
from dispatch.native.nest import Axis, Nest, nest_of
from dispatch.native.schedule import (
    JOBS_PER_THREAD,
    Native,
    Schedule,
    divide_up,
    even_block,
    round_up,
    scaled,
    seconds_for,
    thread_count,
)

# Rounding error grows as the root of a sum's length. Up to these lengths it stays under half of what is promised.
_MAX_DEPTH = {4: 16384, 6: 1536}
_SWEEP_BYTES = 256


def _tile_count(axis: Axis) -> int:
    if axis.tile == 1:
        return axis.outputs
    length, longer = divmod(axis.outputs, axis.dilation)
    return longer * divide_up(length + 1, axis.tile) + (axis.dilation - longer) * divide_up(length, axis.tile)


def _points(axis: Axis) -> int:
    return 1 if axis.tile == 1 else axis.tile + axis.kernel - 1


def _folded_taps(nest: Nest) -> int:
    return math.prod(axis.kernel for axis in nest.axes if axis.tile == 1)


def _merge_groups(nest: Nest, width: int) -> Nest:
    """Narrow groups side by side in one panel, with zeros off the diagonal.

    Plain sums cannot do this, since a zero times Inf would reach another group. Here that call is redone anyway.
    """
    count = max(n for n in range(1, max(width // nest.outputs, 1) + 1) if nest.group_count % n == 0)
    x, w, out = (layout._replace(group=(count * layout.group[0],)) for layout in (nest.x, nest.w, nest.out))
    groups, inputs, outputs = (nest.group_count // count,), count * nest.inputs, count * nest.outputs
    return Nest(nest.images, groups, inputs, outputs, nest.axes, x, w, out, channel_step=outputs, merged=count)


class Winograd(Native[ConvProblem]):
    knobs = ("tiles", "sweep")

    def __init__(self, outputs: int, kernels: tuple[int, ...]) -> None:
        self.name, self.problem_type = f"native.winograd_f{outputs}", ConvProblem
        self._outputs, self._kernels = outputs, kernels

    def _nest(self, problem: ConvProblem) -> Nest:
        nest = nest_of(problem)
        slices, lines, last = nest.axes
        if lines.kernel == last.kernel and lines.stride == 1 and lines.outputs > 1:
            lines = lines._replace(tile=self._outputs)
        return nest._replace(axes=(slices, lines, last._replace(tile=self._outputs)))

    def refusal(self, problem: ConvProblem) -> str | None:
        integers, nest = is_integer(problem.sum_type), self._nest(problem)
        kernels, last = (3,) if integers else self._kernels, nest.axes[2]
        if last.kernel not in kernels or last.stride != 1:
            return f"It needs a kernel {' or '.join(map(str, kernels))} wide, with stride 1, along the last axis."
        if refusal := type_refusal(problem):
            return refusal
        if integers:
            bytes_ = problem.x.dtype.itemsize == problem.w.dtype.itemsize == 1 and problem.sum_type.itemsize <= 4
            exact = bytes_ and problem.x.dtype.kind != "b"
            return None if exact else "Among integers it serves 8-bit operands with sums of up to 32 bits."
        if problem.precision == "strict":
            return 'precision="strict" allows plain sums only.'
        if (depth := nest.inputs * _folded_taps(nest)) > _MAX_DEPTH[_points(last)]:
            return (
                f"Its rounding error is too large in sums of {depth} terms; the limit is {_MAX_DEPTH[_points(last)]}."
            )
        return None

    def schedule(self, problem: ConvProblem, parameters: Parameters) -> Schedule:
        tile, cache = tile_for(problem), machine().l2_bytes
        nest = _merge_groups(self._nest(problem), tile.lanes)
        (_, lines, last), groups, folded = nest.axes, nest.group_count, _folded_taps(nest)
        planes, tiles = _points(lines) * _points(last), nest.images * math.prod(map(_tile_count, nest.axes))
        depth = folded * round_up(nest.inputs, tile.group)
        threads = thread_count(problem, groups * planes * tile.cycles(tiles, depth, nest.outputs), parameters)
        tile_bytes = planes * depth * tile.operand_bytes
        weights_bytes = tile_bytes * round_up(nest.outputs, tile.lanes)

        # Transformed inputs should stay in the second-level cache, but weights that do not must be used many times.
        least = tile.rows * (2 if weights_bytes < cache else 4 if weights_bytes < costs.usable_l3_bytes() / 5 else 6)
        most = scaled(min(max(cache * 3 // 8 // tile_bytes, least), 1728 // planes), parameters, "tiles")
        tile_jobs = max(1, round(tiles / most))
        if tile_jobs > 1 and groups % threads:
            tile_jobs = round_up(tile_jobs, threads)
        block = divide_up(tiles, tile_jobs)
        if tile_jobs >= threads * JOBS_PER_THREAD:
            block = round_up(block, tile.rows)
        tile_jobs = divide_up(tiles, block)
        # Integer weights are proved exact before anything is written, so they are always packed first.
        private = not problem.prepacked and tile_jobs == 1 and tile.group == 1
        # Wide sweeps reuse each plane of inputs and store whole lines, which is worth a coarser split.
        sweep = tile.width if private else scaled(max(tile.width, _SWEEP_BYTES // tile.lane_bytes), parameters, "sweep")
        splits = 1 if threads == 1 else divide_up(threads * JOBS_PER_THREAD, groups * tile_jobs)
        share = threads // math.gcd(threads, groups * tile_jobs)
        splits = round_up(min(splits, divide_up(nest.outputs, sweep)), share) if splits > 1 else 1
        outputs = round_up(divide_up(nest.outputs, splits), tile.width)
        sweep = even_block(outputs, sweep, tile.width)
        jobs = groups * tile_jobs * divide_up(nest.outputs, outputs)

        strip = min(block, divide_up(divide_up(last.outputs, last.dilation), last.tile))
        staging = _points(lines) * work.staging(nest, tile, strip * last.tile + 2, nest.inputs, last.dilation) / strip
        per_vector = planes * (1.5 if _points(last) == 4 else 2.8)
        transforming = folded * (staging + per_vector * divide_up(nest.inputs, tile.lanes * tile.group))
        panels, vectors = divide_up(nest.outputs, tile.width), divide_up(nest.outputs, tile.lanes)
        emitting = per_vector * vectors + divide_up(nest.outputs, sweep) * lines.tile * 90 / strip
        cycles = tiles * (
            transforming * min(jobs // groups // tile_jobs, divide_up(threads, groups * tile_jobs)) + emitting
        )
        cycles += tiles / block * planes * (tile.cycles(block, depth, nest.outputs) + 25 * panels)
        cycles = groups * cycles + work.finishing(problem, nest, tile, fused=False) + 300 * jobs
        if nest.out.channel != 1 and (last.dilation > 1 or strip * last.tile < 8):
            cycles += problem.out.size * 0.8
        if not problem.prepacked:
            cycles += groups * (work.packing(nest, tile) + planes * depth * vectors * (2 if tile.group == 1 else 9))
        packed = groups * weights_bytes
        traffic = problem.bytes + (-problem.w.bytes if problem.prepacked else 0 if private else 2 * packed)
        seconds = seconds_for(cycles, traffic, jobs, threads, problem.prepacked * packed)
        if not private:
            seconds += 0.3 * costs.stream_seconds(packed * (tile_jobs - 1), threads, packed)
        fields = {
            "threads": threads,
            "block": (1, 1, 1, block),
            "block_outputs": outputs,
            "sweep_outputs": sweep,
            "shared_panels": not private,
        }
        return Schedule(lib.DSP_WINOGRAD, nest, tile, seconds, fields)

    def plan(self, problem: ConvProblem, parameters: Parameters) -> Plan:
        schedule = self.schedule(problem, parameters)
        plain_sums = functools.cache(lambda: Direct("native.direct", ConvProblem).plan(problem, {}))
        return launcher(self.c_plan(problem, schedule), self.name, schedule.nest, schedule.seconds, plain_sums)


IMPLEMENTATIONS = (Winograd(4, kernels=(3,)), Winograd(2, kernels=(3, 5)))
