"""Filters of CuPy arrays: a plain convolution where that means the same, else CuPy's own function."""

from __future__ import annotations

from typing import Any

from dispatch.core.devices import Array, is_cupy
from dispatch.core.problems import Filter
from dispatch.ops.arrays import as_array, common_device
from dispatch.ops.conv import conv1d, conv2d, conv3d
from dispatch.ops.filters import Lowering, leave_to_original, lower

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


def gpu_filter(lowering: Lowering, op: str, x: Any, w: Any, options: dict[str, Any], impl: str | None) -> Array:
    x, w = as_array("the input", x), as_array("the kernel", w)
    common_device(input=x, kernel=w)
    lowered = None if is_cupy(options.get("output")) else lower(lowering, op, x, w, options)
    if lowered is None or not _is_plain_convolution(lowered.filter, x, w, impl):
        return leave_to_original(op, x, w, options, impl, gpu=True)
    taps = w[(slice(None, None, -1),) * w.ndim] if lowered.filter.flipped else w
    conv = (conv1d, conv2d, conv3d)[x.ndim - 1]
    return conv(x[None], taps[None, None], padding=lowered.filter.padding, impl=impl)[0]
