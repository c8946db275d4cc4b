"""Convolution as GEMM over blocks of outputs, whose patches are copied into a matrix that fits the cache."""

import itertools
import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dispatch.bindings.blas import Library
from dispatch.blas.batches import Multiply, prepare
from dispatch.core.arrays import Array, Shape, dense_strides
from dispatch.problems import ConvProblem, Operand
from dispatch.problems.implementation import Arguments

BLOCK_BYTES = 4 << 20


def _window(problem: ConvProblem, extent: Shape) -> Shape:
    """The padded input that outputs of this spatial extent read."""
    axes = zip(extent, problem.stride, problem.kernel, problem.dilation, strict=True)
    return tuple((size - 1) * step + (taps - 1) * gap + 1 for size, step, taps, gap in axes)


def block_bytes(problem: ConvProblem, block: Shape) -> int:
    """Of the patches or of the padded input, for a block of images and outputs per axis."""
    positions = max(math.prod(block[1:]) * math.prod(problem.kernel), math.prod(_window(problem, block[1:])))
    return block[0] * problem.x.shape[1] * positions * problem.x.dtype.itemsize


def block_shape(problem: ConvProblem) -> Shape:
    """An axis is cut only once those before it are down to 1, so a block's outputs are consecutive pixels."""
    block = [problem.out.shape[0], *problem.out.shape[2:]]
    for axis in range(len(block)):
        while block[axis] > 1 and block_bytes(problem, tuple(block)) > BLOCK_BYTES:
            block[axis] = (block[axis] + 1) // 2
    return tuple(block)


def has_channels_last(problem: ConvProblem) -> bool:
    return not problem.out.is_dense()


class Convolution:
    """Writes the sums into `out`, as [image, group]: patches (pixels x depth) times weights (depth x outputs)."""

    def __init__(self, name: str, library: Library, problem: ConvProblem) -> None:
        self.name, self.problem, self.channels_last = name, problem, has_channels_last(problem)
        self.block, self.extent = block_shape(problem), (problem.out.shape[0], *problem.out.shape[2:])
        sizes = ({step, size % step or step} for size, step in zip(self.extent, self.block, strict=True))
        self.products = {block: self._prepare(library, block) for block in itertools.product(*sizes)}

    def _prepare(self, library: Library, block: Shape) -> Multiply:
        problem, dtype = self.problem, self.problem.out.dtype
        groups, outputs, pixels = problem.groups, problem.w.shape[0] // problem.groups, math.prod(block[1:])
        order = (0, 2, 1, 3) if self.channels_last else (0, 1, 3, 2)
        patches, weights = (block[0], groups, pixels, problem.depth), (groups, problem.depth, outputs)
        all_sums = dense_strides((self.extent[0], groups, math.prod(self.extent[1:]), outputs), order)
        sums = (*patches[:3], outputs)
        return prepare(
            library,
            Operand(patches, dense_strides(patches, order), dtype),
            Operand(weights, dense_strides(weights, (0, 2, 1)), dtype),
            Operand(sums, tuple(step * (size > 1) for size, step in zip(sums, all_sums, strict=True)), dtype),
        )

    def _weights(self, w: Array) -> Array:
        return np.ascontiguousarray(np.moveaxis(w, 1, -1) if self.channels_last else w)

    def _padded(self, x: Array, start: Shape, extent: Shape) -> Array:
        window = _window(self.problem, extent)
        source, target = [], []
        for first, step, (before, _), span, size in zip(
            start, self.problem.stride, self.problem.padding, window, x.shape[2:], strict=True
        ):
            origin = first * step - before
            low, high = (min(max(edge, 0), size) for edge in (origin, origin + span))
            source.append(slice(low, high))
            target.append(slice(low - origin, high - origin))
        inside = x[..., *source]
        if inside.shape[2:] == window:
            return inside
        padded = np.zeros_like(x, shape=x.shape[:2] + window)
        padded[..., *target] = inside
        return padded

    def _patches(self, x: Array, start: Shape, extent: Shape) -> Array:
        problem, padded = self.problem, self._padded(x, start, extent)
        (image_step, channel_step, *steps), inputs = padded.strides, problem.w.shape[1]
        pixels, taps = (
            [(size, step * gap * (size > 1)) for size, step, gap in zip(sizes, steps, gaps, strict=True)]
            for sizes, gaps in ((extent, problem.stride), (problem.kernel, problem.dilation))
        )
        group, channel = (problem.groups, inputs * channel_step), (inputs, channel_step)
        axes = [*pixels, group, *taps, channel] if self.channels_last else [group, channel, *taps, *pixels]
        shape, strides = zip((len(x), image_step), *axes, strict=True)
        return np.ascontiguousarray(as_strided(padded, shape, strides))  # no copy for a 1x1 kernel

    def __call__(self, arguments: Arguments) -> None:
        x, w, out, forms = arguments.x, arguments.w, arguments.out, arguments.forms
        shaped_by = (self.channels_last, self.problem.w)
        weights = self._weights(w) if forms is None else forms.get(self.name, shaped_by, lambda: self._weights(w))
        for start in itertools.product(*map(range, itertools.repeat(0), self.extent, self.block)):
            block = tuple(map(min, self.block, np.subtract(self.extent, start).tolist()))
            patches = self._patches(x[start[0] : start[0] + block[0]], start[1:], block[1:])
            self.products[block](patches, weights, out[start[0] :, :, *(slice(first, None) for first in start[1:])])
