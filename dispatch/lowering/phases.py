"""A transposed convolution as ordinary ones, with no zeros put into its input.

Outputs a stride apart meet the same taps, and form a *phase*. Adjacent phases that also meet the same inputs can be
one convolution, with the output channels of each phase in turn.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dispatch.core.arrays import Shape, channels_last_order, true_strides, used_strides
from dispatch.problems import ConvProblem, Operand, TransposedProblem


class Phases(NamedTuple):
    """One or more, along one axis."""

    count: int  # type: ignore[assignment]
    first: int  # the place in the result of the first one's first output, which may be cropped
    outputs: int
    taps: int
    last_tap: int  # of the first phase: it meets each window's first input
    start: int  # the first window's first input, which may lie in the padding


class Axis(NamedTuple):
    size: int
    length: int  # of the result
    kernel: int
    stride: int
    dilation: int
    before: int

    @property
    def tap_step(self) -> int:
        return self.stride // math.gcd(self.stride, self.dilation)

    @property
    def input_step(self) -> int:
        return self.dilation // math.gcd(self.stride, self.dilation)

    @property
    def phase_count(self) -> int:
        """Of those that any tap reaches."""
        return min(self.kernel, self.tap_step)

    def _phases(self, tap: int, count: int) -> Phases:
        taps, origin = -((tap - self.kernel) // self.tap_step), tap * self.dilation - self.before
        reach = (taps - 1) * self.input_step
        low = max(-((origin + count - 1) // self.stride), 0)
        high = min((self.length - 1 - origin) // self.stride, self.size - 1 + reach)
        last_tap = tap + (taps - 1) * self.tap_step
        return Phases(count, origin + low * self.stride, high - low + 1, taps, last_tap, low - reach)

    def first_taps(self, joined: bool) -> Sequence[int]:
        """Of each group of phases, and then their end. The first `kernel % stride` have a tap more than the others."""
        if joined and self.dilation == 1:
            return sorted({0, self.kernel % self.stride, self.phase_count})
        return range(self.phase_count + 1)

    def phases(self, joined: bool) -> list[Phases]:
        """Those with an output in the result."""
        bounds = self.first_taps(joined)
        found = (self._phases(tap, end - tap) for tap, end in itertools.pairwise(bounds))
        return [each for each in found if each.outputs > 0]

    @property
    def has_gaps(self) -> bool:
        """Whether any output lies beyond every window, or between the phases."""
        if self.phase_count < min(self.stride, self.length):
            return True
        covered = 0
        for each in self.phases(joined=True):
            last = each.first + (each.outputs - 1) * self.stride
            covered += each.count * each.outputs - max(-each.first, 0) - max(last + each.count - self.length, 0)
        return covered < self.length


def axes_of(problem: TransposedProblem) -> list[Axis]:
    befores = (before for before, _ in problem.padding)
    sizes = (problem.x.shape[2:], problem.out.shape[2:], problem.kernel)
    return list(map(Axis, *sizes, problem.stride, problem.dilation, befores))


class Spread(NamedTuple):
    """A `dsp_spread`."""

    phases: int
    step: int
    cropped: int
    length: int
    w_step: int
    out_step: int


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Part(ConvProblem):
    """The convolution that gives some phases. Its operands are views of the whole problem's, at `offsets`."""

    offsets: Shape  # of x, w and out, in elements
    w_group: int  # the stride of `w` from group to group
    spreads: tuple[Spread, ...] | None  # None where it gives the whole result

    @property
    def has_padding(self) -> bool:
        return any(map(any, self.padding))


def _input(
    problem: TransposedProblem, axes: list[Axis], phases: tuple[Phases, ...]
) -> tuple[Operand, int, list[tuple[int, int]]]:
    """The part of `x` under the windows, its offset, and its padding."""
    shape, offset, padding = list(problem.x.shape[:2]), 0, []
    for axis, each, stride in zip(axes, phases, problem.x.strides[2:], strict=True):
        end = each.start + each.outputs + (each.taps - 1) * axis.input_step
        shape.append(min(end, axis.size) - max(each.start, 0))
        padding.append((max(-each.start, 0), max(end - axis.size, 0)))
        offset += max(each.start, 0) * stride
    return Operand(tuple(shape), used_strides(tuple(shape), problem.x.strides), problem.x.dtype), offset, padding


def _part(problem: TransposedProblem, axes: list[Axis], phases: tuple[Phases, ...]) -> Part:
    (x, x_offset, padding), w, out = _input(problem, axes, phases), problem.w, problem.out
    inputs, outputs = w.shape[0] // problem.groups, w.shape[1]
    w_group = inputs * w.strides[0]
    w_shape = (out.shape[1], inputs, *(each.taps for each in phases))
    w_strides = [w.strides[1] if outputs > 1 else w_group, w.strides[0]]
    out_strides = true_strides(out.shape, channels_last_order(len(out.shape)) if out.is_channels_last else None)
    spreads, w_offset, out_offset = [], 0, 0
    for axis, each, w_step, out_step in zip(axes, phases, w.strides[2:], out_strides[2:], strict=True):
        w_strides.append(-axis.tap_step * w_step)
        w_offset, out_offset = w_offset + each.last_tap * w_step, out_offset + each.first * out_step
        spreads.append(Spread(each.count, axis.stride, -each.first, axis.length, w_step, out_step))
    extent = tuple(each.outputs for each in phases)
    is_whole = extent == out.shape[2:] and all(each.count == 1 and each.first == 0 for each in phases)
    if not is_whole:
        steps = used_strides(extent, [each.step * each.out_step for each in spreads])
        out = Operand((*out.shape[:2], *extent), (*out_strides[:2], *steps), out.dtype)
    views = {"x": x, "w": Operand(w_shape, used_strides(w_shape, w_strides), w.dtype), "out": out}
    window = {
        "stride": (1,) * len(axes),
        "padding": tuple(padding),
        "dilation": tuple(each.input_step for each in axes),
    }
    places = {"offsets": (x_offset, w_offset, out_offset), "w_group": w_group}
    fields: dict[str, Any] = vars(problem) | views | window | places
    return Part(**fields, spreads=None if is_whole else tuple(spreads))


@functools.lru_cache(maxsize=8)  # each candidate asks in turn
def parts_of(problem: TransposedProblem, joined_axes: int) -> list[Part]:
    """With the phases joined along this many of the last axes."""
    axes = axes_of(problem)
    by_axis = [axis.phases(joined=len(axes) - index <= joined_axes) for index, axis in enumerate(axes)]
    return [_part(problem, axes, phases) for phases in itertools.product(*by_axis)]


def count_parts(problem: TransposedProblem, joined_axes: int) -> int:
    """At most, and without listing them."""
    axes = enumerate(reversed(axes_of(problem)))
    return math.prod(len(axis.first_taps(joined=place < joined_axes)) - 1 for place, axis in axes)
