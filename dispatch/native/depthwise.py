"""native.depthwise: how csrc/depthwise.c cuts a problem, and what that costs."""

import math
from typing import NamedTuple

from dispatch.bindings.native import lib, machine
from dispatch.core import costs
from dispatch.core.dtypes import FLOAT32
from dispatch.core.implementation import Parameters
from dispatch.core.problems import ConvProblem, Shape
from dispatch.native import work
from dispatch.native.arithmetic import Tile, float_tile, tile_for, type_refusal
from dispatch.native.nest import Axis, Nest, nest_of
from dispatch.native.schedule import (
    LONGEST_JOB_CYCLES,
    Native,
    Schedule,
    divide_up,
    even_block,
    job_count,
    scaled,
    seconds_for,
    thread_count,
)

_STRIP: int = lib.DSP_STRIP
_MAX_ADDRESSES = 1 << 15  # a job lists up to one per tap and output of a line
_SHORT_JOB_CYCLES = 5000
_LONGEST_REACH = 1 << 18  # pixels of one line, all of which a job may stage


class _Cut(NamedTuple):
    """The fields of `dsp_plan` that cut the work."""

    threads: int
    joins_taps: bool
    block: Shape
    block_outputs: int
    in_float: bool
    in_place: bool
    far: bool
    shared_panels: bool


def _cycles_per_dot(tile: Tile) -> float:
    return tile.lanes * tile.group / tile.macs_per_cycle


def _multiplies_in_float(nest: Nest, tile: Tile) -> bool:
    """Whether float32 holds every sum of these bytes exactly, and is faster than int16 products."""
    exact = tile.group > 1 and nest.x.dtype.itemsize == nest.w.dtype.itemsize == 1 and nest.taps * 255**2 < 2**24
    return exact and _cycles_per_dot(float_tile(FLOAT32)) < _cycles_per_dot(tile)


def _slides(last: Axis) -> bool:
    """Whether a kernel exists that uses each loaded pixel for all the taps along the line."""
    adjacent = last.dilation == 1 or (last.stride == 1 and 4 * last.dilation <= last.outputs)
    return last.kernel in (3, 5, 7) and last.stride <= 2 and adjacent


def _kernel_cycles(nest: Nest, tile: Tile) -> float:
    last = nest.axes[2]
    dot = _cycles_per_dot(float_tile(FLOAT32) if _multiplies_in_float(nest, tile) else tile)
    vectors = nest.pixels // last.outputs * max(last.outputs, _STRIP // 2) * divide_up(nest.outputs, tile.lanes)
    listing = nest.pixels // last.outputs * (100 + 6 * last.outputs)
    return listing + vectors * (nest.taps * dot * (1.25 if _slides(last) else 1.8) + 4)


def _crowds_the_cache(nest: Nest, tile: Tile) -> bool:
    """Whether the pixels under a strip fall into so few sets of the first-level cache that staging them pays."""
    last = nest.axes[2]
    if last.dilation > 1 or last.stride > last.kernel:  # staging would also copy the pixels between
        return False
    return nest.x.axis[2] * tile.lane_bytes % (4096 if nest.taps <= 9 else 1024) == 0


