"""Attention."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from dispatch.problems.base import Line, Operand, Problem, memory_options
from dispatch.problems.notation import shape_text


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AttentionProblem(Problem):
    """`x`, `w` and `v` are the queries, keys and values, with the caller's shapes and one type.

    The last axis of `out` is its fastest. The mask has at least one axis, and no type wider than the sums'.
    """

    w: Operand
    v: Operand
    mask: Operand | None
    is_causal: bool
    scale: float | None

    @property
    def slots(self) -> dict[str, Operand]:
        return {"x": self.x, "w": self.w, "bias": self.v} | ({} if self.mask is None else {"residual": self.mask})

    @property
    def inputs(self) -> list[Operand]:
        return list(self.slots.values())

    @property
    def macs(self) -> int:
        return math.prod(self.out.shape[:-1]) * self.w.shape[-2] * (self.x.shape[-1] + self.v.shape[-1])

    def _options(self) -> Iterator[str]:
        if self.mask is not None:
            yield f"--mask {shape_text(self.mask.shape)}"
            if self.mask.dtype.kind != "b":
                yield f"--mask-dtype {self.mask.dtype}"
            yield from memory_options("mask", self.mask)
        if self.is_causal:
            yield "--is-causal"
        if self.scale is not None:
            yield f"--scale {self.scale}"

    def spelled(self) -> Line:
        return Line([self.x, self.w, self.v], list(self._options()), [self.x.dtype])
