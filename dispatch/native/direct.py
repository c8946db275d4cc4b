"""native.direct and native.gemm: how csrc/direct.c cuts a problem, and what that costs."""

import math

from dispatch.bindings.native import lib, machine
from dispatch.core import costs
from dispatch.core.implementation import Parameters
from dispatch.core.problems import ConvProblem, MatmulProblem, ProductProblem, Shape
from dispatch.native import work
from dispatch.native.arithmetic import Tile, byte_tiles_for, c_type, tile_for, type_refusal
from dispatch.native.nest import Nest, can_swap, nest_of, nest_refusal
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

# Lanes summed before a partial sum is stored. It decides the order of additions, so it depends on no machine.
_CHUNK_DEPTH = 1024
_WINDOW_CHUNK_DEPTH = 2304  # windows overlap, so their input takes less cache


def _box(nest: Nest, pixels: int, multiple: int) -> Shape:
    """At most about this many outputs, consecutive in the flattened result."""
    box = [1, 1, 1, 1]
    for i in reversed(range(4)):
        extent, step = nest.extents[i], multiple if math.prod(box) == 1 else 1
        box[i] = min(extent, even_block(extent, pixels, step))
        if box[i] < extent:
            break
        pixels //= extent
    return tuple(box)


def _box_count(nest: Nest, box: Shape) -> int:
    return math.prod(map(divide_up, nest.extents, box))


def _patch_pixels(nest: Nest, box: Shape) -> int:
    return box[0] * math.prod(axis.span(count) for axis, count in zip(nest.axes, box[1:], strict=True))


def _box_within(nest: Nest, pixels: int, patch_pixels: int, multiple: int) -> Shape:
    while _patch_pixels(nest, box := _box(nest, pixels, multiple)) > patch_pixels and pixels > 2 * multiple:
        pixels = min(pixels, math.prod(box)) * 3 // 4
    return box


def _reads_in_place(nest: Nest, tile: Tile) -> bool:
    whole_lanes = nest.inputs % (tile.group * tile.depth_multiple) == 0
    # Int16 operands with a zero point are never offered this tile, and bytes keep theirs.
    ready = c_type(nest.x.dtype) == tile.operand_type and nest.x.channel == 1 and whole_lanes
    return ready and not any(axis.before or axis.after for axis in nest.axes)


