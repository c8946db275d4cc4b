"""Softmax."""

from dataclasses import dataclass

from dispatch.problems.base import Line, Problem
from dispatch.problems.notation import per_axis


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SoftmaxProblem(Problem):
    """`x` and `out` are dense in the same order."""

    axis: int

    def spelled(self) -> Line:
        return Line([self.x], [*per_axis("axis", (self.axis,), (len(self.x.shape) - 1,))], [self.x.dtype])
