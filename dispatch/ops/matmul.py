"""matmul, batch_matmul and dense."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from dispatch.core import settings
from dispatch.core.devices import Array, is_cupy
from dispatch.core.dtypes import DType, at_least_float32, is_float, is_numeric, native_order
from dispatch.core.errors import UnsupportedError
from dispatch.core.originals import only_the_original
from dispatch.core.prepacked import Prepacked
from dispatch.core.problems import MatmulProblem
from dispatch.core.quant import Quant
from dispatch.ops.arrays import Adapter, adapt, as_array, check_numeric, common_device
from dispatch.ops.binding import Binding, Given, Result
from dispatch.ops.conv import Activation
from dispatch.ops.geometry import flag
from dispatch.ops.products import bind_product, sum_and_result_types
from dispatch.ops.routine import call, is_watched

_TRANSPOSED = operator.methodcaller("swapaxes", -1, -2)
_AS_ROW = operator.itemgetter((..., None, slice(None)))
_AS_COLUMN = operator.itemgetter((..., None))
_AS_ONE_BY_ONE = operator.itemgetter((None, None))
_USUAL = frozenset("efdbBhHiIlLqQE")  # E is bfloat16


class _LeftToNumpy(Exception):
    """NumPy has a better answer, or the exception that its users expect."""


def _bind(
    op: str,
    given: Given,
    views: tuple[Adapter, Adapter],
    types: tuple[DType, DType],
    activation: Any = None,
    casts: tuple[DType | None, DType | None] = (None, None),
) -> Binding:
    names = ("x", "w") if op == "dense" else ("a", "b")
    (x, x_adapter), (w, w_adapter) = adapt(given.x, views[0], casts[0]), adapt(given.w, views[1], casts[1])
    shapes = f"{names[0]} has shape {given.x.shape} and {names[1]} has shape {given.w.shape}"
    if x.shape[-1] != w.shape[-2]:
        raise ValueError(f"{op} sums over axes of different lengths, {x.shape[-1]} and {w.shape[-2]}: {shapes}")
    # numpy.broadcast_shapes stops at 32 axes, and numpy.matmul does not.
    pairs = list(itertools.zip_longest(x.shape[-3::-1], w.shape[-3::-1], fillvalue=1))[::-1]
    if any(left != right and 1 not in (left, right) for left, right in pairs):
        raise ValueError(f"{op} cannot broadcast the batches {x.shape[:-2]} and {w.shape[:-2]}: {shapes}")
    batch = tuple(right if left == 1 else left for left, right in pairs)
    has_rows, has_columns = given.x.ndim > 1, given.w.ndim > 1
    shape = batch + x.shape[-2:-1] * has_rows + w.shape[-1:] * has_columns
    view = (None if has_columns else _AS_COLUMN) if has_rows else _AS_ROW if has_columns else _AS_ONE_BY_ONE
    sum_type, result = types[0], Result(shape, types[1], view=view)
    adapters = (x_adapter, w_adapter)
    return bind_product(MatmulProblem, given, result, sum_type, adapters, w.shape[-1], activation, op=op, x=x, w=w)


def describe_matmul(given: Given, _a_char: str, _b_char: str, dtype: Any) -> Binding:
    """The characters keep apart types that compare equal but give different scalars, such as long and long long."""
    a, b = native_order(given.x.dtype), native_order(given.w.dtype)
    if given.x.ndim == 0 or given.w.ndim == 0:
        raise ValueError(f"matmul needs arrays with at least one axis, not shapes {given.x.shape} and {given.w.shape}")
    # NumPy itself picks the type, or raises what its users expect.
    result = np.matmul(np.empty((0, 0), a), np.empty((0, 0), b), dtype=dtype).dtype
    if not is_numeric(result):
        raise _LeftToNumpy
    # NumPy casts the operands first. Where that changes no value, kernels do it as they read.
    casts = (None if np.can_cast(a, result) else result, None if np.can_cast(b, result) else result)
    views = (_AS_ROW if given.x.ndim == 1 else None, _AS_COLUMN if given.w.ndim == 1 else None)
    return _bind(
        "matmul", given, views, (at_least_float32(result) if is_float(result) else result, result), casts=casts
    )


def describe_batch_matmul(given: Given, transpose_a: Any, transpose_b: Any, dtype: Any) -> Binding:
    for name, array in (("a", given.x), ("b", given.w)):
        if array is None or array.ndim != 3:
            raise ValueError(f"{name} must have 3 axes, not shape {getattr(array, 'shape', None)}")
    views = (
        _TRANSPOSED if flag("transpose_a", transpose_a) else None,
        _TRANSPOSED if flag("transpose_b", transpose_b) else None,
    )
    return _bind("batch_matmul", given, views, sum_and_result_types(given, dtype))


def describe_dense(given: Given, activation: Any, dtype: Any) -> Binding:
    if given.x.ndim == 0 or given.w is None or given.w.ndim != 2:
        shapes = f"{given.x.shape} and {getattr(given.w, 'shape', None)}"
        raise ValueError(f"dense needs x of shape (..., K) and w of shape (N, K), not {shapes}")
    views = (_AS_ROW if given.x.ndim == 1 else None, _TRANSPOSED)
    return _bind("dense", given, views, sum_and_result_types(given, dtype), activation)


def _check_operands(a: Any, b: Any) -> None:
    """After a failed call, whose messages say x and w: raise its objection to an operand under the caller's names."""
    try:
        arrays = {"a": as_array("a", a), "b": b._array if type(b) is Prepacked else as_array("b", b)}
        for name, array in arrays.items():
            check_numeric(name, array)
        common_device(**arrays)
    except (TypeError, ValueError) as error:
        raise error from None


