"""The sums that cuDNN and cuBLAS can compute exactly as a problem asks."""

import numpy as np

from dispatch.core.dtypes import FLOAT32, INT32, DType, is_float
from dispatch.core.errors import Declined
from dispatch.core.implementation import Arguments, Plan
from dispatch.core.problems import ProductProblem

INT8: DType = np.dtype(np.int8)
LARGEST_INT8_PRODUCT = 128 * 128


def operand_type(problem: ProductProblem) -> DType:
    """The type of x and w if the libraries sum it in the problem's type, else the type to cast them to."""
    x = problem.x.dtype
    is_narrow = (is_float(x) and x.itemsize == 2 and problem.sum_type == FLOAT32) or (x, problem.sum_type) == (
        INT8,
        INT32,
    )
    return x if is_narrow and x == problem.w.dtype else problem.sum_type


def int8_refusal(problem: ProductProblem) -> str | None:
    """For a problem with integer sums."""
    if (operand_type(problem), problem.sum_type) != (INT8, INT32):
        return "Among integers it takes only int8 by int8, summed in int32."
    if problem.depth * LARGEST_INT8_PRODUCT >= 2**31:
        return "These sums could pass 32 bits, and the library does not promise to wrap them."
    return None


def without_zero_points(plan: Plan) -> Plan:
    """The libraries multiply integers as they are."""

    def checked(arguments: Arguments) -> None:
        if (quant := arguments.quant) is not None and (quant._x_zero_point or quant._w_zero_point.any()):
            raise Declined("It takes no zero points for x and w.")
        plan(arguments)

    return checked
