"""Validated, hashable descriptions of calls. They hold no array and no value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from dispatch.core.dtypes import DType

Shape: TypeAlias = tuple[int, ...]
Padding: TypeAlias = tuple[tuple[int, int], ...]

SMOOTH_ACTIVATIONS = ("gelu", "gelu_tanh", "silu", "sigmoid", "hardswish")


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """The strides of a gapless array whose axes lie in memory in `order`, slowest first."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step if shape[axis] > 1 else 0
        step *= shape[axis]
    return tuple(strides) if step else (0,) * len(shape)


def channels_last_order(ndim: int) -> Shape:
    return (0, *range(2, ndim), 1)


class Operand(NamedTuple):
    """An aligned array in native byte order. Strides count elements, and are 0 where they are never used."""

    shape: Shape
    strides: Shape
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize

    def is_dense(self, order: Sequence[int] | None = None) -> bool:
        return self.strides == dense_strides(self.shape, order)

    @property
    def is_channels_last(self) -> bool:
        return self.is_dense(channels_last_order(len(self.shape)))


class Epilogue(NamedTuple):
    """The form of what follows a sum: + bias, x scale, + residual, activation."""

    bias: bool = False
    residual: DType | None = None  # its strides are the result's
    activation: str | None = None  # "relu", "clamp", or one of SMOOTH_ACTIVATIONS
    quant: bool = False
    scaled: bool = False  # the Quant has a scale


@dataclass(frozen=True, kw_only=True)
class Problem:
    op: str  # the public function
    device: str
    threads: int
    precision: str
    x: Operand
    out: Operand  # always dense, in some order
    sum_type: DType

    @property
    def macs(self) -> int:
        return 0

    @property
    def bytes(self) -> int:
        """The least traffic: each operand read once and the result written once."""
        return self.x.bytes + self.out.bytes

    @property
    def is_empty(self) -> bool:
        return 0 in self.x.shape or 0 in self.out.shape


@dataclass(frozen=True, kw_only=True)
class ProductProblem(Problem):
    """Sums of products of `x` and `w`, then an epilogue."""

    w: Operand
    prepacked: bool
    epilogue: Epilogue

    @property
    def depth(self) -> int:
        """Products per output element."""
        raise NotImplementedError

    @property
    def channel_axis(self) -> int:
        """The axis of `out` that the bias and per-channel scales run along."""
        raise NotImplementedError

    @property
    def macs(self) -> int:
        return self.out.size * self.depth

    @property
    def bytes(self) -> int:
        bias = self.epilogue.bias * self.out.shape[self.channel_axis] * self.sum_type.itemsize
        residual = 0 if self.epilogue.residual is None else self.out.size * self.epilogue.residual.itemsize
        return super().bytes + self.w.bytes + bias + residual


@dataclass(frozen=True, kw_only=True)
class ConvProblem(ProductProblem):
    """Whatever the caller's layout, `x` and `out` are N, C, spatial, and `w` is O, I, spatial."""

    stride: Shape
    padding: Padding
    dilation: Shape
    groups: int

    @property
    def kernel(self) -> Shape:
        return self.w.shape[2:]

    @property
    def depth(self) -> int:
        return math.prod(self.w.shape[1:])

    @property
    def channel_axis(self) -> int:
        return 1


@dataclass(frozen=True, kw_only=True)
class MatmulProblem(ProductProblem):
    """`x` is (..., M, K), `w` is (..., K, N) and `out` is C-contiguous. Batch axes broadcast as in NumPy."""

    @property
    def depth(self) -> int:
        return self.x.shape[-1]

    @property
    def channel_axis(self) -> int:
        return len(self.out.shape) - 1


@dataclass(frozen=True, kw_only=True)
class PoolProblem(Problem):
    """`x` and `out` are N, C, spatial. An adaptive pool has no kernel, and neutral values beside it."""

    average: bool
    kernel: Shape | None
    stride: Shape
    padding: Padding
    dilation: Shape
    ceil_mode: bool
    count_include_pad: bool


@dataclass(frozen=True, kw_only=True)
class SoftmaxProblem(Problem):
    """`x` and `out` are dense in the same order."""

    axis: int
