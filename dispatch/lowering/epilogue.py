"""The epilogue as separate array operations, for implementations that cannot fuse it."""

import importlib
import math
from typing import Any

import numpy as np

from dispatch.core.arrays import Array
from dispatch.core.dtypes import FLOAT32, FLOAT64, INT32, is_float
from dispatch.core.quant import Quant
from dispatch.problems import ProductProblem
from dispatch.problems.implementation import Arguments


def along_axis(values: Array, axis: int, ndim: int) -> Array:
    """Per-channel values, shaped to broadcast along one axis."""
    return values.reshape(-1, *[1] * (ndim - 1 - axis)) if values.ndim else values


def _smooth(xp: Any, name: str, v: Array) -> Array:
    if name == "hardswish":
        return v * (xp.clip(v + 3, 0, 6) / 6)
    if name == "gelu":
        special = importlib.import_module("scipy.special" if xp is np else "cupyx.scipy.special")
        return v * special.ndtr(v if v.dtype == FLOAT32 else v.astype(FLOAT64))
    gate = math.sqrt(8 / math.pi) * (v + 0.044715 * v**3) if name == "gelu_tanh" else v
    return (1 if name == "sigmoid" else v) / (1 + xp.exp(-gate))


def _scaled_residual(residual: Array, quant: Quant) -> Array:
    wide = FLOAT32 if is_float(residual.dtype) else INT32
    centred = residual.astype(wide) - wide.type(quant._residual_zero_point)
    return centred.astype(FLOAT32) * np.float32(quant._residual_scale)


def finish(problem: ProductProblem, sums: Array, arguments: Arguments) -> None:
    """Store the epilogue of `sums` in `out`. `sums` has the sum's type, is overwritten, and may be `out`."""
    xp, quant, out = problem.device.xp, arguments.quant, arguments.out
    channels = (problem.channel_axis, sums.ndim)
    with np.errstate(all="ignore"):
        if arguments.bias is not None:
            sums += along_axis(arguments.bias.astype(sums.dtype, copy=False), *channels)
        if quant is not None and quant._scale is not None:
            sums = sums.astype(FLOAT32) * along_axis(xp.asarray(quant._scale), *channels)
            if quant._stages.shift is not None:
                sums += along_axis(quant._stages.shift, *channels)
            if arguments.residual is not None:
                if quant._stages.rounding is not None:
                    least, most, step = map(np.float32, quant._stages.rounding)
                    sums = np.rint(sums.clip(least, most)) * step
                sums += _scaled_residual(arguments.residual, quant)
        elif arguments.residual is not None:
            sums += arguments.residual.astype(sums.dtype, copy=False)
        # A byte cannot hold NaN, which a float residual or Inf - Inf can bring: fmax sends it to the lowest bound.
        to_bytes = quant is not None and out.dtype.itemsize == 1
        smooth = problem.epilogue.activation if quant is None else quant._stages.smooth
        if arguments.clamp is not None:
            low, high = map(sums.dtype.type, arguments.clamp)
            xp.minimum((xp.fmax if to_bytes else xp.maximum)(sums, low, out=sums), high, out=sums)
        elif smooth:
            sums = _smooth(xp, smooth, sums)
        if quant is not None and to_bytes:
            limits = np.iinfo(out.dtype)
            sums = xp.minimum(xp.fmax(xp.rint(sums) + quant._out_zero_point, limits.min), limits.max)
        if sums is not out:
            out[...] = sums
