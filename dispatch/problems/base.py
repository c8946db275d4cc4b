"""What every problem has, and how it is written as a problem line. Reading the line gives back an equal problem."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dispatch.core import settings
from dispatch.core.arrays import Shape, channels_last_order, dense_strides
from dispatch.core.dtypes import FLOAT32, DType, is_float, product_types
from dispatch.devices import Device
from dispatch.problems.notation import list_text, shape_text

SMOOTH_ACTIVATIONS = ("gelu", "gelu_tanh", "silu", "sigmoid", "hardswish")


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

    def transposed(self, axes: Sequence[int]) -> Operand:
        return Operand(tuple(self.shape[a] for a in axes), tuple(self.strides[a] for a in axes), self.dtype)

    def slowest_first(self) -> list[int]:
        """The only order in which it can be dense. Axes of length 1 keep their places."""
        moving = iter(sorted((a for a, size in enumerate(self.shape) if size > 1), key=lambda a: -self.strides[a]))
        return [next(moving) if size > 1 else axis for axis, size in enumerate(self.shape)]


class Line(NamedTuple):
    """The parts of a problem line that differ between operators."""

    operands: list[Operand]  # with the axes that the line gives them
    options: list[str]
    types: list[DType]


def memory_options(name: str, operand: Operand) -> Iterator[str]:
    if operand.is_dense():
        return
    if operand.is_dense(order := operand.slowest_first()):
        yield f"--{name}-order {list_text(order)}"
    else:
        yield f"--{name}-strides {list_text(operand.strides)}"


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
    device: Device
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
    def inputs(self) -> list[Operand]:
        """Those that count as traffic: `x`, then `w` if there is one."""
        return [self.x]

    @property
    def slots(self) -> dict[str, Operand]:
        """The arrays of a plan's arguments, by their names there. A product's epilogue adds its own."""
        return dict(zip("xw", self.inputs, strict=False))

    @property
    def bytes(self) -> int:
        """The least traffic: each operand read once and the result written once."""
        return sum(each.bytes for each in self.inputs) + self.out.bytes

    @property
    def is_empty(self) -> bool:
        return any(0 in each.shape for each in (*self.inputs, self.out))

    @property
    def overwrites_x(self) -> bool:
        """Whether `out` is `x` itself. Otherwise they never overlap."""
        return False

    def spelled(self) -> Line:
        return Line([self.x], [], [self.x.dtype])

    def line(self, *, short: bool = False, anywhere: bool = False) -> str:
        """A `short` one leaves out the settings now in force. With `anywhere`, it gives no device's number."""
        operands, options, types = self.spelled()
        if types != [FLOAT32]:
            options.append(f"--dtype {list_text(types)}")
        for name, operand in zip("xwv", operands, strict=False):
            options += memory_options(name, operand)
        if not self.device.is_host:
            options.append(f"--device {self.device.kind if anywhere else self.device}")
        for name in ("threads", "precision"):
            if not short or getattr(self, name) != getattr(settings.current(), name):
                options.append(f"--{name} {getattr(self, name)}")
        return " ".join([self.op, *(shape_text(operand.shape) for operand in operands), *options])


def keeps_narrow_bias(device: Device, result: DType) -> bool:
    return not device.is_host and is_float(result) and result.itemsize == 2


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
    def inputs(self) -> list[Operand]:
        return [self.x, self.w]

    @property
    def bytes(self) -> int:
        bias = self.out.shape[self.channel_axis] * self.sum_type.itemsize if self.epilogue.bias else 0
        residual = 0 if self.epilogue.residual is None else self.out.size * self.epilogue.residual.itemsize
        return super().bytes + bias + residual

    @property
    def may_have_narrow_bias(self) -> bool:
        return keeps_narrow_bias(self.device, self.out.dtype)

    @property
    def names_its_result(self) -> bool:
        """Whether the result's type is not the one that the operands' would give."""
        if self.epilogue.quant:
            return self.epilogue.scaled
        return self.out.dtype != product_types(self.x.dtype, self.w.dtype, None)[1]

    def with_epilogue(self, operands: list[Operand], options: list[str]) -> Line:
        epilogue = self.epilogue
        flags = {"bias": epilogue.bias, "residual": epilogue.residual is not None, "quant": epilogue.quant}
        flags["wide-bias"] = epilogue.bias and self.may_have_narrow_bias and not epilogue.narrow_bias
        options += [f"--{name}" for name, given in flags.items() if given]
        if epilogue.residual is not None and epilogue.residual != self.out.dtype:
            options.append(f"--residual-dtype {epilogue.residual}")
        if epilogue.activation is not None:
            options.append(f"--activation {epilogue.activation}")
        if self.prepacked:
            options.append("--prepack")
        types = [self.x.dtype, self.w.dtype, self.out.dtype]
        if not self.names_its_result:
            types = types[: 1 + (self.w.dtype != self.x.dtype)]
        return Line(operands, options, types)
