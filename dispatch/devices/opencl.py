"""OpenCL's devices, with PyOpenCL's arrays. Those have few operations, so copies are a kernel of ours."""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dispatch.bindings import opencl
from dispatch.bindings.opencl import pyopencl
from dispatch.core.arrays import Array, Shape
from dispatch.core.dtypes import FLOAT64, DType
from dispatch.core.errors import Declined, UnsupportedError
from dispatch.devices.base import Device, byte_bounds, intersect
from dispatch.kernels import NO_SCALARS, reading, source, unknown_type_refusal, writing

_COPY_THREADS = 64


class _Here(threading.local):
    """Where this thread's work on one device goes."""

    queue: Any = None
    allocator: Any = None


def _memory(array: Array) -> tuple[int, int]:
    """Which allocation an array lies in, and where in it."""
    data = array.base_data
    if isinstance(data, pyopencl().SVMPointer):
        return 0, data.svm_ptr + array.offset
    whole = data.associated_memobject
    return (data.int_ptr, array.offset) if whole is None else (whole.int_ptr, data.offset + array.offset)


@functools.lru_cache(maxsize=256)
def _copy_source(axes: int, given: DType, wanted: DType) -> str:
    macros = {**reading("X", given), **writing(wanted, given), "AXES": axes, "THREADS": _COPY_THREADS}
    return source("opencl.h", "copy.c", macros)


class OpenCl(Device):
    kind, movers = "opencl", "pyopencl.array.to_device or the array's get method"
    has_numpy_operations = False

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self._here = _Here()

    @property
    def xp(self) -> Any:
        raise UnsupportedError(f"{self} has only convolutions, products, pools and softmax, and their gradients")

    @property
    def hardware(self) -> Any:
        return opencl.devices()[self.number]

    @functools.cached_property
    def extensions(self) -> list[str]:
        return str(self.hardware.extensions).split()

    @functools.cached_property
    def _own_context(self) -> Any:
        """On Intel's runtime a queue does not keep it alive."""
        return pyopencl().Context([self.hardware])

    @functools.cached_property
    def _own_queue(self) -> Any:
        """For work with no caller's array behind it, such as tuning."""
        return pyopencl().CommandQueue(self._own_context)

    @property
    def queue(self) -> Any:
        return self._here.queue or self._own_queue

    def absence(self) -> str | None:
        if reason := opencl.opencl_absence():
            return reason
        last = len(opencl.devices()) - 1
        return f"The last OpenCL device is opencl:{last}." if self.number > last else None

    def model(self) -> str:
        return f"{self.hardware.name.strip()}, {self.hardware.platform.name}"

    def type_refusal(self, *dtypes: DType) -> str | None:
        if reason := unknown_type_refusal(*dtypes):
            return reason
        return "This device has no float64." if FLOAT64 in dtypes and "cl_khr_fp64" not in self.extensions else None

    def current(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def _like(self, array: Array) -> Iterator[None]:
        if (queue := array.queue) is None:
            raise ValueError("the first pyopencl array has no queue to run on: give it one with its with_queue method")
        here, outer = self._here, (self._here.queue, self._here.allocator)
        here.queue, here.allocator = queue, array.allocator
        try:
            yield
        finally:
            here.queue, here.allocator = outer

    def running_here(self, run: Callable[..., Array]) -> Callable[..., Array]:
        def run_here(x: Array, *others: Any) -> Array:
            with self._like(x):
                return run(x, *others)

        return run_here

    def empty(self, shape: Shape, dtype: DType, strides: Shape | None = None) -> Array:
        cl, size = pyopencl(), math.prod(shape) * dtype.itemsize
        if size > (most := self.hardware.max_mem_alloc_size):
            raise MemoryError(f"{self} holds at most {most:,} bytes in one array, and this needs {size:,}")
        # OpenCL keeps a dropped buffer until its work ends. The caller's allocator might hand it on at once.
        array = cl.array.Array(self.queue, shape, dtype, strides=strides)
        array.allocator = self._here.allocator
        return array

    def allocator(self, shape: Shape, strides: Shape, dtype: DType) -> Callable[[], Array]:
        return functools.partial(self.empty, shape, dtype, strides)

    def upload(self, values: Array) -> Array:
        """As the buffer is made, so it waits for nothing in the queue."""
        cl, queue = pyopencl(), self.queue
        buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values.view(np.uint8))
        return cl.array.Array(queue, values.shape, values.dtype, data=buffer)

    def download(self, array: Array) -> Array:
        return self.converted(array, array.dtype).get()

    def converted(self, array: Array, dtype: DType) -> Array:
        with contextlib.nullcontext() if self._here.queue else self._like(array):
            copy = self.empty(array.shape, dtype)
            self.assign(copy, array)
        return copy

    def assign(self, target: Array, values: Array) -> None:
        if reason := self.type_refusal(values.dtype, target.dtype):
            raise UnsupportedError(f"{self} cannot copy {values.dtype} to {target.dtype}. {reason}")
        if not (self.is_aligned(target) and self.is_aligned(values)):
            raise ValueError("the elements of a pyopencl array must lie on multiples of their size")
        if not target.size:
            return
        steps = ([stride // each.dtype.itemsize for stride in each.strides] for each in (values, target))
        axes = [axis for axis in zip(target.shape, *steps, strict=True) if axis[0] > 1] or [(1, 0, 0)]
        axes.sort(key=lambda axis: -abs(axis[2]))
        geometry = np.append(target.size, np.transpose(axes)).astype(np.int64)
        queue, text = self.queue, _copy_source(len(axes), values.dtype, target.dtype)
        try:
            kernel = opencl.built(queue.context, queue.device, text, "copy")
        except Declined as declined:
            raise UnsupportedError(f"{self} cannot copy {values.dtype} to {target.dtype}. {declined}") from None
        blocks, arrays = -(-target.size // _COPY_THREADS), (values, None, target, None, None, None)
        opencl.launch(queue, kernel, blocks, _COPY_THREADS, geometry, arrays, NO_SCALARS)

    def strided(self, memory: Array, start: int, shape: Shape, strides: Shape) -> Array:
        place = {"data": memory.base_data, "offset": memory.offset + start * memory.dtype.itemsize, "strides": strides}
        return pyopencl().array.Array(memory.queue, shape, memory.dtype, events=memory.events, **place)

    def is_aligned(self, array: Array) -> bool:
        return not math.gcd(array.offset, *array.strides) % array.dtype.itemsize

    def may_overlap(self, first: Array, second: Array) -> bool:
        if not (first.size and second.size):
            return False
        (allocation, start), (other_allocation, other_start) = _memory(first), _memory(second)
        return allocation == other_allocation and intersect(byte_bounds(first, start), byte_bounds(second, other_start))

    def mark(self) -> float:
        """This waits, since a queue has a clock only if it was made with one."""
        self.queue.finish()
        return time.perf_counter()

    def seconds_between(self, start: float, end: float) -> float:
        return end - start
