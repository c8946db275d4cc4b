"""native.small: stacks of matrices too small to repay packing. See csrc/small.c."""

from dispatch.bindings.native import lib, machine
from dispatch.core.implementation import Parameters
from dispatch.core.problems import MatmulProblem
from dispatch.native import work
from dispatch.native.arithmetic import tile_for, type_refusal, usual_tile
from dispatch.native.nest import nest_of, nest_refusal
from dispatch.native.schedule import JOBS_PER_THREAD, Native, Schedule, divide_up, seconds_for, thread_count

_MAX_ELEMENTS = 16384


class Small(Native[MatmulProblem]):
    name = "native.small"

    def refusal(self, problem: MatmulProblem) -> str | None:
        if refusal := type_refusal(problem):
            return refusal
        bare = all(step is None or step is False for step in problem.epilogue)
        if not bare or problem.out.dtype != problem.sum_type or problem.sum_type.itemsize < 4:
            return "It stores bare sums of 32 or 64 bits, with no epilogue."
        nest = nest_of(problem)
        if nest.inputs * max(nest.pixels, nest.outputs) > _MAX_ELEMENTS or nest.inputs > 1024:
            return f"It serves matrices of up to {_MAX_ELEMENTS} elements, and sums of up to 1024 terms."
        return nest_refusal(nest)

    def schedule(self, problem: MatmulProblem, parameters: Parameters) -> Schedule:
        nest, tile = nest_of(problem), tile_for(problem)
        if tile.group > 1:
            tile = usual_tile(lib.DSP_MATH_I32)
        in_place = nest.x.dtype == nest.w.dtype == problem.sum_type and nest.w.outer == 1
        vectors, blocks = divide_up(nest.outputs, tile.lanes), divide_up(nest.pixels, 4)
        step = max(nest.pixels * vectors * tile.lanes / tile.macs_per_cycle * 1.05, blocks * divide_up(vectors, 2) * 3)
        each = nest.inputs * step + nest.pixels * vectors + 8 * blocks * divide_up(vectors, 2)
        if nest.inputs * nest.outputs * tile.lane_bytes > machine().l1_bytes // 2:
            each *= 1.2
        if not in_place:
            each += work.packing(nest, tile) * (1.5 if nest.outputs < tile.lanes else 1) + (
                nest.x.dtype != problem.sum_type
            ) * (30 + nest.pixels * nest.inputs / 4)
        threads = thread_count(problem, nest.group_count * each, parameters)
        block = divide_up(nest.group_count, 1 if threads == 1 else threads * JOBS_PER_THREAD)
        block = min(block, nest.groups[-1], divide_up(10**7, int(each)))
        jobs = nest.group_count // nest.groups[-1] * divide_up(nest.groups[-1], block)
        seconds = seconds_for(nest.group_count * each + 60 * jobs, problem.bytes, jobs, threads)
        fields = {"threads": threads, "block": (block, 1, 1, 1), "in_place": in_place}
        return Schedule(lib.DSP_SMALL, nest, tile, seconds, fields)


IMPLEMENTATIONS = (Small(MatmulProblem),)
