"""The path that NumPy's and SciPy's filters share: to our implementations where they apply, else to the original."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from dispatch.core import settings
from dispatch.core.devices import Array, is_cupy
from dispatch.core.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, at_least_float32, is_numeric, native_order
from dispatch.core.originals import only_the_original, original
from dispatch.core.prepacked import Prepacked
from dispatch.core.problems import Epilogue, Filter, FilterProblem, Padding, Shape
from dispatch.ops.arrays import adapt, is_dask
from dispatch.ops.binding import Binding, Given, Result
from dispatch.ops.routine import Describe, call, is_watched

# From a function's name, the rank of `x`, the shape of `w` and the keywords. It raises TypeError, ValueError or
# LookupError for all that it does not recognise, and the original then has the answer or the exception.
Lowering: TypeAlias = Callable[..., Filter]

FEW_OUTPUTS = 512  # our vectors run along the outputs; with fewer, NumPy's dot products along the taps win
_INTEGERS = "bBhHiIlLqQ"
_NDIMAGE_RESULTS = "bBhHiIlqfdFD"  # C leaves too much of a cast to bool or uint64 to the compiler
_PLAIN = frozenset({ndarray, list, tuple, np.memmap})
_LONGEST_FLOAT32_SUM = 4096  # NumPy's dot keeps dozens of partial sums; one chain longer than this would lose to it


class Lowered(NamedTuple):
    filter: Filter
    describe: Describe | None  # None for types that only the original serves
    may_swap: bool
    least_size: int  # of an `x` that repays our overhead


def _result_type(filter: Filter, x: DType, w: DType) -> DType | None:
    """None for types that the original rejects, or treats in a way of its own."""
    if not all(is_numeric(each) and each.char in f"?{_INTEGERS}efdFD" for each in (x, w)):
        return None
    is_complex = "c" in (x.kind, w.kind)
    if filter.is_ndimage:
        result = filter.dtype or (np.promote_types(x, np.complex64) if is_complex else native_order(x))
        agree = (result.kind == "c") == is_complex and (x.kind == "c" or not isinstance(filter.fill, complex))
        return result if agree and x.char != "e" and result.char in _NDIMAGE_RESULTS and result.isnative else None
    result = np.promote_types(x, w)
    if result.char == "?" or (result.char == "e" and filter.op.startswith("signal.")):
        return None
    if isinstance(filter.fill, complex):
        return result if is_complex else None
    if result.kind in "iu":
        limits = np.iinfo(result)
        return result if max(limits.min, -(2**53)) <= filter.fill <= min(limits.max, 2**53) else None
    return result


def _sum_type(filter: Filter, given: Given, result: DType) -> DType:
    if filter.is_ndimage:
        narrow = given.precision == "fast" and result.char in "fF" and np.can_cast(given.x.dtype, result)
        return result if narrow else np.promote_types(result, FLOAT64)
    if result.kind in "iu":
        return INT32 if result.itemsize <= 4 else INT64
    if filter.sums_directly and result.char != "e" and given.w.size > _LONGEST_FLOAT32_SUM:
        return np.promote_types(result, FLOAT64)
    return at_least_float32(result)


def _describe(filter: Filter, dtype: DType, given: Given) -> Binding:
    # Outside ndimage a real operand gains a zero imaginary part, which turns an Inf beside it into NaN.
    cast = dtype if dtype.kind == "c" and not filter.is_ndimage else None
    sum_type = _sum_type(filter, given, dtype)
    narrower = {"d": FLOAT32, "D": np.dtype(np.complex64)} if sum_type.char in "fF" else {}  # precision="fast"
    w_cast = narrower.get(given.w.dtype.char, cast)
    (x, x_adapter), (w, w_adapter) = adapt(given.x, dtype=cast), adapt(given.w, dtype=w_cast)
    result = Result(filter.extent(x.shape), dtype)
    problem = FilterProblem(
        **given.context(),
        op=filter.op,
        filter=filter,
        x=x,
        w=w,
        out=result.operand(),
        sum_type=sum_type,
        prepacked=False,
        epilogue=Epilogue(),
    )
    return Binding(problem, result, x_adapter, w_adapter)


@functools.lru_cache(maxsize=1024, typed=True)
def _lower(lowering: Lowering, op: str, rank: int, x: DType, shape: Shape, w: DType, *options: Any) -> Lowered | None:
    try:
        filter = lowering(op, rank, shape, *options)
    except (TypeError, ValueError, LookupError):
        return None
    dtype = _result_type(filter, x, w)
    describe = None if dtype is None else functools.partial(_describe, filter, dtype)
    mode = dict(filter.options)["mode"]
    may_swap = mode == "valid" or "." not in op or (mode == "full" and not op.endswith("2d"))
    # A complex filter is four real ones, and SciPy's 2-D functions have next to no overhead of their own.
    by_parts = dtype is not None and dtype.kind == "c" and op.endswith("2d")
    return Lowered(filter, describe, may_swap, by_parts * 5000 // math.prod(shape))


def lower(lowering: Lowering, op: str, x: Array, w: Array, options: dict[str, Any]) -> Lowered | None:
    """None for arguments that only the original understands."""
    try:
        return _lower(lowering, op, x.ndim, x.dtype, w.shape, w.dtype, *options.values()) if x.size and w.size else None
    except TypeError:  # an option is unhashable
        return None


def leave_to_original(op: str, x: Any, w: Any, options: dict[str, Any], impl: str | None, gpu: bool = False) -> Array:
    if impl is not None or (settings.OVERRIDES.get() and settings.current().intercept):
        raise only_the_original(op, gpu)
    return original(op, gpu)(x, w, **options)


def _is_few_dot_products(x: Array, options: dict[str, Any]) -> bool:
    return x.ndim == 1 and options["mode"] == "valid" and options.get("method") != "fft" and not is_watched()


def run_filter(
    lowering: Lowering, op: str, x: Any, w: Any, options: dict[str, Any], impl: str | None, out: Array = None
) -> Array:
    """`options` holds the original's keywords, in the order that `lowering` takes them. `out` is also among them."""
    if type(x) is not ndarray or type(w) is not ndarray:
        w = w._array if type(w) is Prepacked else w
        if is_dask(x):
            return importlib.import_module("dispatch.ops.chunked").lazy_filter(lowering, op, x, w, options, impl)
        if is_cupy(x) or is_cupy(w):
            return importlib.import_module("dispatch.ops.gpu_filters").gpu_filter(lowering, op, x, w, options, impl)
        if type(x) not in _PLAIN or type(w) not in _PLAIN:
            return leave_to_original(op, x, w, options, impl)
        x, w = np.asarray(x), np.asarray(w)
    lowered = lower(lowering, op, x, w, options if out is None else options | {"output": out.dtype})
    if lowered is None or lowered.describe is None:
        return leave_to_original(op, x, w, options, impl)
    if x.size < lowered.least_size and impl is None and not is_watched():
        return original(op)(x, w, **options)
    if lowered.may_swap:
        if w.size > x.size:
            result = run_filter(lowering, op, w, x, options, impl)
            if lowered.filter.flipped:
                return result
            # SciPy's correlate2d omits the conjugate.
            return np.flip(result).copy() if op.endswith("2d") else np.conjugate(np.flip(result))
        if x.ndim > 1 and options["mode"] == "valid" and any(map(int.__lt__, x.shape, w.shape)):
            return leave_to_original(op, x, w, options, None)
        if x.size - w.size < FEW_OUTPUTS < w.size and impl is None and _is_few_dot_products(x, options):
            return leave_to_original(op, x, w, options | {"method": "direct"} if "." in op else options, None)
    if out is not None and not (type(out) is ndarray and out.shape == x.shape and out.flags.writeable):
        return leave_to_original(op, x, w, options, impl)
    return call(lowered.describe, (), x, w, None, None, None, out, impl)


def number(value: Any) -> complex:
    """A fill value as a plain int, float or complex."""
    plain = value.item() if isinstance(value, np.number) else value
    if not isinstance(plain, int | float | complex):
        raise TypeError(f"not a number: {value!r}")
    return plain


def mode_padding(mode: str, kernel: Shape, odd_goes_before: bool = True) -> Padding:
    def pair(taps: int) -> tuple[int, int]:
        before = (taps - 1 + odd_goes_before) // 2
        return {"full": (taps - 1, taps - 1), "same": (before, taps - 1 - before), "valid": (0, 0)}[mode]

    return tuple(map(pair, kernel))
