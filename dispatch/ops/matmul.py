"""matmul, batch_matmul and dense."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from dispatch.calling.operands import View, adapt
from dispatch.calling.operators import operator
from dispatch.calling.requests import Binding, Elsewhere, Given, Request, Result
from dispatch.core.arrays import Array
from dispatch.core.dtypes import DType, at_least_float32, is_float, is_numeric, native_order
from dispatch.core.quant import Quant
from dispatch.devices import CPU, device_of
from dispatch.lowering.originals import check_has_original, only_the_original
from dispatch.ops.arguments import flag
from dispatch.ops.products import Activation, bind_product, sum_and_result_types
from dispatch.problems import MatmulProblem
from dispatch.problems.prepacked import Prepacked

_AS_ROW, _AS_COLUMN = View((-1, 0)), View((0, -1))
_TRANSPOSED, _EACH_TRANSPOSED = View((1, 0)), View((0, 2, 1))
_NO_IMPLEMENTATION = functools.partial(only_the_original, "matmul")
_quiet_matmul = np.errstate(all="ignore")(np.matmul)


def _result(batch: tuple[int, ...], rows: int | None, columns: int | None, dtype: DType) -> Result:
    """A vector has no rows or columns to give the result, but the problem's `out` has both."""
    shape = (*batch, *(size for size in (rows, columns) if size is not None))
    if rows is not None and columns is not None:
        return Result(shape, dtype)
    matrix_axes = (-1 if size is None else len(batch) for size in (rows, columns))
    return Result(shape, dtype, view=View((*range(len(batch)), *matrix_axes)))


def _bind(
    op: str,
    given: Given,
    views: tuple[View | None, View | None],
    types: tuple[DType, DType],
    activation: Any = None,
    casts: tuple[DType | None, DType | None] = (None, None),
) -> Binding:
    names = given.names
    (x, x_adapter), (w, w_adapter) = adapt(given.x, views[0], casts[0]), adapt(given.w, views[1], casts[1])
    shapes = f"{names[0]} has shape {given.x.shape} and {names[1]} has shape {given.w.shape}"
    if x.shape[-1] != w.shape[-2]:
        raise ValueError(f"{op} sums over axes of different lengths, {x.shape[-1]} and {w.shape[-2]}: {shapes}")
    # numpy.broadcast_shapes stops at 32 axes, and numpy.matmul does not.
    pairs = list(itertools.zip_longest(x.shape[-3::-1], w.shape[-3::-1], fillvalue=1))[::-1]
    if any(left != right and 1 not in (left, right) for left, right in pairs):
        raise ValueError(f"{op} cannot broadcast the batches {x.shape[:-2]} and {w.shape[:-2]}: {shapes}")
    batch = tuple(right if left == 1 else left for left, right in pairs)
    rows, columns = x.shape[-2] if given.x.ndim > 1 else None, w.shape[-1] if given.w.ndim > 1 else None
    sum_type, result = types[0], _result(batch, rows, columns, types[1])
    adapters = (x_adapter, w_adapter)
    return bind_product(MatmulProblem, given, result, sum_type, adapters, w.shape[-1], activation, op=op, x=x, w=w)


def _bind_matmul(given: Given, dtype: Any) -> Binding | None:
    """None for a result of a type that only NumPy has."""
    a, b = native_order(given.x.dtype), native_order(given.w.dtype)
    if given.x.ndim == 0 or given.w.ndim == 0:
        raise ValueError(f"matmul needs arrays with at least one axis, not shapes {given.x.shape} and {given.w.shape}")
    # NumPy itself picks the type, or raises what its users expect.
    result = np.matmul.resolve_dtypes((a, b, None), signature=(None, None, dtype))[-1]
    if not is_numeric(result):
        return None
    # NumPy casts the operands first. Where that changes no value, kernels do it as they read.
    casts = (None if np.can_cast(a, result) else result, None if np.can_cast(b, result) else result)
    views = (_AS_ROW if given.x.ndim == 1 else None, _AS_COLUMN if given.w.ndim == 1 else None)
    sum_type = at_least_float32(result) if is_float(result) else result
    binding = _bind("matmul", given, views, (sum_type, result), casts=casts)
    return binding if binding.result.shape else binding._replace(result=binding.result._replace(is_scalar=True))


def _overrides_numpy(value: Any) -> bool:
    if type(value) in (ndarray, Prepacked) or device_of(value) is not CPU:
        return False
    return value is None or any(hasattr(value, hook) for hook in ("__array_ufunc__", "__array__", "__array_wrap__"))


