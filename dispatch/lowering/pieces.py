"""Cuts a long matrix product into several, since Python handles Ctrl-C only between two calls into a library."""

import itertools
import math
from collections.abc import Iterator

from dispatch.core.arrays import Array, Shape


def piece_shape(result: Shape, depth: int, most_macs: float, shortest: int) -> Shape:
    """The batch is cut first, then the matrices, but to no fewer than `shortest` rows and columns."""
    piece = list(result)
    while math.prod(piece) * depth > most_macs:
        axis = next((axis for axis, size in enumerate(piece[:-2]) if size > 1), -1 if piece[-1] > piece[-2] else -2)
        if axis < 0 and piece[axis] < 2 * shortest:
            break
        piece[axis] = (piece[axis] + 1) // 2
    return tuple(piece)


def pieces(a: Array, b: Array, c: Array, shape: Shape) -> Iterator[tuple[Array, Array, Array]]:
    """The operands of each piece of `c = a @ b`."""
    cuts = ([slice(at, at + step) for at in range(0, size, step)] for size, step in zip(c.shape, shape, strict=True))

    def part(matrices: Array, batch: list[slice], *last: slice) -> Array:
        axes = zip(matrices.shape[:-2], batch[c.ndim - matrices.ndim :], strict=True)
        return matrices[*(cut if size > 1 else slice(None) for size, cut in axes), *last]

    for *batch, rows, columns in itertools.product(*cuts):
        yield part(a, batch, rows, slice(None)), part(b, batch, slice(None), columns), c[*batch, rows, columns]
