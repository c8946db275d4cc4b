"""The filters of `scipy.signal`."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy import ndarray

from dispatch.choice.selection import normal_name
from dispatch.core.devices import Array
from dispatch.core.errors import UnsupportedError
from dispatch.core.problems import Filter, Shape
from dispatch.ops.arrays import is_dask
from dispatch.ops.filters import mode_padding, number, run_filter

_BOUNDARIES = {
    "fill": "constant",
    "pad": "constant",
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "reflect",
    "symmetric": "reflect",
}


def _lower_nd(op: str, rank: int, kernel: Shape, mode: str, method: str) -> Filter:
    if not 0 < rank == len(kernel) or method not in ("auto", "direct", "fft"):
        raise ValueError("unlike ranks, or an unknown method")
    options, boundary = (("mode", mode), ("method", method)), "absent" if rank == 1 else "constant"
    return Filter(op, options, kernel, mode_padding(mode, kernel), op == "signal.convolve", boundary)


def _lower_2d(op: str, rank: int, kernel: Shape, mode: str, boundary: str, fillvalue: Any) -> Filter:
    if not rank == len(kernel) == 2:
        raise ValueError("not two matrices")
    flipped, fill = op == "signal.convolve2d", number(fillvalue)
    options = (("mode", mode), ("boundary", boundary), ("fillvalue", fill))
    return Filter(op, options, kernel, mode_padding(mode, kernel, flipped), flipped, _BOUNDARIES[boundary], fill)


def _by_fft(op: str, in1: Any, in2: Any, options: dict[str, Any], impl: str | None) -> Array:
    if impl is not None and normal_name(impl) not in ("scipy", "scipy.fft"):
        raise UnsupportedError(f"method='fft' forces scipy.fft, so it cannot go with impl={impl!r}")
    # A lazy result could not fall back, so its tasks choose for themselves.
    forced = "scipy.fft" if impl is None and not is_dask(in1) else impl
    try:
        result = run_filter(_lower_nd, op, in1, in2, options, forced)
    except UnsupportedError:  # values that would overflow a transform, say, or arrays that are not NumPy's
        if impl is not None:
            raise
        result = run_filter(_lower_nd, op, in1, in2, options, None)
    if type(result) is ndarray and result.dtype.kind in "fc" and not np.isfinite(result).all():
        warnings.warn(
            "Use of fft convolution on input with NAN or inf: the result has them where a direct sum would.",
            RuntimeWarning,
            stacklevel=3,
        )
    return result


def convolve(in1: Array, in2: Array, mode: str = "full", method: str = "auto", *, impl: str | None = None) -> Array:
    """`scipy.signal.convolve`, with NaN and Inf kept local and integers exact. `impl` forces an implementation."""
    if method == "fft":
        return _by_fft("signal.convolve", in1, in2, {"mode": mode, "method": method}, impl)
    return run_filter(_lower_nd, "signal.convolve", in1, in2, {"mode": mode, "method": method}, impl)


def correlate(in1: Array, in2: Array, mode: str = "full", method: str = "auto", *, impl: str | None = None) -> Array:
    """`scipy.signal.correlate`, with NaN and Inf kept local and integers exact. `impl` forces an implementation."""
    if method == "fft":
        return _by_fft("signal.correlate", in1, in2, {"mode": mode, "method": method}, impl)
    return run_filter(_lower_nd, "signal.correlate", in1, in2, {"mode": mode, "method": method}, impl)


def convolve2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0, *, impl: str | None = None
) -> Array:
    """`scipy.signal.convolve2d`. `impl` forces an implementation."""
    options = {"mode": mode, "boundary": boundary, "fillvalue": fillvalue}
    return run_filter(_lower_2d, "signal.convolve2d", in1, in2, options, impl)


def correlate2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0, *, impl: str | None = None
) -> Array:
    """`scipy.signal.correlate2d`. `impl` forces an implementation."""
    options = {"mode": mode, "boundary": boundary, "fillvalue": fillvalue}
    return run_filter(_lower_2d, "signal.correlate2d", in1, in2, options, impl)
