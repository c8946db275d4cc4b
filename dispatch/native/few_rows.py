"""native.few_rows: products that read each weight once, unpacked. See csrc/few_rows.c."""

import dataclasses

from dispatch.bindings.native import lib, machine
from dispatch.core.implementation import Arguments, Parameters, Plan
from dispatch.core.problems import MatmulProblem, dense_strides
from dispatch.native import work
from dispatch.native.arithmetic import c_type, tile_for, type_refusal
from dispatch.native.nest import Nest, can_swap, nest_of, nest_refusal
from dispatch.native.schedule import (
    JOBS_PER_THREAD,
    LONGEST_JOB_CYCLES,
    Native,
    Schedule,
    divide_up,
    even_block,
    scaled,
    seconds_for,
    thread_count,
)

_MAX_ROWS = 32
_ROWS_AT_ONCE: int = lib.DSP_FEW
# Depths summed before a partial sum is stored. They decide the order of additions, so they depend on no machine.
_CHUNK_DEPTH = 4096
_REREAD_DEPTH = 48  # where several groups of rows read the same lines
_CONVERTED = {lib.DSP_MATH_F32: (lib.DSP_F16, lib.DSP_BF16), lib.DSP_MATH_I16: (lib.DSP_I8, lib.DSP_U8)}


def _refusal(problem: MatmulProblem, nest: Nest) -> str | None:
    tile = tile_for(problem)
    if nest.pixels > _MAX_ROWS:
        return f"It serves products with up to {_MAX_ROWS} rows or columns."
    if 1 not in (nest.w.channel, nest.w.outer):
        return "The larger operand has neither its rows nor its columns contiguous."
    if c_type(nest.w.dtype) not in (tile.operand_type, *_CONVERTED.get(tile.math, ())):
        return f"It does not convert {nest.w.dtype} to {problem.sum_type} in registers."
    return nest_refusal(nest)


def _by_column(problem: MatmulProblem) -> MatmulProblem | None:
    """The problem with prepacked integers stored by column, where each multiplication takes twice as many."""
    w, ndim = problem.w, len(problem.w.shape)
    if not problem.prepacked or tile_for(problem).group == 1 or w.strides[-2] <= 1 or w.shape[-2] < 64:
        return None
    return dataclasses.replace(
        problem, w=w._replace(strides=dense_strides(w.shape, (*range(ndim - 2), ndim - 1, ndim - 2)))
    )


def _schedule(problem: MatmulProblem, nest: Nest, parameters: Parameters) -> Schedule:
    tile, rows, groups = tile_for(problem), nest.pixels, nest.group_count
    by_column, converts = nest.w.channel == 1, c_type(nest.w.dtype) != tile.operand_type
    per_vector = max(1, rows * tile.lanes * tile.group / tile.macs_per_cycle + 0.3 * converts + 0.05 * rows)
    if by_column:
        per_column = divide_up(nest.inputs, tile.lanes * tile.group) * per_vector * (1 if nest.outputs >= 4 else 3)
        cycles = nest.outputs * (per_column + 5 * rows)
    else:
        cycles = nest.inputs * max(divide_up(nest.outputs, tile.lanes) * per_vector + rows, 6 * divide_up(rows, 4))
    threads = thread_count(problem, groups * cycles, parameters)
    # Streaming rows, a job's share of each should be long: prefetchers take a while to pick up a new stream.
    splits = 1 if threads == 1 else divide_up(threads * (JOBS_PER_THREAD if by_column else 1), groups)
    if not by_column:
        splits = min(splits, divide_up(nest.outputs * nest.w.dtype.itemsize, 512))
    most = min(divide_up(nest.outputs, splits), machine().l1_bytes // tile.lane_bytes // (1 if rows == 1 else 4))
    inputs = min(nest.inputs, _CHUNK_DEPTH if by_column or rows <= _ROWS_AT_ONCE else _REREAD_DEPTH)
    if rows > _ROWS_AT_ONCE:
        most = min(most, machine().l2_bytes // 2 // (inputs * nest.w.dtype.itemsize))
        cycles = (1.2 if by_column else 1.4) * cycles + divide_up(nest.inputs, inputs) * (
            100 + 2.5 * rows * nest.outputs / tile.lanes
        )
    most = min(most, int(nest.outputs * LONGEST_JOB_CYCLES / cycles))
    outputs = even_block(nest.outputs, scaled(most, parameters, "outputs"), 12 if by_column else tile.width)
    jobs = groups * divide_up(nest.outputs, outputs)
    cycles = groups * cycles + 180 * jobs + work.finishing(problem, nest, tile, fused=False)
    fields = {"threads": threads, "block_inputs": inputs, "block_outputs": outputs}
    constants = problem.prepacked * problem.w.bytes
    seconds = seconds_for(cycles, problem.bytes - constants, jobs, threads, constants)
    return Schedule(lib.DSP_FEW_ROWS, nest, tile, seconds, fields)


class FewRows(Native[MatmulProblem]):
    name = "native.few_rows"
    knobs = ("outputs",)

    def _nests(self, problem: MatmulProblem) -> list[Nest]:
        nests = [nest_of(problem, swapped) for swapped in {False, can_swap(problem)}]
        return sorted(nests, key=lambda nest: nest.pixels)

    def refusal(self, problem: MatmulProblem) -> str | None:
        if refusal := type_refusal(problem):
            return refusal
        refusals = [_refusal(problem, nest) for nest in self._nests(problem)]
        return refusals[0] if all(refusals) else None

    def schedule(self, problem: MatmulProblem, parameters: Parameters) -> Schedule:
        problem = _by_column(problem) or problem
        # The orientation decides the order of additions, so it must not depend on the threads.
        nest = next(nest for nest in self._nests(problem) if not _refusal(problem, nest))
        return _schedule(problem, nest, parameters)

    def plan(self, problem: MatmulProblem, parameters: Parameters) -> Plan:
        run, name, form = super().plan(problem, parameters), self.name, repr(problem.w)
        if _by_column(problem) is None:
            return run

        def run_by_column(given: Arguments) -> None:
            assert given.forms is not None
            run(dataclasses.replace(given, w=given.forms.get(name, form, lambda: given.w.mT.copy().mT)))

        return run_by_column


IMPLEMENTATIONS = (FewRows(MatmulProblem),)
