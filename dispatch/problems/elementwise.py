"""Problems with one output for each input: layer normalization, quantizing and dequantizing."""

from dataclasses import dataclass

from dispatch.core.dtypes import FLOAT32, INT32, is_integer
from dispatch.problems.base import Line, Operand, Problem

DEFAULT_EPS = 1e-5


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LayerNormProblem(Problem):
    """`x` and `out` are dense in the same order, with the last axis fastest. The others are of the sum's type."""

    has_weight: bool
    has_bias: bool
    eps: float
    keeps_mean: bool = False  # only models pose this: it divides by the root mean square

    @property
    def slots(self) -> dict[str, Operand]:
        row = Operand(self.x.shape[-1:], (int(self.x.shape[-1] > 1),), self.sum_type)
        return {"x": self.x} | {
            name: row for name, is_given in (("w", self.has_weight), ("bias", self.has_bias)) if is_given
        }

    @property
    def inputs(self) -> list[Operand]:
        return list(self.slots.values())

    def spelled(self) -> Line:
        options = {"--weight": self.has_weight, "--bias": self.has_bias, f"--eps {self.eps}": self.eps != DEFAULT_EPS}
        return Line([self.x], [option for option, is_given in options.items() if is_given], [self.x.dtype])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class QuantizeProblem(Problem):
    """Either way. `x` and `out` are dense in the same order. The scales and zero points are one for each channel."""

    axis: int | None

    @property
    def slots(self) -> dict[str, Operand]:
        channels = 1 if self.axis is None else self.x.shape[self.axis]
        scale = Operand((channels,), (int(channels > 1),), self.sum_type)
        return {"x": self.x, "w": scale, "bias": scale._replace(dtype=INT32)}

    def spelled(self) -> Line:
        is_named = is_integer(self.out.dtype) and (self.x.dtype, self.out.dtype.name) != (FLOAT32, "uint8")
        types = [self.x.dtype, self.out.dtype] if is_named else [self.x.dtype]
        return Line([self.x], [] if self.axis is None else [f"--axis {self.axis}"], types)