def _cut(problem: ConvProblem, nest: Nest, tile: Tile, parameters: Parameters) -> _Cut:
    (slices, lines, last), cycles = nest.axes, _kernel_cycles(nest, tile)
    threads = thread_count(problem, cycles, parameters)
    ready = nest.x.dtype == problem.sum_type and tile.group == nest.multiplier == nest.x.channel == 1
    in_place = ready and nest.outputs >= tile.lanes and not _crowds_the_cache(nest, tile)

    # Whole lines keep the traffic contiguous, as long as a staged ring fits in the second-level cache.
    ring_values = machine().l2_bytes // 2 // (slices.kernel * lines.kernel * tile.lane_bytes)
    staged_channels = ring_values // last.span(min(last.outputs, 4 * _STRIP))
    most = min(4096 // tile.lane_bytes, nest.outputs if in_place else staged_channels)
    outputs = even_block(nest.outputs, scaled(most, parameters, "outputs"), tile.width)
    most = min(256, _MAX_ADDRESSES // nest.taps, last.outputs if in_place else ring_values // outputs // last.stride)
    width = even_block(last.outputs, scaled(most, parameters, "pixels"), _STRIP)
    pillars = divide_up(last.outputs, width) * divide_up(nest.outputs, outputs)
    pieces = nest.pixels // last.outputs * pillars
    if pillars == 1:  # a job takes over the ring of the one above it, so it can be short
        most = math.ceil(pieces * _SHORT_JOB_CYCLES / cycles)
    else:  # it fills the ring anew, so it should be several kernels high
        most = max(divide_up(pieces, job_count(cycles, threads)), 1 if in_place else 3 * lines.kernel)
    most = min(most, 256, int(pieces * LONGEST_JOB_CYCLES / cycles))
    height = even_block(lines.outputs, scaled(most, parameters, "lines"))
    far = in_place and last.dilation == 1 and costs.LAYERS * problem.bytes > costs.usable_l3_bytes()
    in_float = _multiplies_in_float(nest, tile)
    return _Cut(threads, _slides(last), (1, 1, height, width), outputs, in_float, in_place, far, problem.prepacked)


def _seconds(problem: ConvProblem, nest: Nest, tile: Tile, cut: _Cut) -> float:
    (slices, lines, last), (height, width), outputs = nest.axes, cut.block[2:], min(cut.block_outputs, nest.outputs)
    channel_blocks = divide_up(nest.outputs, outputs)
    jobs = (
        nest.images
        * slices.outputs
        * divide_up(lines.outputs, height)
        * divide_up(last.outputs, width)
        * channel_blocks
    )
    cycles = _kernel_cycles(nest, tile) + 150 * jobs
    cycles += work.finishing(problem, nest, tile, fused=True)
    if not cut.in_place:
        kept = max(0, lines.kernel - lines.stride) * (channel_blocks == 1 and width >= last.outputs)
        staged = slices.kernel * (lines.staged(height) - kept if lines.dilation == 1 else height * lines.kernel)
        pixels = min(last.size, last.span(width))
        repeating = 1.5 * pixels * outputs * (nest.multiplier > 1)
        cycles += jobs * staged * (work.staging(nest, tile, pixels, divide_up(outputs, nest.multiplier)) + repeating)
    if not problem.prepacked:
        cycles += work.packing(nest, tile) * (cut.threads if channel_blocks == 1 else jobs / channel_blocks)
    return seconds_for(cycles, problem.bytes, jobs, cut.threads)


class Depthwise(Native[ConvProblem]):
    name = "native.depthwise"
    knobs = ("lines", "outputs", "pixels")

    def refusal(self, problem: ConvProblem) -> str | None:
        if problem.w.shape[1] != 1 or problem.groups == 1:
            return "It serves depthwise convolutions, which have several groups of one input channel each."
        if refusal := type_refusal(problem):
            return refusal
        if tile_for(problem).math in (lib.DSP_MATH_I32, lib.DSP_MATH_I64):
            return "Its integer kernels multiply in 16 bits."
        last = nest_of(problem).axes[2]
        if min(last.size, last.span(4 * _STRIP)) > _LONGEST_REACH:
            return "With this kernel, stride and dilation, a few outputs span too much input to stage."
        return None

    def schedule(self, problem: ConvProblem, parameters: Parameters) -> Schedule:
        nest, tile = nest_of(problem), tile_for(problem)
        nest = nest._replace(groups=(1,), outputs=problem.out.shape[1], multiplier=nest.outputs)
        cut = _cut(problem, nest, tile, parameters)
        return Schedule(lib.DSP_DEPTHWISE, nest, tile, _seconds(problem, nest, tile, cut), cut._asdict())


IMPLEMENTATIONS = (Depthwise(ConvProblem),)
