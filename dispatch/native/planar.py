"""native.planar: filters and depthwise convolution, with vectors along the width. See csrc/planar.c."""

from __future__ import annotations

import math
from typing import Any

from dispatch.bindings.native import lib, machine
from dispatch.core.dtypes import is_integer
from dispatch.core.implementation import P, Parameters, Plan
from dispatch.core.problems import SMOOTH_ACTIVATIONS, ConvProblem, FilterProblem, ProductProblem
from dispatch.native.arithmetic import Tile, tile_for, type_refusal, usual_tile
from dispatch.native.filters import by_parts, decline_non_finite, filter_nest, real_part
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

_ROWS: int = lib.PLANAR_ROWS
_VECTORS: int = lib.PLANAR_VECTORS
_MOST_STAGED = 1 << 24  # elements; C addresses them with 32-bit offsets
_MOST_JOB_CYCLES = 10**7


def _staged(nest: Nest, block: list[int]) -> int:
    return math.prod(map(Axis.span, nest.axes, block))


def _size_refusal(nest: Nest) -> str | None:
    if _staged(nest, [1, _ROWS if nest.axes[1].outputs > 1 else 1, 192]) > _MOST_STAGED:
        return "With this kernel, stride and dilation, even the smallest block of input is too large to stage."
    return None


