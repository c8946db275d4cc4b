"""cuDNN's deprecated convolution calls: symmetric padding, no epilogue, and eight named algorithms."""

from collections.abc import Iterator
from typing import Any

from dispatch.bindings.cudnn import Convolution, check, data_type, ffi, handles, has_part, load
from dispatch.core.arrays import Shape
from dispatch.core.dtypes import FLOAT64
from dispatch.core.errors import Declined

PLAIN_SUMS = ("implicit_gemm", "implicit_precomp_gemm", "gemm", "direct")
TRANSFORMS = ("fft", "fft_tiling", "winograd", "winograd_nonfused")
_MOST_RESULTS = 32  # an algorithm is listed once for each kind of math


def is_present() -> bool:
    return hasattr(load(), "cudnnConvolutionForward") and has_part("ops") and has_part("cnn")


def _number(algorithm: str) -> int:
    return int(getattr(load(), f"CUDNN_CONVOLUTION_FWD_ALGO_{algorithm.upper()}"))


def _new(kind: str) -> Any:
    lib, descriptor = load(), ffi.new(f"cudnn{kind}Descriptor_t *")
    check(getattr(lib, f"cudnnCreate{kind}Descriptor")(descriptor))
    return ffi.gc(descriptor[0], getattr(lib, f"cudnnDestroy{kind}Descriptor"))


def _widest_math(convolution: Convolution) -> int:
    lib = load()
    if convolution.operand_type.itemsize == 2:
        return int(lib.CUDNN_TENSOR_OP_MATH)
    return int(lib.CUDNN_FMA_MATH if convolution.needs_full_float32 else lib.CUDNN_DEFAULT_MATH)


def describe(convolution: Convolution, math: int) -> tuple[Any, Any, Any, Any]:
    """The descriptors of x, w, the convolution and y."""
    lib, operand_type = load(), data_type(convolution.operand_type)
    padding, after = zip(*convolution.padding, strict=True)
    if padding != after:
        raise Declined(f"These calls pad both sides alike, so they cannot pad by {convolution.padding}.")

    def tensor(shape: Shape) -> Any:
        descriptor = _new("Tensor")
        check(lib.cudnnSetTensorNdDescriptor(descriptor, operand_type, len(shape), shape, convolution.strides(shape)))
        return descriptor

    w, order = _new("Filter"), lib.CUDNN_TENSOR_NHWC if convolution.channels_last else lib.CUDNN_TENSOR_NCHW
    check(lib.cudnnSetFilterNdDescriptor(w, operand_type, order, len(convolution.w), convolution.w))
    operation, window = _new("Convolution"), (len(padding), padding, convolution.stride, convolution.dilation)
    sum_type = data_type(convolution.sum_type)
    check(lib.cudnnSetConvolutionNdDescriptor(operation, *window, lib.CUDNN_CROSS_CORRELATION, sum_type))
    check(lib.cudnnSetConvolutionGroupCount(operation, convolution.groups))
    check(lib.cudnnSetConvolutionMathType(operation, math))
    return tensor(convolution.x), w, operation, tensor(convolution.y)


class Algorithm:
    """One way to run a convolution. Nothing in it changes, so threads can share it."""

    def __init__(self, device: int, convolution: Convolution, number: int, math: int) -> None:
        self._device, self._number, self._descriptors = device, number, describe(convolution, math)
        size = ffi.new("size_t *")
        check(load().cudnnGetConvolutionForwardWorkspaceSize(handles.get(device), *self._descriptors, number, size))
        self.workspace_bytes: int = size[0]
        scalar = "double *" if convolution.operand_type == FLOAT64 else "float *"
        self._one, self._zero = ffi.new(scalar, 1), ffi.new(scalar, 0)

    def run(self, stream: int, workspace: int, x: int, w: int, y: int, bias: int, residual: int) -> None:
        lib, handle = load(), handles.get(self._device)
        (x_form, w_form, operation, y_form), cast = self._descriptors, ffi.cast
        operands = (self._one, x_form, cast("void *", x), w_form, cast("void *", w), operation, self._number)
        result = (cast("void *", workspace), self.workspace_bytes, self._zero, y_form, cast("void *", y))
        check(lib.cudnnSetStream(handle, cast("cudaStream_t", stream)))
        check(lib.cudnnConvolutionForward(handle, *operands, *result))


def named(device: int, convolution: Convolution, algorithm: str) -> Algorithm:
    return Algorithm(device, convolution, _number(algorithm), _widest_math(convolution))


def ranked(device: int, convolution: Convolution) -> Iterator[Algorithm]:
    """Those that the precision allows, in the order of cuDNN's heuristic, which runs nothing."""
    lib, widest = load(), _widest_math(convolution)
    results, count = ffi.new("cudnnConvolutionFwdAlgoPerf_t[]", _MOST_RESULTS), ffi.new("int *")
    descriptors = describe(convolution, widest)
    check(lib.cudnnGetConvolutionForwardAlgorithm_v7(handles.get(device), *descriptors, len(results), count, results))
    allowed = set(map(_number, PLAIN_SUMS + TRANSFORMS * convolution.transforms))
    for result in results[0 : count[0]]:
        if result.status or result.algo not in allowed or result.mathType == lib.CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION:
            continue
        # The heuristic names the default math even when it was asked about FMA, and that would let TF32 back in.
        math = widest if convolution.needs_full_float32 else result.mathType
        try:
            yield Algorithm(device, convolution, result.algo, math)
        except Declined:
            continue
