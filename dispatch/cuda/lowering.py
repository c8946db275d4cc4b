"""From any convolution to one that cuDNN takes: gapless, aligned, of one type, 2-D or 3-D, and under 2³¹ elements."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeAlias

from dispatch.bindings.cudnn import Convolution
from dispatch.bindings.cudnn_graph import Fusion
from dispatch.bindings.nvidia import ALIGNMENT
from dispatch.core.arrays import Array, Padding, Shape
from dispatch.core.dtypes import INT32, DType, is_float
from dispatch.core.errors import Declined
from dispatch.cuda import staging
from dispatch.cuda.arithmetic import LARGEST_INT8_PRODUCT
from dispatch.cuda.finish import finisher
from dispatch.cuda.staging import address, aligned, copied, scratch, zeros
from dispatch.gpu.geometry import channels_last, memory_order
from dispatch.problems import ConvProblem, Epilogue
from dispatch.problems.implementation import Arguments
from dispatch.problems.windows import Convolving

MAX_ELEMENTS = 2**31 - 1


class Runner(Protocol):
    """An algorithm or an engine."""

    workspace_bytes: int

    def run(self, stream: int, workspace: int, x: int, w: int, y: int, bias: int, residual: int) -> None:
        """Takes addresses. `x`, `w` and `y` stand for the direction's tensors. What is not fused is ignored."""


Choose: TypeAlias = Callable[[Convolution], Iterator[Runner]]

# A CUDA graph goes on running a plan's kernels and tables, and nothing tells us when the graph is gone.
_captured: set[Runner] = set()


class Recipe(NamedTuple):
    """The part of a problem that cuDNN is given."""

    operand_type: DType
    y_type: DType
    symmetric: bool  # padding beyond what both sides share is done in a copy of x
    fusion: Fusion = Fusion()


def _split_padding(problem: ConvProblem, symmetric: bool) -> tuple[Padding, Padding]:
    """The padding left to cuDNN, and the rest."""
    kept = tuple((min(pair),) * 2 for pair in problem.padding) if symmetric else problem.padding
    pairs = zip(problem.padding, kept, strict=True)
    return kept, tuple((before - ours[0], after - ours[1]) for (before, after), ours in pairs)


