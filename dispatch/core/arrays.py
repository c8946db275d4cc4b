"""Kinds of arrays, and their shapes and strides."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

Array: TypeAlias = Any  # of any device
Shape: TypeAlias = tuple[int, ...]
Padding: TypeAlias = tuple[tuple[int, int], ...]


def is_cupy(value: object) -> bool:
    # Whoever holds a CuPy array has imported CuPy; nobody else should pay for that import.
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.ndarray)


def is_dask(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__")


def true_strides(shape: Shape, order: Sequence[int] | None = None, itemsize: int = 1) -> Shape:
    """The strides of a gapless array whose axes lie in memory in `order`, slowest first."""
    strides, step = [0] * len(shape), itemsize
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)


def used_strides(shape: Shape, strides: Sequence[int], itemsize: int = 1) -> Shape:
    """In elements, and 0 where they are never used."""
    if 0 in shape:
        return (0,) * len(shape)
    return tuple([stride // itemsize if size > 1 else 0 for size, stride in zip(shape, strides, strict=True)])


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    return used_strides(shape, true_strides(shape, order))


def channels_last_order(ndim: int) -> Shape:
    return (0, *range(2, ndim), 1)
