"""Convolution of finite data through `scipy.fft`, in blocks that fit the cache."""

from __future__ import annotations

import bisect
import contextlib
import functools
import importlib
import itertools
import math
from typing import NamedTuple

import numpy as np

from dispatch.core.arrays import Array, Padding, Shape
from dispatch.core.dtypes import DType

_JOB_BYTES = 1 << 19
_BLOCK_SECONDS = 1.2e-4  # Python's share of one block
_HANDOVER_SECONDS = 8e-5  # what threads lose on each block, as they pass the GIL to and fro
_THREAD_SECONDS = 2e-4
_BLOCK_TO_KERNEL = (48, 16, 8, 5, 3)


@functools.cache
def _fast_lengths() -> list[int]:
    odd = [3**b * 5**c for b in range(4) for c in range(3)]
    return sorted(factor << a for factor in odd for a in range(63))


def _fast_length(least: int) -> int:
    return _fast_lengths()[bisect.bisect_left(_fast_lengths(), least)]


class Shapes(NamedTuple):
    """`x` is N, C, spatial and `w` is O, I, spatial. The padding is zeros, and narrower than the kernel."""

    x: Shape
    w: Shape
    padding: Padding

    @property
    def out(self) -> Shape:
        axes = zip(self.x[2:], self.w[2:], self.padding, strict=True)
        return (self.x[0], self.w[0], *(size + sum(pair) - taps + 1 for size, taps, pair in axes))


class Blocks(NamedTuple):
    """One way to cut a convolution up."""

    seconds: float
    threads: int
    steps: Shape  # outputs per block, along every axis
    lengths: dict[int, int]  # of the transforms, along the axes that have more than one tap

    @property
    def points(self) -> int:
        return math.prod(self.lengths.values())


