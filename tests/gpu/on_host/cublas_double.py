"""cuBLAS's products on host memory, written from its documentation: column-major, with its rules for arguments."""

import ctypes

import numpy as np

from contract import oracle
from on_host import device
from on_host.libraries import BFLOAT16, Double, as_tf32

TYPES = {0: "f4", 1: "f8", 2: "f2", 3: "i1", 4: "c8", 5: "c16", 10: "i4", 14: BFLOAT16}
TYPES = {code: np.dtype(name) for code, name in TYPES.items()}
SINGLE, DOUBLE, INTEGER, TF32 = 68, 70, 72, 77
# The sums' type, then those of the operands and of the result.
SUPPORTED = {(SINGLE, 2, 2), (SINGLE, 2, 0), (SINGLE, 14, 14), (SINGLE, 14, 0), (SINGLE, 0, 0), (SINGLE, 4, 4)}
SUPPORTED |= {(TF32, 0, 0), (TF32, 4, 4), (DOUBLE, 1, 1), (DOUBLE, 5, 5), (INTEGER, 3, 10)}


def _matrices(address, code, pitch, step, count, rows, columns, transposed=False):
    assert pitch >= (columns if transposed else rows), "the leading dimension is too short"
    assert step >= 0
    strides = (step, pitch, 1) if transposed else (step, 1, pitch)
    return device.memory(address, TYPES[code], (count, rows, columns), strides)


def _multiply(forms, m, n, k, a, b, c, count, rounded=lambda values: values):
    """Each of `a`, `b` and `c` is an address, a type, a leading dimension and a batch stride."""
    a, b = _matrices(*a, count, m, k, forms[0]), _matrices(*b, count, k, n, forms[1])
    with np.errstate(all="ignore"):
        _matrices(*c, count, m, n)[...] = oracle.matmul(*(oracle.widened(rounded(each)) for each in (a, b)))


class Cublas(Double):
    BROKEN = 14

    def cublasCreate_v2(self, result):
        self.create(result)

    def cublasSetStream_v2(self, handle, stream):
        self.handle(handle).stream = self.address(stream)

    def cublasSetMathMode(self, handle, mode):
        self.handle(handle).math = mode

    def cublasGemmStridedBatchedEx(self, handle, a_form, b_form, m, n, k, alpha, *rest):
        a, b, beta, c, (count, compute, _) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
        a, b, c = ((self.address(pointer), *form) for pointer, *form in (a, b, c))
        self.handle(handle).use("cublas")
        assert a[1] == b[1] and (compute, a[1], c[1]) in SUPPORTED
        assert self.handle(handle).math == 16, "16-bit results may have been summed in 16 bits"
        scalar = np.promote_types(TYPES[c[1]], np.float32) if compute != INTEGER else np.dtype(np.int32)
        assert [np.frombuffer(self.ffi.buffer(each, scalar.itemsize), scalar) for each in (alpha, beta)] == [1, 0]
        if compute == INTEGER:
            assert (a_form, b_form) == (1, 0), "int8 needs the TN form"
            assert not any(value % 4 for value in (m, k, a[0], *a[2:], b[0], *b[2:])), "int8 needs multiples of 4"
        rounding = [as_tf32] if (compute, a[1]) == (TF32, 0) else []
        _multiply((a_form, b_form), m, n, k, a, b, c, count, *rounding)


def serve_cupy():
    """The calls behind `cupy.matmul`, which the reference implementation uses."""
    import cupy
    from cupy_backends.cuda.libs import cublas

    def strided(handle, a_form, b_form, m, n, k, alpha, *rest):
        device.record("cupy.matmul", cupy.cuda.get_current_stream().ptr)
        _multiply((a_form, b_form), m, n, k, rest[:4], rest[4:8], rest[9:13], rest[13])

    def single(handle, a_form, b_form, m, n, k, alpha, *rest):
        strided(handle, a_form, b_form, m, n, k, alpha, *rest[:3], 0, *rest[3:6], 0, *rest[6:10], 0, 1)

    def listed(code):
        def multiply(handle, a_form, b_form, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count):
            for a_at, b_at, c_at in zip(*((ctypes.c_size_t * count).from_address(at) for at in (a, b, c)), strict=True):
                single(handle, a_form, b_form, m, n, k, alpha, a_at, code, lda, b_at, code, ldb, beta, c_at, code, ldc)

        return multiply

    cublas.create, cublas.destroy = lambda: 1, lambda handle: None
    cublas.gemmEx, cublas.gemmStridedBatchedEx = single, strided
    for letter, code in {"s": 0, "d": 1, "c": 4, "z": 5}.items():
        setattr(cublas, f"{letter}gemmBatched", listed(code))
