"""Intel oneMKL: CBLAS with a batch routine, and uint8 x int8 where it is exact."""

import functools

import numpy as np

from dispatch.bindings import mkl
from dispatch.bindings.native import machine
from dispatch.blas import batches
from dispatch.blas.estimates import Speed
from dispatch.blas.implementations import Gemm, Im2col
from dispatch.core.arrays import Array, dense_strides
from dispatch.core.dtypes import INT32
from dispatch.core.quant import Quant
from dispatch.lowering.epilogue import finish
from dispatch.problems import MatmulProblem, Operand, ProductProblem
from dispatch.problems.implementation import Arguments, Parameters, Plan

MAX_8_BIT_DEPTH = 2**31 // (255 * 128)  # MKL does not promise to wrap beyond int32


def _speed(problem: ProductProblem) -> Speed:
    """On other makers' processors MKL runs generic kernels."""
    on_others = 0.2 if problem.sum_type == INT32 else 0.65
    share = 0.92 if machine().vendor == "GenuineIntel" else on_others
    return Speed(share, mkl.usable_threads(problem.threads), splits_batches=True)


def _is_8_bit(problem: MatmulProblem) -> bool:
    return (problem.x.dtype, problem.w.dtype, problem.sum_type) == (np.dtype(np.uint8), np.dtype(np.int8), INT32)


@functools.cache
def _8_bit_sums_are_exact() -> bool:
    """On Intel processors without VNNI, MKL adds pairs of products in 16 bits. It has kernels for each size."""
    for size, depth in ((1, 2), (4, 64), (96, 256)):
        a, b = np.full((size, depth), 255, np.uint8), np.full((depth, size), 127, np.int8)
        arrays = a, b, np.zeros((size, size), INT32)
        with mkl.load().at_most(1):
            batches.prepare(mkl.load(), *(Operand(x.shape, dense_strides(x.shape), x.dtype) for x in arrays))(*arrays)
        if (arrays[2] != 255 * 127 * depth).any():
            return False
    return True


def _subtract_zero_points(sums: Array, x: Array, w: Array, quant: Quant) -> None:
    """MKL's own offsets are int8 scalars, which cannot hold ours."""
    x_zero_point = np.int32(quant._x_zero_point)
    if x_zero_point:
        sums -= x_zero_point * w.sum(-2, INT32, keepdims=True)
    if quant._w_zero_point.any():
        sums -= (x.sum(-1, INT32, keepdims=True) - x_zero_point * x.shape[-1]) * quant._w_zero_point


class _Gemm(Gemm):
    def type_refusal(self, problem: MatmulProblem) -> str | None:
        if not _is_8_bit(problem):
            return super().type_refusal(problem)
        return f"A sum of over {MAX_8_BIT_DEPTH:,} products can overflow." if problem.depth > MAX_8_BIT_DEPTH else None

    def late_refusal(self, problem: MatmulProblem) -> str | None:
        absence = self.absence()
        if absence is None and _is_8_bit(problem) and not _8_bit_sums_are_exact():
            return "On this processor MKL saturates 8-bit sums at 16 bits."
        return absence

    def plan(self, problem: MatmulProblem, parameters: Parameters) -> Plan:
        if not _is_8_bit(problem):
            return super().plan(problem, parameters)
        library, sums = self.library(), problem.out._replace(dtype=INT32)
        multiply = batches.prepare_in_pieces(library, problem.x, problem.w, sums, problem.threads)

        def run(arguments: Arguments) -> None:
            sums = arguments.out if arguments.out.dtype == INT32 else np.empty(problem.out.shape, INT32)
            with library.at_most(problem.threads):
                multiply(arguments.x, arguments.w, sums)
            if arguments.quant is not None:
                _subtract_zero_points(sums, arguments.x, arguments.w, arguments.quant)
            finish(problem, sums, arguments)

        return run


IMPLEMENTATIONS = (_Gemm("mkl", mkl.load, _speed), Im2col("mkl", mkl.load, _speed))
