"""NumPy's convolve and correlate."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import ndarray

from dispatch.core.devices import Array
from dispatch.core.problems import Filter, Shape
from dispatch.ops.filters import FEW_OUTPUTS, mode_padding, run_filter
from dispatch.ops.routine import is_watched


def _lower(op: str, rank: int, kernel: Shape, mode: str) -> Filter:
    if not rank == len(kernel) == 1:
        raise ValueError("not two vectors")
    return Filter(op, (("mode", mode),), kernel, mode_padding(mode, kernel), op == "convolve", "absent")


def _numpy_is_quicker(a: Any, v: Any, mode: Any) -> bool:
    """Whether NumPy, with its one dot product per output, would be done before we had gained anything."""
    least_work = 40_000
    if type(a) is ndarray is type(v):
        size, taps = a.size, v.size
        if a.dtype.kind == "c" or v.dtype.kind == "c":
            least_work *= 4
    elif type(a) in (list, tuple, ndarray) and type(v) in (list, tuple, ndarray):
        size, taps = (each.size if type(each) is ndarray else len(each) for each in (a, v))
    else:
        return False
    if taps > size:
        size, taps = taps, size
    outputs = size - taps + 1 if mode == "valid" else size
    return outputs < FEW_OUTPUTS or outputs * (taps + 64 * (taps > 11) + 2) < least_work


def convolve(a: Array, v: Array, mode: str = "full", *, impl: str | None = None) -> Array:
    """`numpy.convolve`: the discrete convolution of two sequences. `impl` forces an implementation."""
    if impl is None and _numpy_is_quicker(a, v, mode) and not is_watched():
        return np.convolve(a, v, mode)  # type: ignore[call-overload]
    return run_filter(_lower, "convolve", a, v, {"mode": mode}, impl)


def correlate(a: Array, v: Array, mode: str = "valid", *, impl: str | None = None) -> Array:
    """`numpy.correlate`: the cross-correlation of two sequences. `impl` forces an implementation."""
    if impl is None and _numpy_is_quicker(a, v, mode) and not is_watched():
        return np.correlate(a, v, mode)  # type: ignore[call-overload]
    return run_filter(_lower, "correlate", a, v, {"mode": mode}, impl)
