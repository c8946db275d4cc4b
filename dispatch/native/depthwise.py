"""native.depthwise: how csrc/depthwise.c cuts a problem, and what that costs."""

from dispatch.bindings.native import lib, machine
from dispatch.core.dtypes import FLOAT32
from dispatch.core.implementation import Parameters
from dispatch.core.problems import ConvProblem
from dispatch.native import work
from dispatch.native.arithmetic import float_tile, tile_for, type_refusal
from dispatch.native.nest import nest_of
from dispatch.native.schedule import (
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

_STRIP = 8


class Depthwise(Native[ConvProblem]):
    name = "native.depthwise"
    knobs = ("lines", "outputs")

    def refusal(self, problem: ConvProblem) -> str | None:
        if problem.w.shape[1] != 1 or problem.groups == 1:
            return "It serves depthwise convolutions, which have several groups of one input channel each."
        if refusal := type_refusal(problem):
            return refusal
        if tile_for(problem).math in (lib.DSP_MATH_I32, lib.DSP_MATH_I64):
            return "Its integer kernels multiply in 16 bits."
        return None

    def schedule(self, problem: ConvProblem, parameters: Parameters) -> Schedule:
        nest, tile, cpu = nest_of(problem), tile_for(problem), machine()
        nest = nest._replace(groups=(1,), outputs=problem.out.shape[1], multiplier=nest.outputs)
        slices, lines, last = nest.axes
        slides = last.kernel in (3, 5, 7) and last.stride <= 2
        slides &= last.dilation == 1 or (last.stride == 1 and 4 * last.dilation <= last.outputs)
        dot, floats = tile.lanes * tile.group / tile.macs_per_cycle, float_tile(FLOAT32)
        exact_in_float = (
            tile.group > 1 and nest.x.dtype.itemsize == nest.w.dtype.itemsize == 1 and nest.taps * 255**2 < 2**24
        )
        if in_float := exact_in_float and floats.lanes / floats.macs_per_cycle < dot:
            dot = floats.lanes / floats.macs_per_cycle
        output_lines = nest.images * slices.outputs * lines.outputs
        strips = output_lines * divide_up(last.outputs, _STRIP)
        vectors = output_lines * round_up(last.outputs, _STRIP // 2) * divide_up(nest.outputs, tile.lanes)
        cycles = vectors * (nest.taps * dot * (1.25 if slides else 1.8) + 2.5)
        threads = thread_count(problem, cycles, parameters)

        ready = nest.x.dtype == problem.sum_type and tile.group == nest.multiplier == nest.x.channel == 1
        in_place = ready and nest.outputs >= tile.lanes
        # Many channels at once keep the traffic contiguous. A staged ring should also stay near the first-level cache.
        window = slices.kernel * lines.kernel * tile.lane_bytes
        most = (4096 if in_place else 640) // tile.lane_bytes
        outputs = even_block(nest.outputs, scaled(most, parameters, "outputs"), tile.width)
        most = 256 if in_place else max(cpu.l1_bytes // (window * outputs * last.stride), 4 * _STRIP)
        width = min(even_block(last.outputs, most, _STRIP), round_up(last.outputs, _STRIP))
        columns = divide_up(last.outputs, width) * divide_up(nest.outputs, outputs)
        wanted = job_count(cycles, threads)
        most = max(divide_up(output_lines * columns, wanted), 1 if in_place else 3 * lines.kernel)
        height = even_block(lines.outputs, scaled(min(most, 256), parameters, "lines"))
        jobs = nest.images * slices.outputs * divide_up(lines.outputs, height) * columns

        cycles += 50 * strips * divide_up(nest.outputs, outputs) + 100 * output_lines * columns + 150 * jobs
        if not in_place:
            staged = slices.kernel * (lines.span(height) if lines.dilation == 1 else height * lines.kernel)
            pixels = min(last.size, (width - 1) * last.stride + (last.kernel - 1) * last.dilation + 1)
            repeating = 1.5 * pixels * outputs * (nest.multiplier > 1)
            cycles += (
                jobs * staged * (work.staging(nest, tile, pixels, divide_up(outputs, nest.multiplier)) + repeating)
            )
        cycles += work.finishing(problem, nest, tile, fused=True)
        if not problem.prepacked:
            cycles += work.packing(nest, tile) * (threads if outputs >= nest.outputs else jobs * outputs / nest.outputs)
        fields = {
            "threads": threads,
            "block": (1, 1, height, width),
            "block_outputs": outputs,
            "in_float": in_float,
            "in_place": in_place,
            "shared_panels": problem.prepacked,
        }
        return Schedule(lib.DSP_DEPTHWISE, nest, tile, seconds_for(cycles, problem.bytes, jobs, threads), fields)


IMPLEMENTATIONS = (Depthwise(ConvProblem),)