def _overrides_numpy(value: Any) -> bool:
    if type(value) in (ndarray, Prepacked) or is_cupy(value):
        return False
    return value is None or any(hasattr(value, hook) for hook in ("__array_ufunc__", "__array__", "__array_wrap__"))


_quiet_matmul = np.errstate(all="ignore")(np.matmul)


def _numpy_matmul(a: Any, b: Any, out: Any, dtype: Any, impl: str | None, options: dict[str, Any]) -> Array:
    if impl is not None or (settings.OVERRIDES.get() and settings.current().intercept):
        raise only_the_original("matmul")
    if out is not None:
        options["out"] = out
    if dtype is not None:
        options["dtype"] = dtype
    return _quiet_matmul(a, b._array if type(b) is Prepacked else b, **options)


def _is_numpys_own(a: Array, b: Array, out: Any, dtype: Any) -> bool:
    """Whether we could only add overhead to what NumPy does."""
    if dtype is not None or type(b) is Prepacked:
        return False
    left, right = a.dtype.char, b.dtype.char
    if left in "OgG" or right in "OgG" or left == right == "?":
        return True
    if a.ndim == b.ndim == 1 and (left == right in "fd" or a.size < 512):
        return True
    if left in "FD" or right in "FD":  # we have only a BLAS for these, as NumPy does, but perhaps a better one
        return bool(min(a.ndim, b.ndim) < 2 or min(*a.shape[-2:], b.shape[-1]) < 256)
    return type(out) is ndarray and a.dtype == b.dtype != out.dtype


def _unusual_matmul(a: Any, b: Any, out: Any, dtype: Any, impl: str | None) -> Array:
    """Lists, CuPy arrays, and `out`, which NumPy lets differ from the result in type and batch shape."""
    if type(out) is tuple and len(out) == 1:
        (out,) = out
    if _overrides_numpy(a) or _overrides_numpy(b) or (out is not None and _overrides_numpy(out)):
        raise _LeftToNumpy
    a, b = (value if type(value) is Prepacked or is_cupy(value) else np.asarray(value) for value in (a, b))
    if not (is_numeric(a.dtype) and is_numeric(b.dtype)):
        raise _LeftToNumpy
    try:
        return call(describe_matmul, (a.dtype.char, b.dtype.char, dtype), a, b, None, None, None, out, impl)
    except (TypeError, ValueError) as error:
        on_host = not any(map(is_cupy, (a, b._array if type(b) is Prepacked else b, out)))
        if out is not None and on_host and type(a) is ndarray and impl is None and type(error) is not UnsupportedError:
            raise _LeftToNumpy from None
        raise


def matmul(
    a: Array,
    b: Array,
    /,
    out: Array = None,
    *,
    dtype: DTypeLike | None = None,
    impl: str | None = None,
    **ufunc_options: Any,
) -> Array:
    """`numpy.matmul`, with its broadcasting, result types and exceptions, but no floating-point warnings.

    `b` may come from `prepack`. As in NumPy, int8 sums wrap unless `dtype=numpy.int32`.
    """
    usual, ours = False, not ufunc_options
    if type(a) is ndarray and type(b) in (ndarray, Prepacked):
        left, right = a.dtype.char, b.dtype.char
        usual = left in _USUAL and right in _USUAL and out is None
        if not (usual and a.ndim > 1) and impl is None and _is_numpys_own(a, b, out, dtype):
            ours = ours and is_watched()
    elif out is None and is_cupy(a) and (type(b) is type(a) or type(b) is Prepacked):
        left, right = a.dtype.char, b.dtype.char
        usual = left in _USUAL and right in _USUAL
    if ours:
        try:
            if usual:
                result = call(describe_matmul, (left, right, dtype), a, b, None, None, None, None, impl)
            else:
                result = _unusual_matmul(a, b, out, dtype, impl)
        except _LeftToNumpy:
            pass
        except TypeError:
            if not usual or (is_numeric(a.dtype) and is_numeric(b.dtype)):  # else a foreign type with a usual char
                _check_operands(a, b)
                raise
        else:
            return result if result.ndim or out is not None else result[()]
    return _numpy_matmul(a, b, out, dtype, impl, ufunc_options)


def batch_matmul(
    a: Array,
    b: Array,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    quant: Quant | None = None,
    dtype: DTypeLike | None = None,
    out: Array = None,
    impl: str | None = None,
) -> Array:
    """Multiply `a[B, M, K]` by `b[B, K, N]`. A batch of 1 on either side broadcasts.

    TVM's operator of this name defaults to `transpose_b=True`; this one does not.
    Two 8-bit operands give int32, and `b` may come from `prepack`.
    """
    try:
        return call(describe_batch_matmul, (transpose_a, transpose_b, dtype), a, b, None, None, quant, out, impl)
    except (TypeError, ValueError):
        _check_operands(a, b)
        raise


def dense(
    x: Array,
    w: Array,
    bias: Array = None,
    *,
    activation: Activation = None,
    residual: Array = None,
    quant: Quant | None = None,
    dtype: DTypeLike | None = None,
    out: Array = None,
    impl: str | None = None,
) -> Array:
    """A fully connected layer: `activation(x[..., K] @ w[N, K].T + bias + residual)`. `w` may come from `prepack`."""
    return call(describe_dense, (activation, dtype), x, w, bias, residual, quant, out, impl)
