"""Device memory for what a library cannot take as it lies: copies, scratch, and constants shared between streams."""

from collections.abc import Callable, Hashable, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

from dispatch.bindings.cupy import cupy
from dispatch.bindings.nvidia import ALIGNMENT
from dispatch.core.arrays import Array, Shape
from dispatch.core.dtypes import DType
from dispatch.core.errors import Declined
from dispatch.problems import Operand
from dispatch.problems.implementation import Arguments
from dispatch.problems.prepacked import Forms

Memory: TypeAlias = Any  # bare bytes at `.ptr`, which kernels take as a pointer

_MAX_WORKSPACE_BYTES = 2**31 - 2**16  # CuPy's pool keeps what it was once asked for, and kernels index it in 32 bits
_NO_WORKSPACE = SimpleNamespace(ptr=0)


def _no_room(error: MemoryError) -> Declined:
    return Declined(f"There is no room for its workspace. {error}")


def current_stream() -> Any:
    return cupy().cuda.get_current_stream()


def scratch(shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> Array:
    """An array from CuPy's pool, with its axes in memory in `order`. Without room, a thriftier candidate runs.

    It can be dropped as soon as its work is queued, since the pool hands it on only within the same stream.
    """
    empty = cupy().empty
    try:
        if order is None:
            return empty(shape, dtype)
        places = [order.index(axis) for axis in range(len(order))]
        return empty([shape[axis] for axis in order], dtype).transpose(places)
    except MemoryError as error:
        raise _no_room(error) from None


def zeros(shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> Array:
    array = scratch(shape, dtype, order)
    array.data.memset_async(0, array.nbytes)
    return array


def workspace_refusal(size: int) -> str | None:
    if size > _MAX_WORKSPACE_BYTES:
        return f"It would need a workspace of {size:,} bytes, and takes under 2 GiB."
    return None


def workspace(size: int) -> Memory:
    """Like `scratch`, in a third of the host's time."""
    if not size:
        return _NO_WORKSPACE
    try:
        return cupy().cuda.alloc(size)
    except MemoryError as error:
        raise _no_room(error) from None


def address(array: Array) -> int:
    return 0 if array is None else int(array.data.ptr)


def copied(array: Array, dtype: DType, order: Sequence[int] | None = None) -> Array:
    copy = scratch(array.shape, dtype, order)
    copy[...] = array
    return copy


def aligned(array: Array, order: Sequence[int] | None = None) -> Array:
    """For an array that is gapless in `order`."""
    return copied(array, array.dtype, order) if array.data.ptr % ALIGNMENT else array


def free_memory() -> int:
    """The bytes that CuPy could still allocate."""
    xp = cupy()
    pool = xp.get_default_memory_pool()
    free = xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)


class Constant:
    """Arrays filled once, on one stream. Other streams wait for that on the device, so the host never does."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._value = make()
        self._filled = cupy().cuda.Event(disable_timing=True)
        self._filled.record()

    def get(self) -> Any:
        # Asking about an event from outside a capture can end it, and waiting for one always does.
        if (filled := self._filled) is not None and not current_stream().is_capturing():
            if filled.done:
                self._filled = None
            else:
                current_stream().wait_event(filled)
        return self._value


def kept(keep: Callable[[Callable[[], Constant]], Constant], make: Callable[[], Any]) -> Any:
    """The result of `make`, through a cache. Work captured in a CUDA graph has not run, so that is not kept."""

    def make_constant() -> Constant:
        if current_stream().is_capturing():
            raise Declined("It must run once before its stream is captured, to prepare its constants.")
        return Constant(make)

    return keep(make_constant).get()


def packed(forms: Forms | None, name: str, shaped_by: Hashable, make: Callable[[], Array]) -> Array:
    """A rearranged `w`: made anew for a plain array, and once for a prepacked one."""
    return make() if forms is None else kept(lambda constant: forms.get(name, shaped_by, constant), make)


def gapless_weights(name: str, w: Operand, dtype: DType, order: Shape | None) -> Callable[[Arguments], Array]:
    """Gives a call's weights aligned, in this type and memory order."""
    if w.dtype == dtype and w.is_dense(order):
        return lambda arguments: aligned(arguments.w, order)
    return lambda arguments: packed(arguments.forms, name, (w, dtype, order), lambda: copied(arguments.w, dtype, order))
