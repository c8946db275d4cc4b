"""Element types, and the rules that give the types of a sum and of a result."""

from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]

FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"


def is_numeric(dtype: DType) -> bool:
    """Of other packages' types only bfloat16 counts. Several of `ml_dtypes`' borrow a NumPy type's kind or char."""
    return (dtype.kind in "biufc" and dtype.type.__module__ == "numpy") or is_bfloat16(dtype)


def is_float(dtype: DType) -> bool:
    return (dtype.kind == "f" and is_numeric(dtype)) or is_bfloat16(dtype)


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def is_8_bit(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 1


def native_order(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def at_least_float32(dtype: DType) -> DType:
    return FLOAT32 if dtype.itemsize < 4 else dtype


def promote(first: DType, second: DType) -> DType:
    """NumPy's promotion, which leaves bfloat16 with float16 or a wide integer undefined."""
    if first != second and (is_bfloat16(first) or is_bfloat16(second)):
        other = second if is_bfloat16(first) else first
        if other.itemsize > 1:
            return np.promote_types(FLOAT32, other)
    return np.promote_types(first, second)


def product_types(x: DType, w: DType, requested: DType | None) -> tuple[DType, DType]:
    """The types of the sum and of the result of products that have no `quant`."""
    promoted = promote(x, w)
    integers = x.kind in "biu" and w.kind in "biu"
    if requested is not None:
        result = requested
    elif integers and promoted.kind != "b":
        result = INT32 if x.itemsize == w.itemsize == 1 else INT64
    else:
        result = promoted
    if integers and (is_integer(result) or result.kind == promoted.kind == "b"):
        return result, result
    if result.kind in "biu" or (promoted.kind == "c" and result.kind != "c"):
        raise TypeError(f"dtype {result} cannot hold the products of {x} and {w}")
    wide_result = at_least_float32(result)
    return (wide_result if integers else np.promote_types(at_least_float32(promoted), wide_result)), result
