"""The sums that cuDNN and cuBLAS can compute exactly as a problem asks."""

import numpy as np

from dispatch.core.dtypes import FLOAT32, INT32, DType, is_float
from dispatch.core.errors import Declined
from dispatch.gpu.epilogue import has_work
from dispatch.problems import ProductProblem
from dispatch.problems.implementation import Arguments, Plan

INT8: DType = np.dtype(np.int8)
MAX_CUBLAS_SIZE = 2**31 - 1
LARGEST_INT8_PRODUCT = 128 * 128
INT8_MULTIPLE = 4  # for cuBLAS, of the depth, the columns, the leading dimensions and the addresses


def operand_type(problem: ProductProblem) -> DType:
    """The type of x and w if the libraries sum it in the problem's type, else the type to cast them to."""
    x = problem.x.dtype
    is_half = is_float(x) and x.itemsize == 2 and problem.sum_type == FLOAT32
    is_narrow = is_half or (x == INT8 and problem.sum_type == INT32)
    return x if is_narrow and x == problem.w.dtype else problem.sum_type


def int8_refusal(problem: ProductProblem) -> str | None:
    """For a problem with integer sums."""
    if (operand_type(problem), problem.sum_type) != (INT8, INT32):
        return "Among integers it takes only int8 by int8, summed in int32."
    if problem.depth * LARGEST_INT8_PRODUCT >= 2**31:
        return "These sums could pass 32 bits, and the library does not promise to wrap them."
    return None


def cublas_refusal(problem: ProductProblem, columns: int) -> str | None:
    if problem.sum_type.kind not in "iu":
        return None
    if problem.depth % INT8_MULTIPLE or columns % INT8_MULTIPLE:
        return int8_refusal(problem) or f"It takes int8 only where K and N are multiples of {INT8_MULTIPLE}."
    return int8_refusal(problem)


def cublas_size_refusal(*sizes: int) -> str | None:
    return "cuBLAS takes sizes below 2³¹." if max(sizes) > MAX_CUBLAS_SIZE else None


def stored_type(problem: ProductProblem) -> DType:
    """cuBLAS can round its sums to the operands' 16 bits, but only if nothing is to be done to them first."""
    is_final = problem.out.dtype == operand_type(problem) != INT8 and not has_work(problem.epilogue)
    return problem.out.dtype if is_final else problem.sum_type


def uses_tf32(problem: ProductProblem) -> bool:
    return problem.precision == "fast" and operand_type(problem).itemsize > 2


def without_zero_points(plan: Plan) -> Plan:
    """The libraries multiply integers as they are."""

    def checked(arguments: Arguments) -> None:
        if (quant := arguments.quant) is not None and (quant._x_zero_point or quant._w_zero_point.any()):
            raise Declined("It takes no zero points for x and w.")
        plan(arguments)

    return checked
