"""Convolutions and pools."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dispatch.core.arrays import Padding, Shape, channels_last_order
from dispatch.problems.base import Line, Operand, Problem, ProductProblem
from dispatch.problems.notation import per_axis


def window_options(problem: Convolving | Pooling, usual_stride: Sequence[int], extent: Shape) -> Iterator[str]:
    """`extent` is the spatial size of the sliding operator's result."""
    rank = len(problem.stride)
    before, after = zip(*problem.padding, strict=True)
    yield from per_axis("stride", problem.stride, usual_stride)
    if 0 in extent:  # no explicit padding gives an empty result
        yield f"--padding {'same_lower' if before > after else 'same'}"
    else:
        yield from per_axis("padding", before if before == after else before + after, (0,) * rank)
    yield from per_axis("dilation", problem.dilation, (1,) * rank)


def laid_out(operands: Sequence[Operand], options: list[str]) -> Sequence[int]:
    """The axes that the line gives to these operands, which are N, C, spatial."""
    ndim = len(operands[0].shape)
    if not any(each.is_channels_last and not each.is_dense() for each in operands):
        return range(ndim)
    options.append(f"--layout N{'DHW'[2 - ndim :]}C")
    return channels_last_order(ndim)


def kernel_laid_out(w: Operand, channels: str, axes: Sequence[int], options: list[str]) -> Operand:
    """`w` with the axes that the line gives it. `channels` names its first two, and `axes` are those of `x`."""
    ndim = len(w.shape)
    usual = (range(ndim), channels_last_order(ndim), (*range(2, ndim), 1, 0), w.slowest_first())
    order = next((each for each in usual if w.is_dense(each)), usual[0])
    if order is not usual[0] or axes != range(ndim):
        letters = f"{channels}{'DHW'[2 - ndim :]}"
        options.append(f"--kernel-layout {''.join(letters[axis] for axis in order)}")
    return w.transposed(order)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Convolving(ProductProblem):
    """A convolution or one of its adjoints. Whatever the caller's layout, data is N, C, spatial."""

    stride: Shape
    padding: Padding
    dilation: Shape
    groups: int

    @property
    def kernel(self) -> Shape:
        return self.w.shape[2:]

    @property
    def channel_axis(self) -> int:
        return 1

    def geometry_options(self, extent: Shape) -> list[str]:
        return [*window_options(self, (1,) * len(extent), extent), *per_axis("groups", (self.groups,), (1,))]


class ConvProblem(Convolving):
    """`w` is O, I, spatial."""

    @property
    def depth(self) -> int:
        return math.prod(self.w.shape[1:])

    def spelled(self) -> Line:
        options = self.geometry_options(self.out.shape[2:])
        axes = laid_out((self.x, self.out), options)
        return self.with_epilogue([self.x.transposed(axes), kernel_laid_out(self.w, "OI", axes, options)], options)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Pooling(Problem):
    """A pool or its gradient. Data is N, C, spatial. An adaptive pool has no kernel, and neutral values beside it."""

    average: bool
    kernel: Shape | None
    stride: Shape
    padding: Padding
    dilation: Shape
    ceil_mode: bool
    count_include_pad: bool

    def geometry_options(self, extent: Shape) -> list[str]:
        if self.kernel is None:
            return [*per_axis("output-size", extent, None)]
        options = [*per_axis("kernel-size", self.kernel, None), *window_options(self, self.kernel, extent)]
        if self.ceil_mode:
            options.append("--ceil-mode")
        if self.average and not self.count_include_pad:
            options.append("--no-count-include-pad")
        return options


class PoolProblem(Pooling):
    def spelled(self) -> Line:
        options = self.geometry_options(self.out.shape[2:])
        return Line([self.x.transposed(laid_out((self.x, self.out), options))], options, [self.x.dtype])
