"""Memory for results on the host: aligned to cache lines, and recycled.

malloc aligns large blocks so that every other vector straddles two lines, and hands freed ones back to the system,
so that a network would fault in each layer's output again on every pass.
"""

import functools
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dispatch.bindings.native import address, ffi
from dispatch.core.dtypes import DType

_LINE = 64
_SMALLEST = 512 << 10  # below this, malloc recycles well and a microsecond matters more
MAX_KEPT_BYTES = 128 << 20
_MAX_KEPT_BLOCKS = 32

# The blocks lent last, oldest first: each one's size, its memory, and the buffer that its arrays keep alive.
# No finalizer takes a block back, since Python discards a Ctrl-C that lands in one. Each step is one atomic
# operation, since a fork could leave a lock held.
_kept: dict[int, tuple[int, Any, Callable[[], object]]] = {}


def empty(shape: int | tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """`numpy.empty`, for which the kept blocks make room if memory is short."""
    try:
        return np.empty(shape, dtype)
    except MemoryError:
        _kept.clear()
    return np.empty(shape, dtype)


def _new_block(size: int) -> Any:
    raw = empty(size + _LINE, np.uint8)
    start = -int(ffi.cast("uintptr_t", address(raw))) % _LINE
    return ffi.from_buffer(raw[start : start + size])


def _forget_oldest() -> None:
    """A forgotten block that is still in use is freed with its last array."""
    blocks = _kept.copy()
    excess = sum(size for size, _, _ in blocks.values()) - MAX_KEPT_BYTES
    for key, (size, _, _) in blocks.items():
        if excess <= 0 and len(_kept) <= _MAX_KEPT_BLOCKS:
            break
        _kept.pop(key, None)
        excess -= size


def _lend(block: Any, size: int) -> Any:
    buffer = ffi.buffer(block)
    loan = (size, block, weakref.ref(buffer))
    _kept[id(loan)] = loan
    return buffer


def _recycled_array(shape: tuple[int, ...], dtype: DType, size: int) -> NDArray[Any]:
    """In the idle block that was lent last, since it is the likeliest to be in cache, of those that nearly fit."""
    # The copy keeps its loans alive, so none of their ids can come to mean a newer one.
    for key, (room, block, borrower) in reversed(_kept.copy().items()):
        if size <= room <= 2 * size and borrower() is None and _kept.pop(key, None) is not None:
            return np.ndarray(shape, dtype, _lend(block, room))
    buffer = _lend(_new_block(size), size)
    _forget_oldest()
    return np.ndarray(shape, dtype, buffer)


def allocator(shape: tuple[int, ...], dtype: DType) -> Callable[[], NDArray[Any]]:
    """A function that returns a new C-contiguous array, uninitialised."""
    size = math.prod(shape) * dtype.itemsize
    if _SMALLEST <= size <= MAX_KEPT_BYTES // 2:
        return functools.partial(_recycled_array, shape, dtype, size)
    return functools.partial(np.empty if size < _SMALLEST else empty, shape, dtype)
