"""Memory for results on the host: aligned to cache lines, and recycled.

malloc aligns large blocks so that every other vector straddles two lines, and hands freed ones back to the system,
so that a network would fault in each layer's output again on every pass.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dispatch.bindings.native import address, ffi
from dispatch.core.dtypes import DType

_LINE = 64
_SMALLEST = 128 << 10  # below this, malloc recycles well and a microsecond matters more
MAX_IDLE_BYTES = 128 << 20
_MAX_IDLE_BLOCKS = 24

# Blocks that no array uses, oldest first. Each step is one atomic operation: a finalizer may run inside any other,
# on any thread, so a lock could deadlock.
_idle: dict[int, NDArray[np.uint8]] = {}


def _recycle(block: NDArray[np.uint8], _pointer: Any) -> None:
    _idle[id(block)] = block
    blocks = _idle.copy()
    excess = sum(map(len, blocks.values())) - MAX_IDLE_BYTES
    for key, oldest in blocks.items():
        if excess <= 0 and len(_idle) <= _MAX_IDLE_BLOCKS:
            break
        _idle.pop(key, None)
        excess -= len(oldest)


def _block(size: int) -> NDArray[np.uint8]:
    """The idle block that was used last, since it is the likeliest to be in cache, of those that nearly fit."""
    for key, block in reversed(_idle.copy().items()):
        if size <= len(block) <= 2 * size and _idle.pop(key, None) is block:
            return block
    try:
        raw = np.empty(size + _LINE, np.uint8)
    except MemoryError:
        _idle.clear()
        raw = np.empty(size + _LINE, np.uint8)
    start = -int(ffi.cast("uintptr_t", address(raw))) % _LINE
    return raw[start : start + size]


def _recycled_array(shape: tuple[int, ...], dtype: DType, size: int) -> NDArray[Any]:
    block = _block(size)
    pointer = ffi.gc(address(block), functools.partial(_recycle, block))
    return np.ndarray(shape, dtype, ffi.buffer(pointer, size))


def allocator(shape: tuple[int, ...], dtype: DType) -> Callable[[], NDArray[Any]]:
    """A function that returns a new C-contiguous array, uninitialised."""
    size = math.prod(shape) * dtype.itemsize
    if _SMALLEST <= size <= MAX_IDLE_BYTES // 2:
        return functools.partial(_recycled_array, shape, dtype, size)
    return functools.partial(np.empty, shape, dtype)
