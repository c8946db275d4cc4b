"""The host, with NumPy's arrays."""

import contextlib
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from dispatch.bindings.entry import entry
from dispatch.bindings.native import machine
from dispatch.core.arrays import Array, Shape
from dispatch.core.dtypes import DType
from dispatch.devices.base import Device


class Cpu(Device):
    kind, is_host, xp = "cpu", True, np

    def absence(self) -> None:
        return None

    def model(self) -> str:
        cpu = machine()
        return f"{cpu.name} ({cpu.isa}, {cpu.l2_bytes >> 10} KiB L2)"

    def current(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def allocator(self, shape: Shape, strides: Shape, dtype: DType) -> Callable[[], Array]:
        return functools.partial(entry.empty, dtype, shape, strides)

    def strided(self, memory: Array, start: int, shape: Shape, strides: Shape) -> Array:
        return np.ndarray(shape, memory.dtype, memory, start * memory.itemsize, strides)

    def is_aligned(self, array: Array) -> bool:
        return bool(array.flags.aligned)

    def may_overlap(self, first: Array, second: Array) -> bool:
        return np.may_share_memory(first, second)

    def mark(self) -> float:
        return time.perf_counter()

    def seconds_between(self, start: float, end: float) -> float:
        return end - start