def _block(nest: Nest, lanes: int, most_staged: int, most_outputs: int) -> list[int]:
    """Outputs per job along each axis. The width grows first, once the others are long enough to repay their halos."""
    multiples = (1, _ROWS, _VECTORS * lanes * (_ROWS if nest.axes[1].kernel == 1 else 1))
    block = [min(axis.outputs, multiple) for axis, multiple in zip(nest.axes, multiples, strict=True)]
    most_staged = max(most_staged, min(2 * _staged(nest, block), _MOST_STAGED))
    for repaying, index in ((True, 1), (True, 0), (False, 2), (False, 1), (False, 0)):
        axis, others = nest.axes[index], math.prod(block) // block[index]
        room = most_staged // (_staged(nest, block) // axis.span(block[index]))
        most = min((room - axis.span(1)) // axis.stride + 1, most_outputs // others)
        if repaying:
            most = min(most // 2, 4 * (axis.span(1) - 1) // axis.stride)
        block[index] = min(even_block(axis.outputs, max(most, block[index]), multiples[index]), axis.outputs)
    return block


def _output_cycles(problem: ProductProblem, nest: Nest, tile: Tile, in_order: bool) -> float:
    """Per output, for its sums and their store."""
    (_, height, width), epilogue = nest.axes, problem.epilogue
    shares_loads = not in_order and (height.kernel > 1 or width.kernel >= 2 * tile.lanes)
    dot = tile.lanes / tile.macs_per_cycle
    vector = nest.taps * (max(dot, 0.52) if shares_loads else max(dot, 0.9)) + 1.5
    if shares_loads:
        vector += nest.taps / width.kernel * width.stride * height.stride * 0.8
        vector *= round_up(height.outputs, _ROWS) / height.outputs if height.kernel > 1 < height.outputs else 1
    if problem.out.dtype != problem.sum_type or epilogue.residual is not None:
        vector += 3
    vector += 12 * (epilogue.activation in SMOOTH_ACTIVATIONS)
    row = divide_up(width.outputs, tile.lanes) * vector + 5
    return row / width.outputs + 1.5 * (nest.out.axis[2] != 1)


def _schedule(problem: ProductProblem, nest: Nest, parameters: Parameters, in_order: bool, **fields: Any) -> Schedule:
    tile = tile_for(problem)
    if tile.group > 1:
        tile = usual_tile(lib.DSP_MATH_I32)
    planes, width = nest.images * nest.outputs, nest.axes[2]
    each, outputs = _output_cycles(problem, nest, tile, in_order), nest.outputs * nest.pixels
    threads = thread_count(problem, outputs * (each + 0.2), parameters)
    most = min(outputs // (1 if threads == 1 else threads * JOBS_PER_THREAD), int(_MOST_JOB_CYCLES / each))
    most_staged = scaled(machine().l2_bytes // 4, parameters, "pixels") // tile.lane_bytes
    block = _block(nest, tile.lanes, most_staged, most)
    blocks = math.prod(divide_up(axis.outputs, size) for axis, size in zip(nest.axes, block, strict=True))
    per_job = even_block(planes, most // math.prod(block), min(nest.multiplier, 4)) if blocks == 1 else 1
    gathers = abs(nest.x.axis[2]) * width.stride != 1
    # A gather that skips whole cache lines also waits for each of them.
    element = 1.2 + min(abs(nest.x.axis[2]), 32) / 8 if gathers else 1.2 / tile.lanes
    if nest.x.axis[2] * width.stride == 2 and nest.x.dtype.itemsize >= 4:
        element = 0.45
    staging = 150 + _staged(nest, block) * (element + 3 / width.span(block[2]))
    cycles = outputs * each + planes * blocks * (80 + staging / nest.multiplier)
    jobs = blocks * divide_up(planes, per_job)
    fields |= {"threads": threads, "block": (per_job, *block)}
    return Schedule(lib.DSP_PLANAR, nest, tile, seconds_for(cycles, problem.bytes, jobs, threads), fields)


class _Planar(Native[P]):
    name = "native.planar"
    knobs = ("pixels",)


class PlanarConv(_Planar[ConvProblem]):
    def refusal(self, problem: ConvProblem) -> str | None:
        if problem.w.shape[1] != 1:
            return "It serves groups of one input channel each."
        if problem.epilogue.quant:
            return "It has no zero points or scales."
        return type_refusal(problem) or _size_refusal(nest_of(problem))

    def schedule(self, problem: ConvProblem, parameters: Parameters) -> Schedule:
        nest = nest_of(problem)
        nest = nest._replace(groups=(1,), outputs=problem.out.shape[1], multiplier=nest.outputs)
        schedule = _schedule(problem, nest, parameters, in_order=False)
        interleaved = nest.outputs >= 8 and nest.out.channel == 1  # then each pixel of a plane costs a cache line
        return schedule._replace(seconds=schedule.seconds * (1.5 if interleaved else 1))


class PlanarFilter(_Planar[FilterProblem]):
    def refusal(self, problem: FilterProblem) -> str | None:
        if (lowered := filter_nest(problem)) is None:
            return "It filters up to three axes, among at most five that cannot be merged."
        return _size_refusal(lowered[0])

    def schedule(self, problem: FilterProblem, parameters: Parameters) -> Schedule:
        passes = 2 ** sum(operand.dtype.kind == "c" for operand in (problem.x, problem.w))
        filter, part = problem.filter, real_part(problem)
        terms = "NDIMAGE" if filter.skips_tiny_weights else "NDIMAGE_LINE" if filter.is_ndimage else "ANY_ORDER"
        lowered = filter_nest(part)
        assert lowered is not None
        schedule = _schedule(
            part,
            lowered[0],
            parameters,
            in_order=terms == "NDIMAGE_LINE" or (filter.is_ndimage and is_integer(part.out.dtype)),
            boundary=getattr(lib, f"DSP_{filter.boundary.upper()}"),
            terms=getattr(lib, f"DSP_{terms}"),
            flipped=filter.flipped,
            width_depth=lowered[1],
            fill=int(filter.fill.real) if is_integer(part.sum_type) else filter.fill.real,
        )
        return schedule._replace(seconds=passes * schedule.seconds + (passes > 1) * (1e-5 + problem.out.size * 2e-9))

    def plan(self, problem: FilterProblem, parameters: Parameters) -> Plan:
        if problem.out.dtype.kind == "c":
            return by_parts(problem, lambda part: self.plan(part, parameters))
        schedule = self.schedule(problem, parameters)
        plan = self.c_plan(problem, schedule)
        return launcher(plan, self.name, schedule.nest, schedule.seconds, decline_non_finite)


IMPLEMENTATIONS = (PlanarConv(ConvProblem), PlanarFilter(FilterProblem))
