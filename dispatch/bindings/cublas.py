"""cuBLAS, loaded on first use. The handles are our own, so that CuPy's math mode and ours never meet."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dispatch.bindings import native, nvidia
from dispatch.core.dtypes import DType
from dispatch.core.errors import Declined

ffi = nvidia.declared("cublas")

_TYPES = {
    "float16": "CUDA_R_16F",
    "bfloat16": "CUDA_R_16BF",
    "float32": "CUDA_R_32F",
    "float64": "CUDA_R_64F",
    "complex64": "CUDA_C_32F",
    "complex128": "CUDA_C_64F",
    "int8": "CUDA_R_8I",
    "int32": "CUDA_R_32I",
}
_REPEATED_CALLS = ("cublasSetStream_v2", "cublasGemmStridedBatchedEx")


@functools.cache
def load() -> Any:
    """Raises `nvidia.Absent`."""
    nvidia.find("cublasLt", "cuBLAS")
    return nvidia.open_library(ffi, "cublas", "cuBLAS", ("cublasGemmStridedBatchedEx", "cublasGetStatusName"))


def _check(status: int) -> None:
    if status:
        name, meaning = (
            ffi.string(text(status)) for text in (load().cublasGetStatusName, load().cublasGetStatusString)
        )
        raise Declined(f"cuBLAS answers {name.decode()}: {meaning.decode()}.")


def version() -> tuple[int, ...]:
    lib, parts = load(), ffi.new("int[3]")
    for index, part in enumerate((lib.MAJOR_VERSION, lib.MINOR_VERSION, lib.PATCH_LEVEL)):
        _check(lib.cublasGetProperty(part, parts + index))
    return tuple(parts)


def _create_handle() -> Any:
    lib, handle = load(), ffi.new("cublasHandle_t *")
    _check(lib.cublasCreate_v2(handle))
    # Otherwise the parts of a split float32 sum may be added in the result's 16 bits.
    _check(lib.cublasSetMathMode(handle[0], lib.CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION))
    return handle[0]


handles = nvidia.Handles(_create_handle, defaultdict(list))


class Matrices(NamedTuple):
    """A stack of row-major matrices, or of the transposes of such."""

    dtype: DType
    transposed: bool
    pitch: int  # the leading dimension
    step: int  # from one matrix to the next; 0 repeats one


def multiplier(
    device: int,
    count: int,
    m: int,
    n: int,
    k: int,
    x: Matrices,
    w: Matrices,
    out: Matrices,
    sum_type: DType,
    tf32: bool,
) -> Callable[[int, int, int, int], None]:
    """`out = x @ w`, as a function of a stream and the three addresses."""
    lib = load()
    handles.get(device)  # a failure here should show in `explain`
    single = lib.CUBLAS_COMPUTE_32F_FAST_TF32 if tf32 else lib.CUBLAS_COMPUTE_32F
    compute_types = {"int32": lib.CUBLAS_COMPUTE_32I, "float32": single, "complex64": single}
    product = native.ffi.new("dsp_cublas_product *", nvidia.addresses(ffi, lib, _REPEATED_CALLS))
    product.count, product.m, product.n, product.k = count, m, n, k
    product.compute_type = compute_types.get(sum_type.name, lib.CUBLAS_COMPUTE_64F)
    product.x, product.w, product.out = ((getattr(lib, _TYPES[dtype.name]), *form) for dtype, *form in (x, w, out))
    native.ffi.memmove(product.one, np.ones(1, sum_type), sum_type.itemsize)
    run = native.lib.dsp_cublas_multiply

    def multiply(stream: int, x_address: int, w_address: int, out_address: int) -> None:
        if status := run(product, handles.get(device), stream, x_address, w_address, out_address):
            _check(status)

    return multiply
