"""native.direct and native.gemm: how csrc/direct.c cuts a problem, and what that costs."""

import math
from typing import NamedTuple

from dispatch.bindings.native import lib, machine
from dispatch.core import costs
from dispatch.core.implementation import Parameters
from dispatch.core.problems import ConvProblem, MatmulProblem, ProductProblem, Shape
from dispatch.native import work
from dispatch.native.arithmetic import Tile, byte_tiles_for, c_type, tile_for, type_refusal
from dispatch.native.boxes import box_count, box_within, patch_size
from dispatch.native.nest import Nest, can_swap, nest_of, nest_refusal
from dispatch.native.schedule import (
    LONGEST_JOB_CYCLES,
    Native,
    Schedule,
    divide_up,
    even_block,
    job_count,
    round_up,
    scaled,
    seconds_for,
    thread_count,
)

# Lanes summed before a partial sum is stored. It decides the order of additions, so it depends on no machine.
_CHUNK_DEPTH = 1024
_WINDOW_CHUNK_DEPTH = 2304  # windows overlap, so their input takes less cache
_SHALLOW_CHUNK_DEPTH = 64
_HUGE_WEIGHTS_BYTES = 16 << 20
_LOOKUP_CYCLES = 800  # of the packed form, in Python


class _Cut(NamedTuple):
    """The fields of `dsp_plan` that cut the work."""

    threads: int
    joins_taps: bool
    block: Shape
    block_inputs: int
    block_outputs: int
    sweep_outputs: int
    in_place: bool
    outputs_outer: bool
    shared_panels: bool


def _orientations(problem: ProductProblem) -> list[Nest]:
    """A product with one column may be faster transposed."""
    nests = [nest_of(problem)]
    if can_swap(problem) and nests[0].outputs == 1 and not nest_refusal(nest_of(problem, swapped=True)):
        nests.append(nest_of(problem, swapped=True))
    return nests


def _reads_in_place(nest: Nest, tile: Tile) -> bool:
    whole_lanes = nest.inputs % (tile.group * tile.depth_multiple) == 0
    # Int16 operands with a zero point are never offered this tile, and bytes keep theirs.
    ready = c_type(nest.x.dtype) == tile.operand_type and nest.x.channel == 1 and whole_lanes
    return ready and not any(axis.before or axis.after for axis in nest.axes)


