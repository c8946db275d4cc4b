"""Every operator in plain array operations: each device's last resort, for NumPy and CuPy alike."""

import itertools
import math
from typing import Any

import numpy as np

from dispatch.bindings.native import lib
from dispatch.core.arrays import Array
from dispatch.core.dtypes import FLOAT64, INT64, is_integer
from dispatch.lowering.epilogue import along_axis, finish
from dispatch.lowering.pieces import piece_shape, pieces
from dispatch.lowering.plain import Reference
from dispatch.lowering.plain_pools import pool
from dispatch.problems import ConvProblem, MatmulProblem, PoolProblem, ProductProblem, SoftmaxProblem
from dispatch.problems.implementation import Arguments

# About a third of a second, in a BLAS and in NumPy's own loops.
BLAS_PIECE_MACS, LOOP_PIECE_MACS = 1e10, 1e8


def _matmul(xp: Any, a: Array, b: Array) -> Array:
    result = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    limits = (BLAS_PIECE_MACS, 256) if a.dtype.char in "fdFD" else (LOOP_PIECE_MACS, 1)
    if xp is not np or (shape := piece_shape(result, a.shape[-1], *limits)) == result:
        return xp.matmul(a, b)
    sums = np.empty(result, np.result_type(a, b))
    for parts in pieces(a, b, sums, shape):
        np.matmul(*parts)
    return sums


def _centred_operands(xp: Any, problem: ProductProblem, arguments: Arguments, w_axis: int) -> tuple[Array, Array]:
    """`x` and `w` less their zero points, in a type whose `matmul` gives the problem's sums."""
    working = problem.sum_type
    product_bits = 8 * (problem.x.dtype.itemsize + problem.w.dtype.itemsize)
    if is_integer(working) and problem.depth << product_bits < 2**53:
        working = FLOAT64  # still exact, and BLAS does the work
    chain = problem.w.shape[1] + math.prod(problem.kernel) if isinstance(problem, ConvProblem) else problem.depth
    if working.char in "fF" and chain > lib.DSP_PRODUCT_CHAIN:
        working = np.promote_types(working, FLOAT64)
    x, w = arguments.x.astype(working, copy=False), arguments.w.astype(working, copy=False)
    if (quant := arguments.quant) is not None:
        x = x - working.type(quant._x_zero_point)
        w = w - along_axis(xp.asarray(quant._w_zero_point), w_axis, w.ndim)
    return x, w


def _finish_products(problem: ProductProblem, sums: Array, arguments: Arguments) -> None:
    if sums.dtype != problem.sum_type and is_integer(problem.sum_type):
        sums = sums.astype(INT64)  # only a cast between integers wraps
    finish(problem, sums.astype(problem.sum_type, copy=False), arguments)


def _convolve(xp: Any, problem: ConvProblem, arguments: Arguments) -> None:
    x, w = _centred_operands(xp, problem, arguments, w_axis=0)
    batch, outputs, *extent = problem.out.shape
    groups, inputs, pixels = problem.groups, problem.w.shape[1], math.prod(extent)
    sums = xp.zeros((batch, groups, outputs // groups, pixels), x.dtype)
    x = xp.pad(x, ((0, 0), (0, 0), *problem.padding))
    for tap in itertools.product(*map(range, problem.kernel)):
        axes = zip(tap, problem.dilation, problem.stride, extent, strict=True)
        window = x[..., *(slice(k * gap, k * gap + (size - 1) * step + 1, step) for k, gap, step, size in axes)]
        weights = xp.ascontiguousarray(w[..., *tap]).reshape(groups, outputs // groups, inputs)
        sums += _matmul(xp, weights, window.reshape(batch, groups, inputs, pixels))
    _finish_products(problem, sums.reshape(problem.out.shape), arguments)


def _multiply(xp: Any, problem: MatmulProblem, arguments: Arguments) -> None:
    x, w = _centred_operands(xp, problem, arguments, w_axis=len(problem.w.shape) - 1)
    _finish_products(problem, _matmul(xp, x, w), arguments)


def _softmax(xp: Any, problem: SoftmaxProblem, arguments: Arguments) -> None:
    x = arguments.x.astype(problem.sum_type, copy=False)
    powers = xp.exp(x - x.max(problem.axis, keepdims=True))
    total = powers.sum(problem.axis, np.promote_types(problem.sum_type, FLOAT64), keepdims=True)
    arguments.out[...] = powers / total.astype(problem.sum_type)


IMPLEMENTATIONS = (
    Reference(ConvProblem, _convolve),
    Reference(MatmulProblem, _multiply),
    Reference(PoolProblem, pool),
    Reference(SoftmaxProblem, _softmax),
)
