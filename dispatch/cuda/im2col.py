"""cublas.im2col: a convolution as a product of its weights and a matrix of windows, which a 1×1 layer already is."""

import math
from collections.abc import Callable

import numpy as np

from dispatch.bindings import cublas
from dispatch.bindings.cublas import Matrices
from dispatch.bindings.nvidia import ALIGNMENT
from dispatch.core.arrays import Array
from dispatch.core.dtypes import DType
from dispatch.cuda import staging
from dispatch.cuda.arithmetic import (
    cublas_refusal,
    cublas_size_refusal,
    operand_type,
    stored_type,
    uses_tf32,
    without_zero_points,
)
from dispatch.cuda.compiler import kernel
from dispatch.cuda.family import OnCublas
from dispatch.cuda.finish import finisher
from dispatch.gpu import cost
from dispatch.gpu.epilogue import type_refusal
from dispatch.gpu.geometry import channels_last, common_macros, geometry, memory_order
from dispatch.problems import ConvProblem
from dispatch.problems.implementation import Arguments, Parameters, Plan

_THREADS = 256


def _pixels(problem: ConvProblem) -> int:
    return math.prod(problem.out.shape[2:])


def _is_in_place(problem: ConvProblem) -> bool:
    """Whether x is its own matrix of windows."""
    is_pointwise = {*problem.kernel, *problem.stride} == {1} and not any(map(any, problem.padding))
    return is_pointwise and problem.x.is_dense(memory_order(problem))


def _windows_shape(problem: ConvProblem) -> tuple[int, int]:
    """The rows of the matrix of windows, over all images, and their pitch."""
    images, pixels = problem.x.shape[0], _pixels(problem)
    if channels_last(problem):
        return images * pixels, problem.depth
    multiple = 1 if _is_in_place(problem) else ALIGNMENT // problem.x.dtype.itemsize
    return images * problem.depth, -(-pixels // multiple) * multiple


def _workspace_bytes(problem: ConvProblem) -> int:
    return 0 if _is_in_place(problem) else math.prod(_windows_shape(problem)) * problem.x.dtype.itemsize


def _gatherer(problem: ConvProblem) -> Callable[[Array], staging.Memory]:
    """Makes the matrix of windows."""
    order, (images, inputs, *_) = memory_order(problem), problem.x.shape
    if _is_in_place(problem):
        return lambda x: staging.aligned(x, order).data
    is_bundled = order is not None and problem.x.is_dense(order)
    bundle = math.gcd(inputs, ALIGNMENT // problem.x.dtype.itemsize) if is_bundled else 1
    items = images * _pixels(problem) * inputs // bundle
    macros = {**common_macros(problem), "THREADS": _THREADS, "BUNDLE": bundle}
    launch = kernel(problem.device, "im2col.cu", macros, -(-items // _THREADS), _THREADS)
    shape, pitch = geometry(problem, items=items), np.int32(_windows_shape(problem)[1] // bundle)
    size = _workspace_bytes(problem)

    def gather(x: Array) -> staging.Memory:
        windows = staging.workspace(size)
        launch((shape, staging.aligned(x, order) if is_bundled else x, windows, pitch))
        return windows

    return gather


def _multiplier(problem: ConvProblem, sums_type: DType) -> Callable[[int, int, int, int], None]:
    """Of the windows by the weights with channels last, and of the weights by each image's windows otherwise."""
    dtype, depth, pixels, (images, outputs, *_) = problem.x.dtype, problem.depth, _pixels(problem), problem.out.shape
    pitch = _windows_shape(problem)[1]
    if channels_last(problem):
        sizes = (1, images * pixels, outputs, depth)
        operands = Matrices(dtype, False, pitch, 0), Matrices(dtype, True, depth, 0)
        sums = Matrices(sums_type, False, outputs, 0)
    else:
        sizes = (images, outputs, pixels, depth)
        operands = Matrices(dtype, False, depth, 0), Matrices(dtype, False, pitch, depth * pitch)
        sums = Matrices(sums_type, False, pixels, outputs * pixels)
    return cublas.multiplier(problem.device.number, *sizes, *operands, sums, problem.sum_type, uses_tf32(problem))


class Im2col(OnCublas[ConvProblem]):
    name = "cublas.im2col"
    problem_type = ConvProblem

    def refusal(self, problem: ConvProblem) -> str | None:
        if reason := type_refusal(problem) or cublas_refusal(problem, problem.out.shape[1]):
            return reason
        if problem.groups > 1:
            return "It takes one group."
        if not problem.x.dtype == problem.w.dtype == operand_type(problem):
            return "It would have to convert x or w."
        if problem.sum_type.kind == "i" and not channels_last(problem):
            return "It takes int8 only with channels last."
        if reason := cublas_size_refusal(problem.depth, problem.out.shape[1], problem.x.shape[0] * _pixels(problem)):
            return reason
        return staging.workspace_refusal(_workspace_bytes(problem))

    def estimate(self, problem: ConvProblem) -> float:
        return cost.seconds(problem, 0.45)

    def plan(self, problem: ConvProblem, parameters: Parameters) -> Plan:
        order, sums_type = memory_order(problem), stored_type(problem)
        gather, multiply, finish = _gatherer(problem), _multiplier(problem, sums_type), finisher(problem, sums_type)
        weights_of = staging.gapless_weights(self.name, problem.w, problem.w.dtype, order)
        sums_in_out = problem.out.dtype == sums_type

        def run(arguments: Arguments) -> None:
            out, weights, windows = arguments.out, weights_of(arguments).data, gather(arguments.x)
            sums = out if sums_in_out else staging.scratch(out.shape, sums_type)
            left, right = (weights, windows) if order is None else (windows, weights)
            multiply(staging.current_stream().ptr, left.ptr, right.ptr, sums.data.ptr)
            if finish is not None:
                finish(sums, arguments)

        return without_zero_points(run) if problem.epilogue.quant else run
