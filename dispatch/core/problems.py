"""Validated, hashable descriptions of calls. They hold no array and no value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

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
    narrow_bias: bool = False  # on a GPU, a bias of the result's 16-bit type stays so; cuDNN fuses no other


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Problem:
    """Equality and the repr are written once here: generating them for each subclass slows `import dispatch`."""

    op: str  # the public function
    device: str
    threads: int
    precision: str
    x: Operand
    out: Operand  # always dense, in some order
    sum_type: DType

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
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


@dataclass(frozen=True)
class Filter:
    """What one of NumPy's or SciPy's filters computes: a correlation at stride 1, with an entry per axis of `x`.

    `boundary` is one of `ndimage`'s "constant", "nearest", "wrap", "reflect" and "mirror", or NumPy's "absent",
    where a weight beyond the edge is not multiplied at all.
    """

    op: str  # its name below `dispatch`
    options: tuple[tuple[str, Any], ...]  # the keywords that make that function, or its original, compute this
    kernel: Shape  # the shape of `w`, with a 1 for each axis that is not filtered
    padding: Padding
    flipped: bool  # `w` is reversed along every axis; if not, it is conjugated
    boundary: str
    fill: complex = 0
    dtype: DType | None = None  # of the result, where the caller chooses it

    @property
    def is_ndimage(self) -> bool:
        return self.op.startswith("ndimage.")

    @property
    def skips_tiny_weights(self) -> bool:
        return self.is_ndimage and not self.op.endswith("1d")

    @property
    def sums_directly(self) -> bool:
        """Whether the original would never use an FFT."""
        return dict(self.options).get("method") not in ("auto", "fft")

    @property
    def pad_mode(self) -> Any:
        """The boundary as `numpy.pad` spells it."""
        renamed = {"absent": "constant", "nearest": "edge", "reflect": "symmetric", "mirror": "reflect"}
        return renamed.get(self.boundary, self.boundary)

    def extent(self, shape: Shape) -> Shape:
        axes = zip(shape, self.kernel, self.padding, strict=True)
        return tuple(size + before + after - taps + 1 for size, taps, (before, after) in axes)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FilterProblem(ProductProblem):
    """`x` and `w` have the caller's shapes and `out` is C-contiguous. It is never empty and has no epilogue.

    It is not a `ConvProblem`, so nothing written for those can overlook a boundary rule.
    """

    filter: Filter

    @property
    def options(self) -> tuple[tuple[str, Any], ...]:
        return self.filter.options

    @property
    def multiplies_padding(self) -> bool:
        """SciPy hands vectors to NumPy, which never does, unless the kernel is the longer."""
        return self.filter.boundary != "absent" or self.w.size > self.x.size

    @property
    def depth(self) -> int:
        return self.w.size

    @property
    def channel_axis(self) -> int:
        return 0


class MatmulProblem(ProductProblem):
    """`x` is (..., M, K), `w` is (..., K, N) and `out` is C-contiguous. Batch axes broadcast as in NumPy."""

    @property
    def depth(self) -> int:
        return self.x.shape[-1]

    @property
    def channel_axis(self) -> int:
        return len(self.out.shape) - 1


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PoolProblem(Problem):
    """`x` and `out` are N, C, spatial. An adaptive pool has no kernel, and neutral values beside it."""

    average: bool
    kernel: Shape | None
    stride: Shape
    padding: Padding
    dilation: Shape
    ceil_mode: bool
    count_include_pad: bool


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SoftmaxProblem(Problem):
    """`x` and `out` are dense in the same order."""

    axis: int