def _product_schedule(problem: ProductProblem, nest: Nest, tile: Tile, parameters: Parameters) -> Schedule:
    cache, taps, pixels, groups = machine().l2_bytes, nest.taps, nest.pixels, nest.group_count
    depth = (_CHUNK_DEPTH if taps == 1 else _WINDOW_CHUNK_DEPTH) * tile.group
    inputs = min(nest.inputs, even_block(nest.inputs, depth // taps, max(16, tile.group * tile.depth_multiple)))
    chunks, column_bytes = divide_up(nest.inputs, inputs), taps * inputs * tile.operand_bytes
    run = nest.axes[2].kernel if nest.inputs <= 32 and nest.axes[2].dilation == 1 else 1
    padded_depth = taps // run * round_up(run * nest.inputs, tile.group * tile.depth_multiple)
    threads = thread_count(problem, groups * tile.cycles(pixels, padded_depth, nest.outputs), parameters)
    wanted_jobs = 1 if threads == 1 else threads * JOBS_PER_THREAD
    in_place = _reads_in_place(nest, tile) and not (tile.group == 1 and problem.epilogue.quant)
    prepacked, transposes_out = problem.prepacked and not nest.swapped, nest.out.channel != 1

    # A sweep's panels stay in the second-level cache while the job's rows pass by them.
    widest = 4 * tile.width if transposes_out else 64 * tile.width
    sweep = even_block(nest.outputs, scaled(min(widest, cache // 4 // column_bytes), parameters, "sweep"), tile.width)
    if not transposes_out and nest.outputs <= widest and nest.outputs * column_bytes <= cache * 3 // 8:
        sweep = round_up(nest.outputs, tile.width)
    few_weights = sweep >= nest.outputs and chunks == 1
    # Weights that each job packs for itself want as many rows as possible, unless a thread can keep them all.
    private = not prepacked and (few_weights or pixels <= (4096 if in_place and taps * inputs >= 256 else 512))
    if private and not few_weights:
        most, patch_bytes = 1024, 4 * cache
    else:
        most, patch_bytes = 192 if pixels > 256 else 256, cache // 2
        if few_weights or pixels > 256:
            most = min(most, max(8 * tile.rows, groups * pixels // wanted_jobs))
    multiple = math.lcm(tile.rows, 8) if transposes_out or nest.x.channel != 1 else tile.rows
    box = _box_within(nest, scaled(most, parameters, "pixels"), patch_bytes // (inputs * tile.operand_bytes), multiple)
    boxes = _box_count(nest, box)

    # With too few boxes the channels are split too, down to single panels.
    splits = divide_up(wanted_jobs, groups * boxes) if groups * boxes % threads or not few_weights else 1
    outputs = even_block(nest.outputs, min(divide_up(nest.outputs, splits), 1024), tile.width)
    sweep = even_block(outputs, sweep, tile.width)
    if private and not few_weights and chunks == 1:
        outputs = sweep
    output_jobs = divide_up(nest.outputs, outputs)
    outputs_outer = private and in_place

    stagings = output_jobs if chunks > 1 else min(output_jobs, divide_up(threads, groups * boxes))
    packings = groups * boxes if private else nest.weights_count * (not prepacked)
    if private and (few_weights or (outputs_outer and chunks == 1)):
        packings = min(packings, max(nest.weights_count, threads // output_jobs))
    jobs = groups * boxes * output_jobs
    cycles = (
        groups
        * pixels
        / math.prod(box)
        * tile.cycles(math.prod(box), padded_depth + taps / run * tile.group, nest.outputs)
    )
    cycles += (
        packings * work.packing(nest, tile) + work.finishing(problem, nest, tile, fused=True) + 250 * jobs * chunks
    )
    if not in_place:
        lines = _patch_pixels(nest, box) // nest.axes[2].span(box[3])
        cycles += groups * boxes * stagings * lines * work.staging(nest, tile, nest.axes[2].span(box[3]), nest.inputs)
    fields = {
        "threads": threads,
        "block": box,
        "block_inputs": inputs,
        "block_outputs": outputs,
        "sweep_outputs": sweep,
        "in_place": in_place,
        "outputs_outer": outputs_outer,
        "shared_panels": not private,
    }
    if private:  # nothing overlaps with fetching the weights to pack them
        cycles += costs.CLOCK * threads * costs.stream_seconds(problem.w.bytes, threads)
    weights_bytes = nest.weights_count * taps * nest.inputs * round_up(nest.outputs, tile.lanes) * tile.operand_bytes
    traffic = problem.bytes + (-problem.w.bytes if prepacked else 0 if private else 2 * weights_bytes)
    seconds = seconds_for(cycles, traffic, jobs, threads, prepacked * weights_bytes)
    return Schedule(lib.DSP_DIRECT, nest, tile, seconds, fields)


class Direct(Native[ProductProblem]):
    knobs = ("pixels", "sweep")

    def __init__(self, name: str, problem_type: type[ProductProblem]) -> None:
        self.name, self.problem_type = name, problem_type

    def refusal(self, problem: ProductProblem) -> str | None:
        return type_refusal(problem) or nest_refusal(nest_of(problem))

    def schedule(self, problem: ProductProblem, parameters: Parameters) -> Schedule:
        nests = [nest_of(problem)]
        if can_swap(problem) and nests[0].outputs == 1 and not nest_refusal(nest_of(problem, swapped=True)):
            nests.append(nest_of(problem, swapped=True))
        tiles = (tile_for(problem), *byte_tiles_for(problem))
        schedules = [_product_schedule(problem, nest, tile, parameters) for tile in tiles for nest in nests]
        return min(schedules, key=lambda schedule: schedule.seconds)


IMPLEMENTATIONS = (Direct("native.direct", ConvProblem), Direct("native.gemm", MatmulProblem))
