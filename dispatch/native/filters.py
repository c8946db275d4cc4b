"""Filters of any rank, and complex ones, in the terms of csrc/planar.c."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dispatch.core.devices import Array
from dispatch.core.errors import Declined
from dispatch.core.implementation import Arguments, Plan
from dispatch.core.problems import FilterProblem, Operand
from dispatch.native.nest import Axis, Layout, Nest

_WIDE_ENOUGH = 16


class _Loop(NamedTuple):
    axis: Axis
    x: int = 0
    w: int = 0
    out: int = 1


def _loops(problem: FilterProblem) -> list[_Loop]:
    """The axes that do anything. Unfiltered ones merge where they continue each other."""
    filter, loops = problem.filter, list[_Loop]()
    w_strides = (stride for taps, stride in zip(problem.w.shape, problem.w.strides, strict=True) if taps > 1)
    for at, (size, outputs, taps) in enumerate(zip(problem.x.shape, problem.out.shape, filter.kernel, strict=True)):
        x, out = problem.x.strides[at], problem.out.strides[at] or 1
        if taps > 1:
            loops.append(_Loop(Axis(size, outputs, taps, 1, 1, *filter.padding[at]), x, next(w_strides), out))
        elif size > 1:
            if loops and loops[-1].axis.kernel == 1 and loops[-1].x == size * x:
                size *= loops.pop().axis.size
            loops.append(_Loop(Axis(size, size), x, 0, out))
    return loops or [_Loop(Axis())]


@functools.lru_cache(maxsize=16)
def filter_nest(problem: FilterProblem) -> tuple[Nest, int] | None:
    """The nest and its `width_depth`. The width is the last axis that is not short, as the colours of a pixel are."""
    loops = _loops(problem)
    filtered = [at for at, loop in enumerate(loops) if loop.axis.kernel > 1]
    if len(filtered) > 3 or len(loops) > 5:
        return None
    free = [at for at in range(len(loops)) if at not in filtered]
    candidates = filtered + (free if len(filtered) < 3 else [])
    width = max(candidates, key=lambda at: (min(loops[at].axis.outputs, _WIDE_ENOUGH), at))
    order = [loops[at] for at in free + filtered if at != width] + [loops[width]]
    images, channels, *spatial = [_Loop(Axis())] * (5 - len(order)) + order
    axes, x, w, out = zip(*spatial, strict=True)
    nest = Nest(
        images.axis.size,
        (1,),
        1,
        channels.axis.size,
        axes,
        Layout(problem.x.dtype, images.x, channels.x, x, (0,)),
        Layout(problem.w.dtype, 0, 0, w, (0,)),
        Layout(problem.out.dtype, images.out, channels.out, out, (0,)),
    )
    return nest, sum(at > width for at in filtered) if width in filtered else 0


def _real(operand: Operand, spacing: int) -> Operand:
    if operand.dtype.kind != "c":
        return operand
    return Operand(operand.shape, tuple(spacing * step for step in operand.strides), np.finfo(operand.dtype).dtype)


def real_part(problem: FilterProblem, fill: float | None = None) -> FilterProblem:
    """The problem that each part of `x` poses with each part of `w`."""
    if problem.out.dtype.kind != "c":
        return problem
    return dataclasses.replace(
        problem,
        filter=dataclasses.replace(problem.filter, fill=problem.filter.fill.real if fill is None else fill),
        x=_real(problem.x, 2),
        w=_real(problem.w, 2),
        out=_real(problem.out, 1),
        sum_type=np.finfo(problem.sum_type).dtype,
    )


def by_parts(problem: FilterProblem, plan_for: Callable[[FilterProblem], Plan]) -> Plan:
    """A complex filter as two or four real ones."""
    fill, part = problem.filter.fill, real_part(problem).out
    on_real = plan_for(real_part(problem))
    on_imaginary = on_real if fill.imag == fill.real else plan_for(real_part(problem, fill.imag))
    add, subtract = (np.add, np.subtract) if problem.filter.flipped else (np.subtract, np.add)

    def sums(plan: Plan, x: Array, w: Array) -> Array:
        out = np.empty(part.shape, part.dtype)
        plan(Arguments(out, x, w, None, None, None, None, None))
        return out

    def run(arguments: Arguments) -> None:
        x, w, out = arguments.x, arguments.w, arguments.out
        with np.errstate(all="ignore"):
            if w.dtype.kind != "c":
                out.real, out.imag = sums(on_real, x.real, w), sums(on_imaginary, x.imag, w)
            elif x.dtype.kind != "c":
                out.real = sums(on_real, x, w.real)
                add(0, sums(on_real, x, w.imag), out.imag)
            else:
                subtract(sums(on_real, x.real, w.real), sums(on_imaginary, x.imag, w.imag), out.real)
                add(sums(on_imaginary, x.imag, w.real), sums(on_real, x.real, w.imag), out.imag)

    return run


def decline_non_finite() -> Plan:
    raise Declined("A weight is NaN or Inf, and the original never multiplies it by the padding.")