def _cut(shapes: Shapes, ratio: float, itemsize: int, threads: int) -> Blocks:
    out, lengths = shapes.out, dict[int, int]()
    steps = list(out)
    for axis, (taps, pair) in enumerate(zip(shapes.w[2:], shapes.padding, strict=True), 2):
        if taps > 1 or (axis == len(out) - 1 and not lengths):
            count = math.ceil(out[axis] / max(ratio * taps, 64))
            # In a single block, the zeros at one end wrap around to serve the other end too.
            least = max(shapes.x[axis] + max(pair), taps) if count <= 1 else -(-out[axis] // count) + taps - 1
            lengths[axis] = _fast_length(least)
            steps[axis] = out[axis] if count <= 1 else lengths[axis] - taps + 1
    points, channels = math.prod(lengths.values()), shapes.x[1] + shapes.w[0]
    room, lines = max(2 * _JOB_BYTES // (points * channels * itemsize), 1), 1
    for axis in reversed(range(len(out))):
        if axis != 1 and axis not in lengths:
            steps[axis] = min(out[axis], max(room // lines, 1))
            lines *= steps[axis]
    count = math.prod(-(-size // step) for size, step in zip(out, steps, strict=True))
    if in_windows := len(out) == 3 and steps[2] < out[2]:
        count, lines = -(-count * lines // room), min(room, count * lines)
    # SciPy vectorises across lines, so a lone one is slower, and so is a block that outgrows the cache.
    lone = len(lengths) == 1 and lines * shapes.x[1] < 4
    spill = 1 + 0.05 * math.log2(max(points * itemsize / _JOB_BYTES, 1))
    transform = points * (math.log2(points) + 3) * (5e-10 if lone else 9e-11 + 2.5e-11 * itemsize) * spill
    pairs = shapes.w[0] * shapes.w[1]
    per_block = _BLOCK_SECONDS + lines * (channels * transform + pairs * points * 1e-9)
    work = count * per_block + (_BLOCK_SECONDS if in_windows else 0)
    useful = 1 if lone or work < 4 * _THREAD_SECONDS else threads
    seconds = pairs * transform + work / (1 + 0.7 * (useful - 1))
    if useful > 1:
        seconds += _THREAD_SECONDS + count * _HANDOVER_SECONDS
    return Blocks(seconds, useful, tuple(steps), lengths)


@functools.lru_cache(maxsize=256)
def choose_blocks(shapes: Shapes, dtype: DType, threads: int) -> Blocks:
    longest = max(outputs / taps for outputs, taps in zip(shapes.out[2:], shapes.w[2:], strict=True))
    ratios = [ratio for ratio in _BLOCK_TO_KERNEL if ratio < longest]  # each of the others gives a single block
    cuts = (_cut(shapes, ratio, dtype.itemsize, threads) for ratio in (math.inf, *ratios))
    return min(cuts, key=lambda blocks: blocks.seconds)


class _Transforms:
    """One axis at a time, which skips the lines that are all padding or not wanted, and has less overhead."""

    def __init__(self, lengths: dict[int, int], dtype: DType, workers: int) -> None:
        self.fft, self.dtype, self.workers = importlib.import_module("scipy.fft"), dtype, workers
        *self.outer, self.last = lengths.items()

    def forward(self, values: Array) -> Array:
        first, (axis, length) = self.fft.fft if self.dtype.kind == "c" else self.fft.rfft, self.last
        spectrum = first(values.astype(self.dtype, copy=False), length, axis, workers=self.workers)
        for axis, length in reversed(self.outer):
            spectrum = self.fft.fft(spectrum, length, axis, overwrite_x=True, workers=self.workers)
        return spectrum

    def backward(self, spectrum: Array, kept: list[slice]) -> Array:
        done = 0
        for axis, _ in self.outer:
            spectrum = self.fft.ifft(spectrum, None, axis, overwrite_x=True, workers=self.workers)
            spectrum, done = spectrum[*[slice(None)] * done, *kept[done : axis + 1]], axis + 1
        final, (axis, length) = self.fft.ifft if self.dtype.kind == "c" else self.fft.irfft, self.last
        return final(spectrum, length, axis, overwrite_x=True, workers=self.workers)[
            *[slice(None)] * done, *kept[done:]
        ]


def _convolve_windows(x: Array, w: Array, padding: Padding, blocks: Blocks, out: Array) -> None:
    """One axis: its blocks become the rows of an image, so that one call transforms many of them."""
    step, length, before = blocks.steps[2], blocks.lengths[2], padding[0][0]
    count = -(-out.shape[2] // step)
    padded = np.zeros((*x.shape[:2], (count - 1) * step + length), out.dtype)
    padded[..., before : before + x.shape[2]] = x
    rows = np.lib.stride_tricks.sliding_window_view(padded, length, 2)[:, :, ::step]
    sums = np.empty((*out.shape[:2], count, step), out.dtype)
    per_job = max(2 * _JOB_BYTES // (length * (x.shape[1] + w.shape[0]) * out.itemsize), 4)
    steps = (max(per_job // count, 1), w.shape[0], per_job, step)
    convolve(rows, w[:, :, None], ((0, 0), (0, 0)), blocks._replace(steps=steps, lengths={3: length}), sums)
    out[...] = sums.reshape(*out.shape[:2], -1)[..., : out.shape[2]]


def convolve(x: Array, w: Array, padding: Padding, blocks: Blocks, out: Array) -> None:
    """The true convolution, computed in the type of `out`."""
    if blocks.threads > 1:
        # Neither Python nor SciPy can start a thread once the interpreter is exiting, or under a tight memory cap.
        with contextlib.suppress(RuntimeError):
            return _convolve_blocks(x, w, padding, blocks, out)
    return _convolve_blocks(x, w, padding, blocks._replace(threads=1), out)


def _convolve_blocks(x: Array, w: Array, padding: Padding, blocks: Blocks, out: Array) -> None:
    if out.ndim == 3 and blocks.steps[2] < out.shape[2]:
        _convolve_windows(x, w, padding, blocks, out)
        return
    starts = list(itertools.product(*map(range, [0] * out.ndim, out.shape, blocks.steps)))
    by_block = len(starts) >= 2 * blocks.threads - 2
    transforms = _Transforms(blocks.lengths, out.dtype, 1 if by_block else blocks.threads)
    response, groups = transforms.forward(w), x.shape[1] // w.shape[1]

    def run_block(start: Shape) -> None:
        target = [slice(at, min(at + step, end)) for at, step, end in zip(start, blocks.steps, out.shape, strict=True)]
        source, kept = [target[0], slice(None)], [slice(None), slice(None)]
        for span, taps, (before, _) in zip(target[2:], w.shape[2:], padding, strict=True):
            first = max(span.start - before, 0)
            lead = taps - 1 - before - first
            source.append(slice(first, span.stop + taps - 1 - before))
            kept.append(slice(span.start + lead, span.stop + lead))
        spectrum = transforms.forward(x[*source])
        if groups == x.shape[1] == w.shape[0]:
            spectrum *= response[:, 0]
        else:
            inputs = spectrum.reshape(len(spectrum), groups, -1, *spectrum.shape[2:])
            mixed = np.einsum("ngi...,goi...->ngo...", inputs, response.reshape(groups, -1, *response.shape[1:]))
            spectrum = mixed.reshape(len(spectrum), -1, *spectrum.shape[2:])
        out[*target] = transforms.backward(spectrum, kept)

    if by_block and blocks.threads > 1:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(blocks.threads) as pool:
            list(pool.map(run_block, starts))
    else:
        for start in starts:
            run_block(start)
