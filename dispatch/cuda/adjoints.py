"""Transposed convolutions and weight gradients, as cuDNN's backward passes of a forward convolution."""

import math
from typing import NamedTuple, TypeAlias

from dispatch.bindings.cudnn import BACKWARD_DATA, BACKWARD_FILTER, Convolution
from dispatch.bindings.nvidia import ALIGNMENT
from dispatch.core.arrays import Array
from dispatch.cuda import staging
from dispatch.cuda.finish import finisher
from dispatch.cuda.lowering import Choose, Recipe, execute, first_that_fits, for_cudnn
from dispatch.cuda.staging import aligned, copied, scratch, zeros
from dispatch.gpu.geometry import memory_order
from dispatch.problems import Operand, TransposedProblem, WeightGradientProblem
from dispatch.problems.implementation import Arguments

Adjoint: TypeAlias = TransposedProblem | WeightGradientProblem


class _Axis(NamedTuple):
    """cuDNN pads both sides alike, and insists on the number of outputs. So its image may differ from ours."""

    padding: int
    size: int
    shift: int  # where ours begins in it


def _axis(size: int, outputs: int, span: int, stride: int, before: int) -> _Axis:
    reach = (outputs - 1) * stride + span
    if reach <= size + 2 * before < reach + stride:
        return _Axis(before, size, 0)
    padding = min(before, max(reach - before - size, 0))
    return _Axis(padding, reach - 2 * padding, before - padding)


class _Forward:
    """The convolution whose adjoint the problem is."""

    def __init__(self, problem: Adjoint) -> None:
        is_transposed = isinstance(problem, TransposedProblem)
        self.x, self.w, self.y = (
            (problem.out, problem.w, problem.x) if is_transposed else (problem.x, problem.out, problem.w)
        )
        spans = ((taps - 1) * gap + 1 for taps, gap in zip(problem.kernel, problem.dilation, strict=True))
        befores = (before for before, _ in problem.padding)
        self.axes = list(map(_axis, self.x.shape[2:], self.y.shape[2:], spans, problem.stride, befores))
        self.image_shape = (*self.x.shape[:2], *(axis.size for axis in self.axes))
        self.has_our_image = self.image_shape == self.x.shape and not any(axis.shift for axis in self.axes)
        sizes = zip(self.axes, self.x.shape[2:], strict=True)
        shared = [(axis.shift, max(min(size, axis.size - axis.shift), 0)) for axis, size in sizes]
        self.in_ours = (..., *(slice(count) for _, count in shared))
        self.in_cudnns = (..., *(slice(shift, shift + count) for shift, count in shared))


def most_elements(problem: Adjoint) -> int:
    forward = _Forward(problem)
    padded = math.prod(axis.size + 2 * axis.padding for axis in forward.axes)
    return max(math.prod(forward.x.shape[:2]) * padded, forward.w.size, forward.y.size)


def backward(problem: Adjoint, recipe: Recipe) -> Convolution:
    forward = _Forward(problem)
    padding = tuple((axis.padding, axis.padding) for axis in forward.axes)
    described = for_cudnn(problem, recipe, forward.image_shape, forward.w.shape, forward.y.shape, padding)
    return described._replace(direction=BACKWARD_DATA if isinstance(problem, TransposedProblem) else BACKWARD_FILTER)


class _Backward:
    def __init__(self, problem: Adjoint, recipe: Recipe, choose: Choose) -> None:
        self._runner = first_that_fits(choose(backward(problem, recipe)))
        self._forward, self._type = _Forward(problem), recipe.operand_type
        self._order = memory_order(problem)

    def _fits(self, operand: Operand) -> bool:
        return operand.dtype == self._type and operand.is_dense(self._order)

    def _gapless(self, operand: Operand, array: Array) -> Array:
        return aligned(array, self._order) if self._fits(operand) else copied(array, self._type, self._order)

    def _room_for(self, operand: Operand, out: Array) -> Array:
        is_usable = self._fits(operand) and out.data.ptr % ALIGNMENT == 0
        return out if is_usable else scratch(out.shape, self._type, self._order)


class BackwardData(_Backward):
    def __init__(self, name: str, problem: TransposedProblem, recipe: Recipe, choose: Choose) -> None:
        super().__init__(problem, recipe, choose)
        self._w = staging.gapless_weights(name, problem.w, self._type, self._order)
        # cuDNN is free to multiply an Inf by zeros that stand for the gaps between inputs.
        self._finish = finisher(problem, self._type, redo=problem.precision != "fast")

    def __call__(self, arguments: Arguments) -> None:
        forward, out = self._forward, arguments.out
        operands = self._w(arguments), self._gapless(forward.y, arguments.x)
        sums = self._room_for(forward.x, out)
        image = sums if forward.has_our_image else scratch(forward.image_shape, self._type, self._order)
        execute(self._runner, *operands, image, None, None)
        if image is not sums:
            sums.data.memset_async(0, sums.nbytes)
            sums[forward.in_ours] = image[forward.in_cudnns]
        if self._finish is not None:
            self._finish(sums, arguments)
        elif sums is not out:
            out[...] = sums


class BackwardFilter(_Backward):
    def __call__(self, arguments: Arguments) -> None:
        forward, out = self._forward, arguments.out
        if forward.has_our_image:
            image = self._gapless(forward.x, arguments.x)
        else:
            image = zeros(forward.image_shape, self._type, self._order)
            image[forward.in_cudnns] = arguments.x[forward.in_ours]
        sums = self._room_for(forward.w, out)
        execute(self._runner, image, self._gapless(forward.y, arguments.w), sums, None, None)
        if sums is not out:
            out[...] = sums
