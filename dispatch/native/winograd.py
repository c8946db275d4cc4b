"""native.winograd_f4 and native.winograd_f2: how csrc/winograd.c cuts a problem, and what that costs."""

import functools
import math
from typing import NamedTuple

from dispatch.bindings.native import lib, machine
from dispatch.core import costs
from dispatch.core.dtypes import is_integer
from dispatch.core.implementation import Parameters, Plan
from dispatch.core.problems import ConvProblem, Shape
from dispatch.native import work
from dispatch.native.arithmetic import Tile, tile_for, type_refusal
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
_MAX_PRODUCT_ROWS = 1728  # over all the planes of a job; more would push their sums out of the cache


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


class _Tiling(NamedTuple):
    """One group's products."""

    tiles: int
    planes: int
    depth: int
    tile_bytes: int
    weights_bytes: int

    @classmethod
    def of(cls, nest: Nest, tile: Tile) -> "_Tiling":
        planes, depth = math.prod(map(_points, nest.axes)), _folded_taps(nest) * round_up(nest.inputs, tile.group)
        tiles, size = nest.images * math.prod(map(_tile_count, nest.axes)), planes * depth * tile.operand_bytes
        return cls(tiles, planes, depth, size, size * round_up(nest.outputs, tile.lanes))


class _Cut(NamedTuple):
    """The fields of `dsp_plan` that cut the work."""

    threads: int
    block: Shape
    block_outputs: int
    sweep_outputs: int
    shared_panels: bool


def _cut(problem: ConvProblem, nest: Nest, tile: Tile, tiling: _Tiling, parameters: Parameters) -> _Cut:
    (tiles, planes, depth, tile_bytes, weights_bytes), groups, cache = tiling, nest.group_count, machine().l2_bytes
    threads = thread_count(problem, groups * planes * tile.cycles(tiles, depth, nest.outputs), parameters)

    # Transformed inputs should stay in the second-level cache, but weights that do not must be used many times.
    least = tile.rows * (2 if weights_bytes < cache else 4 if weights_bytes < costs.usable_l3_bytes() / 5 else 6)
    most = scaled(min(max(cache * 3 // 8 // tile_bytes, least), _MAX_PRODUCT_ROWS // planes), parameters, "tiles")
    tile_jobs = max(1, round(tiles / most))
    if tile_jobs > 1 and groups % threads and tiles >= threads * tile.rows * 2:
        tile_jobs = round_up(tile_jobs, threads)
    block = round_up(divide_up(tiles, tile_jobs), tile.rows if tile_jobs >= threads * JOBS_PER_THREAD else 1)
    blocks = groups * divide_up(tiles, block)

    # Integer weights are proved exact before anything is written, so they are always packed first.
    private = not problem.prepacked and block >= tiles and tile.group == 1
    # Wide sweeps reuse each plane of inputs and store whole lines, which is worth a coarser split.
    sweep = tile.width if private else scaled(max(tile.width, _SWEEP_BYTES // tile.lane_bytes), parameters, "sweep")
    splits = 1 if threads == 1 else divide_up(threads * JOBS_PER_THREAD, blocks)
    if splits > 1:
        splits = round_up(min(splits, divide_up(nest.outputs, sweep)), threads // math.gcd(threads, blocks))
    outputs = round_up(divide_up(nest.outputs, splits), tile.width)
    sweep = tile.width if private else even_block(outputs, sweep, tile.width)
    return _Cut(threads, (1, 1, 1, block), outputs, sweep, not private)


def _seconds(problem: ConvProblem, nest: Nest, tile: Tile, tiling: _Tiling, cut: _Cut) -> float:
    (tiles, planes, depth, _, weights_bytes), (_, lines, last), groups = tiling, nest.axes, nest.group_count
    tile_jobs, output_jobs = divide_up(tiles, cut.block[3]), divide_up(nest.outputs, cut.block_outputs)
    jobs, vectors = groups * tile_jobs * output_jobs, divide_up(nest.outputs, tile.lanes)
    strip = min(cut.block[3], divide_up(divide_up(last.outputs, last.dilation), last.tile))

    transform = planes * (1.8 if _points(last) == 4 else 3.2)  # of one vector of channels
    staging = _points(lines) * work.staging(nest, tile, strip * last.tile + 2, nest.inputs, last.dilation) / strip
    inputs = _folded_taps(nest) * (staging + transform * divide_up(nest.inputs, tile.lanes * tile.group))
    spilling = 1.5 * planes  # a job's sums pass through the second-level cache
    outputs = (transform + spilling) * vectors + divide_up(nest.outputs, cut.sweep_outputs) * lines.tile * 90 / strip
    cycles = tiles * (inputs * min(output_jobs, divide_up(cut.threads, groups * tile_jobs)) + outputs)
    products = tile.cycles(tiles / tile_jobs, depth, nest.outputs) + 40 * divide_up(nest.outputs, tile.width)
    cycles += tile_jobs * planes * products
    if not problem.prepacked:
        cycles += work.packing(nest, tile) + planes * depth * vectors * (2 if tile.group == 1 else 14)
    cycles = groups * cycles + work.finishing(problem, nest, tile, fused=False) + 300 * jobs
    if nest.out.channel != 1 and (last.dilation > 1 or strip * last.tile < 8):
        cycles += problem.out.size * 0.8  # too short or too scattered to transpose by vectors

    packed = groups * weights_bytes * cut.shared_panels
    rereading = 0.3 * costs.stream_seconds(packed * (tile_jobs - 1), cut.threads, packed)
    if problem.prepacked:
        return rereading + seconds_for(cycles, problem.bytes - problem.w.bytes, jobs, cut.threads, constants=packed)
    fetching = costs.stream_seconds(problem.w.bytes + packed, cut.threads)  # no multiplication hides it
    return fetching + rereading + seconds_for(cycles, problem.bytes + packed, jobs, cut.threads)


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
        tile = tile_for(problem)
        nest = _merge_groups(self._nest(problem), tile.lanes)
        tiling = _Tiling.of(nest, tile)
        cut = _cut(problem, nest, tile, tiling, parameters)
        return Schedule(lib.DSP_WINOGRAD, nest, tile, _seconds(problem, nest, tile, tiling, cut), cut._asdict())

    def plan(self, problem: ConvProblem, parameters: Parameters) -> Plan:
        schedule = self.schedule(problem, parameters)
        plain_sums = functools.cache(lambda: Direct("native.direct", ConvProblem).plan(problem, {}))
        return launcher(self.c_plan(problem, schedule), self.name, schedule.nest, schedule.seconds, plain_sums)


IMPLEMENTATIONS = (Winograd(4, kernels=(3,)), Winograd(2, kernels=(3, 5)))