def _chunk_inputs(problem: ProductProblem, nest: Nest, tile: Tile) -> int:
    depth = _CHUNK_DEPTH if nest.taps == 1 else _WINDOW_CHUNK_DEPTH
    by_line = nest.taps == nest.w.outer == 1 and not problem.prepacked
    huge = nest.inputs * nest.outputs * nest.w.dtype.itemsize > _HUGE_WEIGHTS_BYTES
    # The depth decides the order of additions, so both orientations of a product must agree on it.
    if by_line and huge and nest.pixels <= 64 and len(_orientations(problem)) == 1:
        depth = _SHALLOW_CHUNK_DEPTH  # packing is most of the work, and main memory is fastest in long lines
    multiple = max(16, tile.group * tile.depth_multiple)
    return min(nest.inputs, even_block(nest.inputs, depth * tile.group // nest.taps, multiple))


def _joins_taps(nest: Nest) -> bool:
    """Whether pixels are so short that those side by side should form one run."""
    return nest.inputs <= 32 and nest.axes[2].dilation == 1


def _steps(nest: Nest, tile: Tile) -> int:
    """The depth that a tile runs through, with each run padded, and starting one counted as a step."""
    run = nest.axes[2].kernel if _joins_taps(nest) else 1
    return nest.taps // run * (round_up(run * nest.inputs, tile.group * tile.depth_multiple) + tile.group)


def _cut(problem: ProductProblem, nest: Nest, tile: Tile, parameters: Parameters) -> _Cut:
    cache, pixels, groups = machine().l2_bytes, nest.pixels, nest.group_count
    cycles = groups * tile.cycles(pixels, _steps(nest, tile), nest.outputs)
    threads = thread_count(problem, cycles, parameters)
    wanted_jobs = job_count(cycles, threads)
    in_place = _reads_in_place(nest, tile) and not (tile.group == 1 and problem.epilogue.quant)
    inputs, transposes_out = _chunk_inputs(problem, nest, tile), nest.out.channel != 1

    # A sweep's panels stay in the second-level cache while the job's rows pass by them.
    column_bytes, widest = nest.taps * inputs * tile.operand_bytes, (4 if transposes_out else 64) * tile.width
    whole = nest.outputs <= widest and nest.outputs * column_bytes <= cache * 3 // 8
    most = nest.outputs if whole else min(widest, cache // 4 // column_bytes)
    sweep = even_block(
        nest.outputs, round_up(scaled(most, parameters, "sweep"), tile.width if whole else 1), tile.width
    )

    # A thread that can keep all the weights packs them once. Otherwise packing per job needs many rows to pay.
    kept = sweep >= nest.outputs and inputs == nest.inputs
    few_boxes = pixels <= (1024 if in_place and nest.taps * inputs >= 256 else 512)
    private = (kept or few_boxes) and (nest.swapped or not problem.prepacked)
    if private and not kept:
        most, patch_bytes = 1024, 4 * cache
    elif pixels <= 256 and not kept:
        most, patch_bytes = 256, cache // 2
    else:
        # Windows that overlap share their staged lines within a box, so they repay a taller one.
        usual = 640 if nest.axes[1].kernel > nest.axes[1].stride else 192
        count = max(divide_up(pixels, usual), divide_up(wanted_jobs, groups))
        count = round_up(count, threads // math.gcd(threads, groups))
        most, patch_bytes = max(8 * tile.rows, divide_up(pixels, count)), cache // 3
    most_sums = max(1, int(groups * pixels * nest.outputs * LONGEST_JOB_CYCLES / cycles))
    most = min(most, most_sums // min(nest.outputs, math.isqrt(most_sums)))
    multiple = math.lcm(tile.rows, 8) if transposes_out or nest.x.channel != 1 else tile.rows
    box = box_within(nest, scaled(most, parameters, "pixels"), patch_bytes // (inputs * tile.operand_bytes), multiple)

    # With too few boxes the channels are split too, down to single panels.
    boxes = groups * box_count(nest, box)
    splits = divide_up(wanted_jobs, boxes) if boxes % threads or not kept else 1
    outputs = even_block(
        nest.outputs, min(divide_up(nest.outputs, splits), 1024, most_sums // math.prod(box)), tile.width
    )
    sweep = even_block(outputs, sweep, tile.width)
    if private and not kept and inputs == nest.inputs:
        outputs = sweep
    return _Cut(threads, _joins_taps(nest), box, inputs, outputs, sweep, in_place, private and in_place, not private)


def _seconds(problem: ProductProblem, nest: Nest, tile: Tile, cut: _Cut) -> float:
    prepacked, box, threads = problem.prepacked and not nest.swapped, cut.block, cut.threads
    boxes, chunks = nest.group_count * box_count(nest, box), divide_up(nest.inputs, cut.block_inputs)
    output_jobs = divide_up(nest.outputs, cut.block_outputs)
    rows = nest.group_count * nest.pixels / boxes
    cycles = boxes * (tile.cycles(rows, _steps(nest, tile), nest.outputs) + 250 * output_jobs * chunks)
    cycles += work.finishing(problem, nest, tile, fused=True)
    if not cut.in_place:
        stagings = output_jobs if chunks > 1 else min(output_jobs, divide_up(threads, boxes))
        width = nest.axes[2].staged(box[3])
        cycles += boxes * stagings * patch_size(nest, box) // width * work.staging(nest, tile, width, nest.inputs)
    packed = nest.weights_count * nest.taps * nest.inputs * round_up(nest.outputs, tile.lanes) * tile.operand_bytes
    if prepacked:
        cycles += _LOOKUP_CYCLES
        return seconds_for(cycles, problem.bytes - problem.w.bytes, boxes * output_jobs, threads, constants=packed)
    packings = nest.weights_count
    if not cut.shared_panels:
        reused = chunks == 1 and (cut.outputs_outer or cut.sweep_outputs >= nest.outputs)
        packings = min(boxes, max(packings, threads // output_jobs)) if reused else boxes
    cycles += packings * work.packing(nest, tile)
    fetching = costs.stream_seconds(problem.w.bytes, threads)  # no multiplication hides it
    return fetching + seconds_for(cycles, problem.bytes + 2 * packed * cut.shared_panels, boxes * output_jobs, threads)


def _schedule(problem: ProductProblem, nest: Nest, tile: Tile, parameters: Parameters) -> Schedule:
    cut = _cut(problem, nest, tile, parameters)
    return Schedule(lib.DSP_DIRECT, nest, tile, _seconds(problem, nest, tile, cut), cut._asdict())


class Direct(Native[ProductProblem]):
    knobs = ("pixels", "sweep")

    def __init__(self, name: str, problem_type: type[ProductProblem]) -> None:
        self.name, self.problem_type = name, problem_type

    def refusal(self, problem: ProductProblem) -> str | None:
        return type_refusal(problem) or nest_refusal(nest_of(problem))

    def schedule(self, problem: ProductProblem, parameters: Parameters) -> Schedule:
        tiles = (tile_for(problem), *byte_tiles_for(problem))
        schedules = [_schedule(problem, nest, tile, parameters) for tile in tiles for nest in _orientations(problem)]
        return min(schedules, key=lambda schedule: schedule.seconds)


IMPLEMENTATIONS = (Direct("native.direct", ConvProblem), Direct("native.gemm", MatmulProblem))
