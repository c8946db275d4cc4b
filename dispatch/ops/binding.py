"""How a call's arrays and its result relate to its problem's operands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dispatch.core import memory
from dispatch.core.devices import Array, array_module
from dispatch.core.dtypes import DType
from dispatch.core.implementation import Clamp
from dispatch.core.problems import Operand, Problem, Shape, dense_strides
from dispatch.core.quant import Quant
from dispatch.ops.arrays import Adapter, viewed


class Given(NamedTuple):
    """A call's arrays and settings. Describing the call reads their shapes, strides and types, never their data."""

    x: Array
    w: Array
    bias: Array
    residual: Array
    quant: Quant | None
    prepacked: bool
    device: str
    threads: int
    precision: str

    def context(self) -> dict[str, Any]:
        """The fields that every problem copies."""
        return {"device": self.device, "threads": self.threads, "precision": self.precision}


class Result(NamedTuple):
    """The result as the caller sees it."""

    shape: Shape
    dtype: DType
    order: Shape | None = None  # its axes in memory, slowest first; None is C order
    view: Adapter = None  # from the result to the problem's `out`

    @property
    def strides(self) -> Shape:
        return dense_strides(self.shape, self.order)

    def operand(self) -> Operand:
        return viewed(self.shape, self.strides, self.dtype, self.view)

    def allocator(self, device: str) -> Callable[[], Array]:
        if device != "cpu":
            return self._gpu_allocator(array_module(device))
        if self.order is None:
            return memory.allocator(self.shape, self.dtype)
        empty = memory.allocator(tuple(self.shape[axis] for axis in self.order), self.dtype)
        axes = np.argsort(self.order).tolist()
        return lambda: empty().transpose(axes)

    def _gpu_allocator(self, cupy: Any) -> Callable[[], Array]:
        """One constructor, since a transposed view would cost half as much again."""
        strides, size = [0] * len(self.shape), self.dtype.itemsize
        for axis in reversed(range(len(strides)) if self.order is None else self.order):
            strides[axis] = size
            size *= self.shape[axis]
        shape, dtype, array, allocate = self.shape, self.dtype, cupy.ndarray, cupy.cuda.alloc
        return lambda: array(shape, dtype, allocate(size), strides)


@dataclass(frozen=True)
class Binding:
    problem: Problem
    result: Result
    x: Adapter = None
    w: Adapter = None
    bias: Adapter = None
    residual: Adapter = None
    clamp: Clamp = None