def images_per_call(problem: ConvProblem) -> int:
    """0 if not even one fits."""
    padded = (size + sum(pair) for size, pair in zip(problem.x.shape[2:], problem.padding, strict=True))
    largest = max(problem.x.shape[1] * math.prod(padded), math.prod(problem.out.shape[1:]))
    return min(problem.x.shape[0], MAX_ELEMENTS // largest)


def allows_tf32(problem: Convolving) -> bool:
    """TF32 holds every float16 and bfloat16 exactly."""
    is_16_bit = all(is_float(each.dtype) and each.dtype.itemsize == 2 for each in (problem.x, problem.w))
    return is_16_bit or problem.precision == "fast"


def for_cudnn(problem: Convolving, recipe: Recipe, x: Shape, w: Shape, y: Shape, padding: Padding) -> Convolution:
    """From the shapes and the padding of a forward convolution."""
    height = (1,) * (len(problem.kernel) == 1)  # cuDNN has no 1-D convolution
    x, w, y = ((*shape[:2], *height, *shape[2:]) for shape in (x, w, y))
    return Convolution(
        x=x,
        w=w,
        y=y,
        stride=height + problem.stride,
        padding=((0, 0),) * len(height) + padding,
        dilation=height + problem.dilation,
        groups=problem.groups,
        channels_last=channels_last(problem),
        operand_type=recipe.operand_type,
        y_type=recipe.y_type,
        tf32=allows_tf32(problem),
        transforms=problem.precision == "fast" and is_float(recipe.operand_type),
    )


def convolution(problem: ConvProblem, recipe: Recipe, images: int) -> Convolution:
    padding, extra = _split_padding(problem, recipe.symmetric)
    sizes = (size + sum(pair) for size, pair in zip(problem.x.shape[2:], extra, strict=True))
    x, y = (images, problem.x.shape[1], *sizes), (images, *problem.out.shape[1:])
    return for_cudnn(problem, recipe, x, problem.w.shape, y, padding)


def execute(runner: Runner, first: Array, second: Array, result: Array, bias: Array, residual: Array) -> None:
    stream = staging.current_stream()
    if stream.ptr and stream.is_capturing():
        _captured.add(runner)
    workspace = staging.workspace(runner.workspace_bytes)
    runner.run(stream.ptr, workspace.ptr, *map(address, (first, second, result, bias, residual)))


def first_that_fits(runners: Iterator[Runner]) -> Runner:
    wanted = []
    for runner in runners:
        if not runner.workspace_bytes or runner.workspace_bytes <= staging.free_memory():
            return runner
        wanted.append(runner.workspace_bytes)
    if wanted:
        raise Declined(f"It needs a workspace of {min(wanted):,} bytes, and {staging.free_memory():,} are free.")
    raise Declined("cuDNN has nothing for it at this precision.")


def _finisher(problem: ConvProblem, recipe: Recipe) -> Callable[[Array, Arguments], None] | None:
    if recipe.fusion.bias is not None:
        activation = None if recipe.fusion.relu else problem.epilogue.activation
        problem = dataclasses.replace(problem, epilogue=Epilogue(activation=activation))
    # cuDNN scales even int32 sums by a float, alpha.
    redo = recipe.y_type == INT32 and problem.depth * LARGEST_INT8_PRODUCT > 2**24
    return finisher(problem, recipe.y_type, redo)


class Lowered:
    """A plan that runs a recipe, and then what remains of the epilogue."""

    def __init__(self, name: str, problem: ConvProblem, recipe: Recipe, choose: Choose) -> None:
        self._recipe = recipe
        self._batch, self._step = problem.x.shape[0], images_per_call(problem)
        counts = {self._step, self._batch % self._step} - {0}
        self._runners = {count: first_that_fits(choose(convolution(problem, recipe, count))) for count in counts}
        self._sums_in_out = problem.out.dtype == recipe.y_type
        self._finish = _finisher(problem, recipe)
        self._order = memory_order(problem)
        extra = _split_padding(problem, recipe.symmetric)[1]
        self._extra = extra if any(map(any, extra)) else None
        is_gapless = problem.x.dtype == recipe.operand_type and problem.x.is_dense(self._order)
        self._x_fits = is_gapless and self._extra is None
        self._w = staging.gapless_weights(name, problem.w, recipe.operand_type, self._order)

    def _x(self, x: Array) -> Array:
        if self._x_fits:
            return aligned(x, self._order)
        if self._extra is None:
            return copied(x, self._recipe.operand_type, self._order)
        axes = list(zip(x.shape[2:], self._extra, strict=True))
        shape = (*x.shape[:2], *(before + size + after for size, (before, after) in axes))
        padded = zeros(shape, self._recipe.operand_type, self._order)
        padded[..., *(slice(before, before + size) for size, (before, _) in axes)] = x
        return padded

    def _convolve(self, runner: Runner, x: Array, w: Array, y: Array, bias: Array, residual: Array) -> None:
        target = y if y.data.ptr % ALIGNMENT == 0 else scratch(y.shape, y.dtype, self._order)
        if residual is not None:
            residual = aligned(residual, self._order)
        execute(runner, self._x(x), w, target, bias, residual)
        if target is not y:
            y[...] = target

    def __call__(self, arguments: Arguments) -> None:
        recipe, x, out = self._recipe, arguments.x, arguments.out
        w, bias, residual = self._w(arguments), None, None
        if recipe.fusion.bias is not None:
            bias = zeros(out.shape[1:2], recipe.fusion.bias) if arguments.bias is None else aligned(arguments.bias)
            residual = arguments.residual
        y = out if self._sums_in_out else scratch(out.shape, recipe.y_type, self._order)
        if self._step == self._batch:
            self._convolve(self._runners[self._batch], x, w, y, bias, residual)
        else:
            for start in range(0, self._batch, self._step):
                part = slice(start, start + self._step)
                runner = self._runners[len(x[part])]
                self._convolve(runner, x[part], w, y[part], bias, None if residual is None else residual[part])
        if self._finish is not None:
            self._finish(y, arguments)
