"""Values that would spoil a whole transform: NaN, Inf, and no-data marks such as -3.4e38.

They are left out of it. What they contribute is then added to the outputs that they reach, and to no other.
"""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from dispatch.core.arrays import Array
from dispatch.core.dtypes import FLOAT64
from dispatch.lowering.overlap_save import Shapes, choose_blocks, convolve

Convolve: TypeAlias = Callable[[Array, Array], Array]

_BOX_SECONDS = 6e-4  # Python's share of one box
_SHORTEST_BOX = 32


def mark_non_finite(sums: Array, x: Array, w: Array, multiplied: Array, pads: bool, in_double: Convolve) -> None:
    """Count the non-finite products of each kind that reach each output. `pads` says that padding is multiplied."""

    def reached(*pairs: tuple[Array, Array]) -> Array:
        counts = [in_double(data, taps) for data, taps in pairs if taps.any() and data.any()]
        return sum(counts) > 0.5 if counts else np.False_

    above, below = x == np.inf, x == -np.inf
    rising, falling = reached((above, w > 0), (below, w < 0)), reached((above, w < 0), (below, w > 0))
    undefined = reached((np.isnan(x), multiplied), (above | below, multiplied & (w == 0)))
    if (wild := ~np.isfinite(w)).any():
        everywhere = np.ones(x.shape, bool)
        rising = rising | reached((x > 0, w == np.inf), (x < 0, w == -np.inf))
        falling = falling | reached((x < 0, w == np.inf), (x > 0, w == -np.inf))
        undefined = undefined | reached((everywhere, np.isnan(w)), (x == 0, wild))
        if pads:
            each = wild.sum(tuple(range(1, w.ndim)), keepdims=True)[:, 0]
            undefined = undefined | (in_double(everywhere, wild) < each - 0.5)
    for value, where in ((np.inf, rising), (-np.inf, falling), (np.nan, undefined | (rising & falling))):
        np.copyto(sums, value, where=where)


def _boxes(outliers: Array, shapes: Shapes, seconds: float) -> Iterator[tuple[slice, ...]]:
    """Parts of x that hold them all. If that many boxes would take over `seconds`, there is only one."""
    sides = (1, shapes.x[1], *(max(taps, _SHORTEST_BOX) for taps in shapes.w[2:]))
    if np.count_nonzero(outliers) < outliers.size // 16:
        grid = [-(-size // side) for size, side in zip(shapes.x, sides, strict=True)]
        places = np.unravel_index(np.flatnonzero(outliers), shapes.x)
        cells = np.unique(np.ravel_multi_index([at // side for at, side in zip(places, sides, strict=True)], grid))
        if len(cells) * (_BOX_SECONDS + seconds * 2 ** (len(sides) - 2) / math.prod(grid)) < seconds:
            for cell in np.transpose(np.unravel_index(cells, grid)).tolist():
                yield tuple(slice(at * side, (at + 1) * side) for at, side in zip(cell, sides, strict=True))
            return
    yield tuple(slice(0, size) for size in shapes.x)


def _full_contribution(outliers: Array, w: Array, multiplied: Array, threads: int) -> Array:
    """The full convolution of outliers among zeros, which is exactly 0 wherever none of them reaches."""
    shapes = Shapes(outliers.shape, w.shape, tuple((taps - 1, taps - 1) for taps in w.shape[2:]))
    blocks = choose_blocks(shapes, FLOAT64, threads)

    def in_double(data: Array, taps: Array) -> Array:
        convolve(data, taps, shapes.padding, blocks, out := np.empty(shapes.out))
        return out

    sums, huge = np.zeros(shapes.out), np.where(np.isfinite(outliers), outliers, 0)
    if huge.any():
        exponent = math.frexp(abs(huge).max())[1]
        scaled = in_double(np.ldexp(huge, -exponent, dtype=FLOAT64), w)
        np.ldexp(scaled, exponent, out=sums, where=in_double(huge != 0, w != 0) > 0.5)
    mark_non_finite(sums, outliers, w, multiplied, False, in_double)
    return sums


def add_outliers(
    sums: Array, x: Array, outliers: Array, w: Array, multiplied: Array, shapes: Shapes, threads: int
) -> None:
    """Add to `sums` the convolution of x where `outliers` marks it, for a finite w."""
    for box in _boxes(outliers, shapes, 3 * choose_blocks(shapes, FLOAT64, threads).seconds):
        full = _full_contribution(np.where(outliers[box], x[box], 0), w, multiplied, threads)
        source, target = [slice(None), slice(None)], [box[0], slice(None)]
        for axis, (before, _) in enumerate(shapes.padding, 2):
            origin = box[axis].start + before - (shapes.w[axis] - 1)
            first, end = max(origin, 0), min(origin + full.shape[axis], shapes.out[axis])
            source.append(slice(first - origin, end - origin))
            target.append(slice(first, end))
        sums[*target] += full[*source]
