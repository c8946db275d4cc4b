"""Convolutions and pools."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dispatch.core.arrays import Padding, Shape, channels_last_order
from dispatch.problems.base import Line, Operand, Problem, ProductProblem
from dispatch.problems.notation import per_axis


def _window_options(problem: ConvProblem | PoolProblem, usual_stride: Sequence[int]) -> Iterator[str]:
    rank = len(problem.stride)
    before, after = zip(*problem.padding, strict=True)
    yield from per_axis("stride", problem.stride, usual_stride)
    if 0 in problem.out.shape[2:]:  # no explicit padding gives an empty result
        yield f"--padding {'same_lower' if before > after else 'same'}"
    else:
        yield from per_axis("padding", before if before == after else before + after, (0,) * rank)
    yield from per_axis("dilation", problem.dilation, (1,) * rank)


def _laid_out(problem: Problem, options: list[str]) -> Operand:
    """`x` with the axes that the line gives it."""
    if not any(each.is_channels_last and not each.is_dense() for each in (problem.x, problem.out)):
        return problem.x
    ndim = len(problem.x.shape)
    options.append(f"--layout N{'DHW'[2 - ndim :]}C")
    return problem.x.transposed(channels_last_order(ndim))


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

    def spelled(self) -> Line:
        w, ndim = self.w, len(self.w.shape)
        options = [*_window_options(self, (1,) * (ndim - 2)), *per_axis("groups", (self.groups,), (1,))]
        x = _laid_out(self, options)
        usual = (range(ndim), channels_last_order(ndim), (*range(2, ndim), 1, 0), w.slowest_first())
        order = next((each for each in usual if w.is_dense(each)), usual[0])
        if order is not usual[0] or x is not self.x:
            letters = f"OI{'DHW'[2 - ndim :]}"
            options.append(f"--kernel-layout {''.join(letters[axis] for axis in order)}")
        return self.with_epilogue([x, w.transposed(order)], options)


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

    def spelled(self) -> Line:
        if self.kernel is None:
            options = [*per_axis("output-size", self.out.shape[2:], None)]
        else:
            options = [*per_axis("kernel-size", self.kernel, None), *_window_options(self, self.kernel)]
            options += ["--ceil-mode"] * self.ceil_mode
            options += ["--no-count-include-pad"] * (self.average and not self.count_include_pad)
        return Line([_laid_out(self, options)], options, [self.x.dtype])
