"""The launch side of kernels/products.h and window.h."""

import array
import math
import struct
from collections.abc import Callable

import numpy as np

from dispatch.core.arrays import Array
from dispatch.core.dtypes import FLOAT32, DType
from dispatch.core.quant import Quant
from dispatch.gpu.geometry import common_macros
from dispatch.gpu.toolkit import Toolkit, unknown_type
from dispatch.kernels import Macros, reading
from dispatch.problems import ConvProblem, Epilogue, ProductProblem
from dispatch.problems.implementation import Arguments

_MOST_UNROLLED_TAPS = 49
_SCALARS = struct.Struct("=3if16s")


def type_refusal(problem: ProductProblem) -> str | None:
    return unknown_type(problem) or ("It does not sum in bool." if problem.sum_type.kind == "b" else None)


def has_work(epilogue: Epilogue) -> bool:
    return epilogue.bias or epilogue.scaled or epilogue.residual is not None or epilogue.activation is not None


def bias_type(problem: ProductProblem) -> DType:
    return problem.out.dtype if problem.epilogue.narrow_bias else problem.sum_type


def _value_type(problem: ProductProblem) -> DType:
    return FLOAT32 if problem.epilogue.scaled else problem.sum_type


def product_macros(problem: ProductProblem) -> Macros:
    epilogue = problem.epilogue
    return {
        **common_macros(problem),
        **reading("W", problem.w.dtype),
        **reading("BIAS", bias_type(problem)),
        **reading("RESIDUAL", problem.sum_type if epilogue.residual is None else epilogue.residual),
        "VALUE_TYPE": _value_type(problem),
        "BIAS": epilogue.bias,
        "RESIDUAL": epilogue.residual is not None,
        "QUANT": epilogue.quant,
        "SCALED": epilogue.scaled,
        f"ACTIVATION_{epilogue.activation}": 1,
    }


def window_macros(problem: ConvProblem) -> Macros:
    """For kernels/window.h, where 0 taps means that the number is read at run time."""
    is_fixed = math.prod(problem.kernel) <= _MOST_UNROLLED_TAPS
    taps = (*(size if is_fixed else 0 for size in problem.kernel), 1, 1)
    sliding = problem.stride[0] == problem.dilation[0] == 1
    return {"SLIDING": sliding, **{f"TAPS_{axis}": taps[axis] for axis in range(3)}}


def _table(quant: Quant, channels: int) -> Array:
    """The zero points of `w` and the bits of the scales, as two rows."""
    values = np.zeros((2, channels), np.int32)
    values[0] = quant._w_zero_point
    if quant._scale is not None:
        values.view(FLOAT32)[1] = quant._scale
    return values


def values_of(problem: ProductProblem, toolkit: Toolkit) -> Callable[[Arguments], tuple[list[Array], bytes]]:
    """Gives the arrays and the scalars of each call's launch."""
    device, channels, bound = problem.device, problem.out.shape[problem.channel_axis], _value_type(problem).char

    def values(arguments: Arguments) -> tuple[list[Array], bytes]:
        arrays = [arguments.x, arguments.w, arguments.out, arguments.bias, arguments.residual, None]
        bounds = array.array(bound, arguments.clamp).tobytes() if arguments.clamp else b""
        if (quant := arguments.quant) is None:
            return arrays, _SCALARS.pack(0, 0, 0, 0, bounds)
        arrays[-1] = toolkit.kept_with(quant, device, channels, lambda: _table(quant, channels))
        zero_points = (quant._x_zero_point, quant._out_zero_point, quant._residual_zero_point)
        return arrays, _SCALARS.pack(*zero_points, quant._residual_scale, bounds)

    return values
