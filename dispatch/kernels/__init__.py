"""The source of our GPU kernels. A .c file serves CUDA and OpenCL; a .cu or .cl file serves one of them."""

import functools
from collections.abc import Mapping
from importlib import resources
from typing import TypeAlias

import numpy as np

from dispatch.core.dtypes import FLOAT64, DType, is_bfloat16, is_float, is_integer

Macros: TypeAlias = Mapping[str, int | str | DType]

NO_SCALARS = bytes(32)  # what follows the addresses in types.h's `Values`


def c_type(dtype: DType) -> str | None:
    """What our kernels call this type, if they know it."""
    if dtype.kind == "b":
        return "u8"
    if is_bfloat16(dtype):
        return "bf16"
    is_known = (is_integer(dtype) or is_float(dtype)) and dtype.isnative
    return f"{dtype.kind}{8 * dtype.itemsize}" if is_known else None


def unknown_type_refusal(*dtypes: DType) -> str | None:
    unknown = [dtype for dtype in dtypes if c_type(dtype) is None]
    return f"It does not take {unknown[0]}." if unknown else None


def _is_kept_as_bits(dtype: DType) -> bool:
    return is_float(dtype) and dtype.itemsize == 2


def reading(role: str, dtype: DType) -> Macros:
    return {f"{role}_TYPE": dtype, f"FROM_{role}": f"from_{c_type(dtype)}" if _is_kept_as_bits(dtype) else ""}


def writing(dtype: DType, source: DType) -> Macros:
    """For a result that is made from numbers of the type `source`."""
    if dtype == np.float16 and source == FLOAT64:  # through float32 it would be rounded twice
        return {"OUT_TYPE": dtype, "TO_OUT": "f64_to_f16"}
    if dtype.kind == "b":
        return {"OUT_TYPE": dtype, "TO_OUT": "to_bool"}
    return {"OUT_TYPE": dtype, "TO_OUT": f"to_{c_type(dtype)}" if _is_kept_as_bits(dtype) else ""}


@functools.cache
def _text(file: str) -> str:
    """With the files that it includes."""
    lines = (resources.files(__package__) / file).read_text(encoding="utf-8").splitlines()
    return "\n".join(_text(line.split('"')[1]) if line.startswith('#include "') else line for line in lines)


def _spelled(value: int | str | DType) -> object:
    if isinstance(value, np.dtype):
        return c_type(value)
    return value if isinstance(value, str) else int(value)


def source(header: str, file: str, macros: Macros) -> str:
    definitions = (f"#define {macro} {_spelled(value)}" for macro, value in macros.items())
    return "\n".join([*definitions, _text(header), _text(file)])
