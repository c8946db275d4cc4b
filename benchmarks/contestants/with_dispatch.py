"""dispatch, as a user would call it: no tuning and no forced implementation."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import dispatch as d
from cases import OUT_ZERO, X_ZERO, Case, first, last
from race import Way


def ways(case: Case, threads: int) -> Iterator[Way]:
    x, w, bias = case.inputs()
    if case.op == "correlate":
        from dispatch import ndimage, signal

        if case.reflect:
            yield "", lambda: ndimage.correlate(x, w), np.asarray
        else:
            yield "", lambda: signal.correlate(x, w, mode="valid"), np.asarray
        return
    w = w if case.plain else d.prepack(w)
    if case.op == "matmul":
        dtype = np.int32 if case.dtype == "int8" else None
        yield "", lambda: d.matmul(x, w, dtype=dtype), np.asarray
        return
    conv = getattr(d, f"conv{case.rank}d")
    geometry = (case.stride, case.padding, case.dilation, case.groups)
    if case.plain:
        yield "", lambda: conv(x, w, bias, *geometry), np.asarray
        return
    axes = "DHW"[-case.rank :]
    options: dict[str, Any] = {"layout": f"N{axes}C", "kernel_layout": f"OI{axes}"}
    if case.dtype == "int8":
        quant = d.Quant(x_zero_point=X_ZERO, scale=case.scale, out_zero_point=OUT_ZERO)
        options |= {"quant": quant, "dtype": np.uint8}
    else:
        options["activation"] = "relu"
    x = last(x)
    yield "", lambda: conv(x, w, bias, *geometry, **options), first
