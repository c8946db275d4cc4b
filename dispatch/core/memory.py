"""Memory for results on the host: aligned to cache lines, and recycled.

malloc aligns large blocks so that every other vector straddles two lines, and hands freed ones back to the system,
so that a network would fault in each layer's output again on every pass.
"""

import functools
import itertools
import math
from collections.abc import Callable
from sys import getrefcount
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from dispatch.bindings.native import address, ffi
from dispatch.core.dtypes import DType

_LINE = 64
_SMALLEST = 128 << 10  # malloc keeps this much, and below it a microsecond matters more
MAX_KEPT_BYTES = 128 << 20
_MAX_KEPT_BLOCKS = 32

# The newest blocks first: each one's size, and the buffer that its arrays keep alive. No finalizer takes a block back,
# since Python discards a Ctrl-C that lands in one, and no lock guards the list, since a fork could leave it held.
_kept: list[tuple[int, Any]] = []
_PROBE = (bytearray(),)
# A block's own, the call's, and a variable. A debugger may hold one more just now, which must not count.
_IDLE_REFERENCES = min(getrefcount(_PROBE[0]) + 1, 3)


def empty(shape: int | tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """`numpy.empty`, for which the kept blocks make room if memory is short."""
    try:
        return np.empty(shape, dtype)
    except MemoryError:
        _kept.clear()
    return np.empty(shape, dtype)


def _new_block(size: int) -> Any:
    """Older blocks are forgotten to make room. One that is still in use is freed with its last array."""
    raw = empty(size + _LINE, np.uint8)
    start = -int(ffi.cast("uintptr_t", address(raw))) % _LINE
    buffer = ffi.buffer(ffi.from_buffer(raw[start : start + size]))
    # It also replaces those a little smaller, which a series of growing results would otherwise leave behind.
    _kept[:] = [(size, buffer), *(block for block in _kept if not size // 2 <= block[0] < size)]
    totals = itertools.accumulate(room for room, _ in _kept[:_MAX_KEPT_BLOCKS])
    del _kept[sum(total <= MAX_KEPT_BYTES for total in totals) :]
    return buffer


def _recycled_array(shape: tuple[int, ...], dtype: DType, size: int) -> NDArray[Any]:
    for block in _kept:
        if size <= block[0] <= 2 * size:
            buffer = block[1]  # this reference claims it: any other thread now counts one too many
            if getrefcount(block[1]) == _IDLE_REFERENCES:
                return ndarray(shape, dtype, buffer)
    return ndarray(shape, dtype, _new_block(size))


def allocator(shape: tuple[int, ...], dtype: DType) -> Callable[[], NDArray[Any]]:
    """A function that returns a new C-contiguous array, uninitialised."""
    size = math.prod(shape) * dtype.itemsize
    if _SMALLEST <= size <= MAX_KEPT_BYTES // 2:
        return functools.partial(_recycled_array, shape, dtype, size)
    return functools.partial(np.empty if size < _SMALLEST else empty, shape, dtype)
