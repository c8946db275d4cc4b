"""Filters of CuPy arrays, as a plain convolution where that means the same."""

from __future__ import annotations

from typing import Any

from dispatch.calling.operators import describe
from dispatch.calling.requests import Request, Run
from dispatch.core.arrays import Array
from dispatch.ops.conv import conv1d, conv2d, conv3d
from dispatch.problems import Filter
from dispatch.problems.prepacked import Prepacked

_MOST_TAPS_BEFORE_FFT = 1024  # CuPy has an FFT for longer kernels, and we have none on a GPU


def _is_plain_convolution(filter: Filter, x: Array, w: Array, impl: str | None) -> bool:
    # ndimage's N-d functions skip zero weights, and NumPy's skip the padding, so NaN would spread differently.
    unpadded = not any(map(any, filter.padding))
    zeros = filter.boundary == "constant" and filter.fill == 0
    return (
        not filter.is_ndimage
        and (unpadded or zeros)
        and x.ndim <= 3
        and x.dtype.char in "fd"
        and w.dtype.char in "fd"
        and all(map(int.__ge__, x.shape, w.shape))
        and dict(filter.options).get("method") != "fft"
        and (impl is not None or filter.sums_directly or w.size <= _MOST_TAPS_BEFORE_FFT)
    )


def as_convolution(filter: Filter, x: Array, w: Array, impl: str | None) -> Request | None:
    if not _is_plain_convolution(filter, x, w, impl):
        return None
    as_taps = (None, None, *(slice(None, None, -1 if filter.flipped else 1),) * w.ndim)

    def around(run: Run) -> Run:
        def run_filter(x: Array, w: Any, *others: Any) -> Array:
            return run(x[None], (w._array if type(w) is Prepacked else w)[as_taps], *others)[0]

        return run_filter

    conv = (conv1d, conv2d, conv3d)[x.ndim - 1]
    return describe(conv, x[None], w[as_taps], padding=filter.padding, impl=impl).wrapped(around, x, w)