def _request_matmul(a: Any, b: Any, out: Any, dtype: Any, impl: str | None) -> Request | None:
    """None where NumPy has a better answer, or the exception that its users expect."""
    if type(a) is ndarray and a.dtype.kind == "O":  # its products can be quicker than the checks below
        return None
    if _overrides_numpy(a) or _overrides_numpy(b) or (out is not None and _overrides_numpy(out)):
        return None
    a, b = (value if type(value) is Prepacked or device_of(value) is not CPU else np.asarray(value) for value in (a, b))
    if not (is_numeric(a.dtype) and is_numeric(b.dtype)):
        return None
    given = Given(a, b, names="ab")
    try:
        binding = _bind_matmul(given, dtype)
        return None if binding is None else given.request(binding, out, impl)
    except (TypeError, ValueError):
        # NumPy lets `out` differ from the result in type and batch shape.
        if out is not None and impl is None and given.device is CPU is device_of(out):
            return None
        raise


@operator("matmul", operands=2, prepacks=True, w_varies=True)
def matmul(
    a: Array,
    b: Array,
    /,
    out: Array = None,
    *,
    dtype: DTypeLike | None = None,
    impl: str | None = None,
    **ufunc_options: Any,
) -> Request | Elsewhere:
    """`numpy.matmul`, with its broadcasting, result types and exceptions, but no floating-point warnings.

    `b` may come from `prepack`. As in NumPy, int8 sums wrap unless `dtype=numpy.int32`.
    `a[..., M, K]` and `b[..., K, N]` give `[..., M, N]`.

    >>> dispatch.matmul(numpy.ones((5, 2, 3)), numpy.ones((3, 4))).shape
    (5, 2, 4)
    """
    if type(out) is tuple and len(out) == 1:
        (out,) = out
    if not ufunc_options and (request := _request_matmul(a, b, out, dtype, impl)):
        return request
    check_has_original("this call of matmul, which only NumPy could run,", a, b, out)
    if impl is not None:
        raise _NO_IMPLEMENTATION()
    if out is not None:
        ufunc_options["out"] = out
    if dtype is not None:
        ufunc_options["dtype"] = dtype
    function = functools.partial(_quiet_matmul, **ufunc_options) if ufunc_options else _quiet_matmul
    return Elsewhere(function, (a, b._array if type(b) is Prepacked else b), _NO_IMPLEMENTATION)


@operator("batch_matmul", operands=2, prepacks=True, w_varies=True)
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
) -> Request:
    """Multiply `a[B, M, K]` by `b[B, K, N]`. A batch of 1 on either side broadcasts.

    TVM's operator of this name defaults to `transpose_b=True`; this one does not.
    Two 8-bit operands give int32, and `b` may come from `prepack`.

    >>> a, b = numpy.full((1, 1, 2), 100, numpy.int8), numpy.full((1, 2, 1), 100, numpy.int8)
    >>> dispatch.batch_matmul(a, b)
    array([[[20000]]], dtype=int32)
    """
    given = Given(a, b, quant=quant, names="ab")
    for name, array in (("a", given.x), ("b", given.w)):
        if array is None or array.ndim != 3:
            raise ValueError(f"{name} must have 3 axes, not shape {getattr(array, 'shape', None)}")
    views = (
        _EACH_TRANSPOSED if flag("transpose_a", transpose_a) else None,
        _EACH_TRANSPOSED if flag("transpose_b", transpose_b) else None,
    )
    return given.request(_bind("batch_matmul", given, views, sum_and_result_types(given, dtype)), out, impl)


@operator("dense", operands=2, prepacks=True, w_varies=True)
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
) -> Request:
    """A fully connected layer: `activation(x[..., K] @ w[N, K].T + bias + residual)`. `w` may come from `prepack`.

    `bias` has N values, and `residual` the result's shape, `[..., N]`.

    >>> dispatch.dense([1.0, 2.0], [[1.0, 1.0], [1.0, -1.0]], [10.0, 0.0], activation="relu")
    array([13.,  0.])
    """
    given = Given(x, w, bias, residual, quant)
    if given.x.ndim == 0 or given.w is None or given.w.ndim != 2:
        shapes = f"{given.x.shape} and {getattr(given.w, 'shape', None)}"
        raise ValueError(f"dense needs x of shape (..., K) and w of shape (N, K), not {shapes}")
    views = (_AS_ROW if given.x.ndim == 1 else None, _TRANSPOSED)
    return given.request(_bind("dense", given, views, sum_and_result_types(given, dtype), activation), out, impl)
