"""Matrix products on cuBLAS, as strided batches, and the list of the convolutions that are built on them."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from dispatch.bindings import cublas
from dispatch.bindings.cublas import Matrices
from dispatch.core.arrays import Array, Shape, dense_strides
from dispatch.core.dtypes import DType
from dispatch.cuda import staging
from dispatch.cuda.arithmetic import (
    INT8,
    INT8_MULTIPLE,
    MAX_CUBLAS_SIZE,
    cublas_refusal,
    cublas_size_refusal,
    operand_type,
    stored_type,
    uses_tf32,
    without_zero_points,
)
from dispatch.cuda.family import OnCublas
from dispatch.cuda.finish import finisher
from dispatch.cuda.im2col import Im2col
from dispatch.cuda.winograd import Winograd
from dispatch.gpu import cost
from dispatch.gpu.epilogue import has_work, type_refusal
from dispatch.gpu.geometry import Axis, stack
from dispatch.problems import MatmulProblem, Operand
from dispatch.problems.implementation import Arguments, Parameters, Plan

_MOST_CALLS = 1024


def _form(rows: int, columns: int, row_stride: int, column_stride: int) -> tuple[bool, int] | None:
    """Whether a matrix lies transposed, and its leading dimension, if cuBLAS can read it in place."""
    for transposed, (lines, pitch), (length, step) in (
        (False, (rows, row_stride), (columns, column_stride)),
        (True, (columns, column_stride), (rows, row_stride)),
    ):
        if (step == 1 or length == 1) and (lines == 1 or length <= pitch <= MAX_CUBLAS_SIZE):
            return transposed, pitch if lines > 1 else length
    return None


class _Side(NamedTuple):
    """An operand as cuBLAS gets it."""

    operand: Operand
    order: Shape  # that of a copy
    is_copy: bool

    def copy(self, array: Array) -> Array:
        return staging.copied(array, self.operand.dtype, self.order)


def _side(operand: Operand, dtype: DType, depth_axis: int) -> _Side:
    ndim = len(operand.shape)
    order = tuple(range(ndim))
    is_readable = min(operand.strides) >= 0 and _form(*operand.shape[-2:], *operand.strides[-2:]) is not None
    fits = operand.dtype == dtype and is_readable
    if dtype == INT8:
        # Tensor cores want both operands to run along the depth. A gapless one still does when its address is not
        # aligned and it is copied after all.
        order = order if depth_axis == -1 else (*order[:-2], ndim - 1, ndim - 2)
        fits = operand.is_dense(order)
    copy = Operand(operand.shape, dense_strides(operand.shape, order), dtype)
    return _Side(operand if fits else copy, order, not fits)


class _Layout(NamedTuple):
    """One strided batch, repeated over the other batch axes."""

    x: _Side
    w: _Side
    rows: Axis
    batch: Axis
    loops: list[Axis]

    @classmethod
    def of(cls, problem: MatmulProblem) -> "_Layout":
        dtype = operand_type(problem)
        x, w = _side(problem.x, dtype, -1), _side(problem.w, dtype, -2)
        rows, batches = stack(dataclasses.replace(problem, x=x.operand, w=w.operand))
        if rows.size > MAX_CUBLAS_SIZE or not _form(rows.size, problem.depth, rows.x, x.operand.strides[-1]):
            # Matrices that can be read one by one may not make a taller one, as when they overlap.
            height = problem.out.shape[-2]
            batches.append(Axis(rows.size // height, rows.x * height, 0, rows.out * height))
            rows = rows._replace(size=height)
        batch, *loops = sorted(batches, key=lambda axis: -axis.size) or [Axis(1, 0, 0, 0)]
        return cls(x, w, rows, batch, loops)

    @property
    def calls(self) -> int:
        return math.prod(axis.size for axis in self.loops)

    def offsets(self, operand_size: int, sum_size: int) -> list[tuple[int, int, int]]:
        """Where each call starts in x, w and the sums, in bytes."""
        starts = [(0, 0, 0)]
        for axis in self.loops:
            steps = itertools.product(starts, range(axis.size))
            starts = [(x + at * axis.x, w + at * axis.w, out + at * axis.out) for (x, w, out), at in steps]
        return [(x * operand_size, w * operand_size, out * sum_size) for x, w, out in starts]


def _multiplier(problem: MatmulProblem, layout: _Layout, sums_type: DType) -> Callable[[int, int, int, int], None]:
    x, w, rows, batch = layout.x.operand, layout.w.operand, layout.rows, layout.batch
    depth, columns = w.shape[-2:]
    x_form, w_form = _form(rows.size, depth, rows.x, x.strides[-1]), _form(depth, columns, *w.strides[-2:])
    assert x_form and w_form
    matrices = (
        Matrices(x.dtype, *x_form, batch.x),
        Matrices(w.dtype, *w_form, batch.w),
        Matrices(sums_type, False, rows.out or columns, batch.out),
    )
    sizes = (batch.size, rows.size, columns, depth)
    return cublas.multiplier(problem.device.number, *sizes, *matrices, problem.sum_type, uses_tf32(problem))


class Gemm(OnCublas[MatmulProblem]):
    name = "cublas.gemm"
    problem_type = MatmulProblem

    def refusal(self, problem: MatmulProblem) -> str | None:
        if problem.sum_type.kind == "c":
            if has_work(problem.epilogue) or problem.out.dtype != problem.sum_type:
                return "It takes complex numbers only with no bias, residual or narrower result."
        elif reason := type_refusal(problem):
            return reason
        if reason := cublas_refusal(problem, problem.out.shape[-1]):
            return reason
        if reason := cublas_size_refusal(problem.depth, *problem.out.shape[-2:], math.prod(problem.out.shape[:-2])):
            return reason
        if not problem.is_empty and (calls := _Layout.of(problem).calls) > _MOST_CALLS:
            return f"Its batch axes have uneven steps, which would take {calls:,} calls."
        return None

    def estimate(self, problem: MatmulProblem) -> float:
        return cost.seconds(problem, 1.0) + (_Layout.of(problem).calls - 1) * cost.LAUNCH_SECONDS

    def plan(self, problem: MatmulProblem, parameters: Parameters) -> Plan:
        layout, dtype = _Layout.of(problem), operand_type(problem)
        sums_type = stored_type(problem)
        multiply, finish = _multiplier(problem, layout, sums_type), finisher(problem, sums_type)
        x_side, w_side, offsets = layout.x, layout.w, layout.offsets(dtype.itemsize, sums_type.itemsize)
        multiple, sums_in_out = INT8_MULTIPLE if dtype == INT8 else 1, problem.out.dtype == sums_type

        def run(arguments: Arguments) -> None:
            x, w, out = arguments.x, arguments.w, arguments.out
            if x_side.is_copy or x.data.ptr % multiple:
                x = x_side.copy(x)
            if w_side.is_copy or w.data.ptr % multiple:
                w = staging.packed(arguments.forms, self.name, (problem.w, w_side), lambda: w_side.copy(arguments.w))
            sums = out if sums_in_out else staging.scratch(out.shape, sums_type)
            stream = staging.current_stream().ptr
            for x_at, w_at, sums_at in offsets:
                multiply(stream, x.data.ptr + x_at, w.data.ptr + w_at, sums.data.ptr + sums_at)
            if finish is not None:
                finish(sums, arguments)

        return without_zero_points(run) if problem.epilogue.quant else run


IMPLEMENTATIONS = (Gemm(), Im2col(), Winograd())
