"""Convolutions and filters of Dask arrays. Each task makes an ordinary call on its block."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from dispatch.choice.selection import normal_name
from dispatch.core import settings
from dispatch.core.devices import Array, array_module, device_of
from dispatch.core.problems import ConvProblem, Filter, Shape
from dispatch.core.quant import Quant
from dispatch.ops.arrays import as_array, is_dask, prepack
from dispatch.ops.filters import Lowering, leave_to_original, lower, run_filter
from dispatch.ops.halos import Reach, da, map_windows, reaches
from dispatch.ops.routine import Describe, call, describe_call


def _stand_in(x: Any, shape: Shape | None = None) -> Array:
    """Zeros of the shape, type and device of a Dask array, in no memory to speak of."""
    if not isinstance(x, da.Array):
        raise TypeError(f"x must be a Dask array, not a {type(x).__name__}: convert it with to_dask_array")
    if settings.current().intercept:
        raise TypeError("a Dask array runs nothing until it is computed: pass one chunk, as x.blocks[0].compute()")
    if any(map(math.isnan, x.shape)):
        raise ValueError("the chunk sizes of x are unknown: call x.compute_chunk_sizes() first")
    xp = array_module(device_of(as_array("a chunk of x", x._meta)))
    return xp.broadcast_to(xp.zeros((), x.dtype), x.shape if shape is None else shape)


def _conv_block(describe: Describe, options: Any, constants: Any, x: Array, where: Any, residual: Array) -> Array:
    (rank, stride, _, *others), (first_axis, w, bias, quant, impl) = options, constants
    padding = tuple((reach.before, reach.after) for reach in where[first_axis : first_axis + rank])
    return call(describe, (rank, stride, padding, *others), x, w, bias, residual, quant, None, impl)


def lazy_conv(
    describe: Describe, options: Any, x: Any, w: Any, bias: Any, residual: Any, quant: Any, out: Any, impl: Any
) -> Array:
    if out is not None:
        raise TypeError("out cannot take a lazy result: leave it out, and use dask.array.store")
    if quant is not None and not isinstance(quant, Quant):
        raise TypeError(f"quant must be a dispatch.Quant, not {type(quant).__name__}")
    w, bias = prepack(w), None if bias is None else as_array("bias", bias).copy()
    if residual is not None and not is_dask(residual):
        residual = as_array("residual", residual)
    added = _stand_in(residual) if is_dask(residual) else residual
    binding = describe_call(describe, (_stand_in(x), w, bias, added, quant), options)
    problem, shape, (rank, _, _, _, _, layout, *_) = binding.problem, binding.result.shape, options
    assert isinstance(problem, ConvProblem)
    if 0 in shape:
        return da.zeros_like(x, binding.result.dtype, shape=shape, chunks=-1)
    first_axis = x.ndim - rank - (layout is not None and layout.upper().endswith("C"))
    axes = []
    for axis, (chunks, outputs) in enumerate(zip(x.chunks, shape, strict=True)):
        if 0 <= (at := axis - first_axis) < rank:
            span = (problem.kernel[at] - 1) * problem.dilation[at] + 1
            axes.append(reaches(chunks, outputs, span, problem.stride[at], problem.padding[at][0]))
        elif axis == 0 and x.ndim == rank + 2:
            axes.append(reaches(chunks, outputs))
        else:
            axes.append([Reach(slice(0, outputs), [range(sum(chunks))], 0, 0)])
    block = functools.partial(_conv_block, describe, options, (first_axis, w, bias, quant, normal_name(impl)))
    return map_windows(problem.op, block, x, axes, binding.result.dtype, residual)


def _filter_block(run: Any, options: dict[str, Any], filter: Filter | None, x: Array, where: Any, _: None) -> Array:
    """Filter a block as though it were the whole, and keep the outputs whose windows it really holds."""
    if filter is None:
        return run(x, options=options)
    if filter.is_ndimage:
        result, padded = run(x, options=options), [before for before, _ in filter.padding]
    elif any(reach.before or reach.after for reach in where):
        result, padded = run(x, options=options | {"mode": "full"}), [taps - 1 for taps in filter.kernel]
    else:
        return run(x, options=options | {"mode": "valid"})
    starts = (before - reach.before for before, reach in zip(padded, where, strict=True))
    sizes = (reach.outputs.stop - reach.outputs.start for reach in where)
    return result[tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))]


def _filter_with(lowering: Lowering, op: str, w: Array, impl: str | None, x: Array, options: dict[str, Any]) -> Array:
    return run_filter(lowering, op, x, w, options, impl)


def lazy_filter(lowering: Lowering, op: str, x: Any, w: Any, options: dict[str, Any], impl: str | None) -> Array:
    whole, w = _stand_in(x), as_array("the kernel", w).copy()
    if hasattr(options.get("output"), "flags") and not isinstance(options["output"], type | np.dtype):
        raise TypeError("output cannot take a lazy result: pass a dtype, and use dask.array.store")
    on_gpu = device_of(whole) != "cpu"
    lowered = lower(lowering, op, whole, w, options)
    if lowered is None:  # bad arguments, which the original names, or else next to no data
        sample = leave_to_original(op, _stand_in(x, tuple(min(size, 1) for size in x.shape)), w, options, impl, on_gpu)
        if x.size > 1 and sample.size:
            raise TypeError(f"{op} cannot stay lazy with these arguments: pass the input's compute()")
        return da.asarray(sample)
    filter, corner = lowered.filter, _stand_in(x, (1,) * x.ndim)
    dtype = run_filter(lowering, op, corner, w if filter.is_ndimage else w[(slice(1),) * w.ndim], options, None).dtype
    run = functools.partial(_filter_with, lowering, op, w, normal_name(impl))
    extent = filter.extent(x.shape)
    if min(extent) < 1 or ("." not in op and options["mode"] == "same" and w.size > x.size):
        # The operands change places, so `x` is the smaller, and one task takes all of it.
        if any(map(int.__gt__, x.shape, w.shape)):
            raise ValueError(f"in 'valid' mode one operand must be the larger along every axis: {x.shape}, {w.shape}")
        extent = w.shape if options["mode"] == "same" else tuple(2 - size for size in extent)
        axes = [[Reach(slice(0, n), [range(size)], 0, 0)] for n, size in zip(extent, x.shape, strict=True)]
        return map_windows(op, functools.partial(_filter_block, run, options, None), x, axes, dtype)
    geometry = zip(x.chunks, extent, filter.kernel, filter.padding, strict=True)
    axes = [reaches(chunks, n, taps, 1, before, filter.pad_mode) for chunks, n, taps, (before, _) in geometry]
    return map_windows(op, functools.partial(_filter_block, run, options, filter), x, axes, dtype)
