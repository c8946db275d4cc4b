"""What our kernels' plans need of CUDA or OpenCL."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from dispatch.bindings.native import lib
from dispatch.core.arrays import Array, Shape
from dispatch.core.dtypes import DType
from dispatch.core.quant import Quant
from dispatch.devices import Device
from dispatch.kernels import Macros, unknown_type_refusal
from dispatch.problems import Problem
from dispatch.problems.implementation import Implementation, P, Parameters, Plan

# Of a `Geometry`, and of the arrays and the scalars of kernels/types.h's `Values`. An unused array is None.
Launch: TypeAlias = Callable[[Any, Sequence[Array], bytes], None]

BUSY_THREADS = 2**17  # enough to fill a large card
# The most terms of one float32 chain. Pools and filters are promised a smaller error than products.
SHORT_CHAIN, PRODUCT_CHAIN = 192, lib.DSP_PRODUCT_CHAIN


class Capacity(NamedTuple):
    processors: int
    threads: int  # of a block
    shared_bytes: int
    has_many_registers: bool = True  # for 64 sums in a thread, beside their operands


class Toolkit(ABC):
    family: str

    @abstractmethod
    def absence(self) -> str | None: ...

    @abstractmethod
    def version(self) -> str: ...

    def refusal(self, problem: Problem) -> str | None:
        """A reason that holds for all kernels on this device."""
        return None

    @abstractmethod
    def capacity(self, device: Device) -> Capacity: ...

    @abstractmethod
    def kernel(self, device: Device, file: str, macros: Macros, blocks: int, threads: int) -> Launch:
        """The namesake of a file in kernels/."""

    @abstractmethod
    def scratch(self, device: Device, shape: Shape, dtype: DType) -> Array:
        """It may be dropped as soon as its work is queued. Without room for it, the plan declines."""

    @abstractmethod
    def kept_with(self, quant: Quant, device: Device, channels: int, make: Callable[[], Array]) -> Array:
        """The device's copy of a NumPy array, which is made only once."""


def unknown_type(problem: Problem) -> str | None:
    return unknown_type_refusal(*(each.dtype for each in (*problem.inputs, problem.out)))


class OwnKernel(Implementation[P]):
    """It takes empty problems too, since a device need not have a reference."""

    def __init__(self, toolkit: Toolkit, algorithm: str, problem_type: type[P]) -> None:
        self.toolkit, self.name, self.problem_type = toolkit, f"{toolkit.family}.{algorithm}", problem_type

    def absence(self) -> str | None:
        return self.toolkit.absence()

    def version(self) -> str:
        return self.toolkit.version()

    def refusal(self, problem: P) -> str | None:
        return unknown_type(problem)

    def late_refusal(self, problem: P) -> str | None:
        return self.absence() or self.toolkit.refusal(problem)

    def plan(self, problem: P, parameters: Parameters) -> Plan:
        return self._plan(problem, parameters) if problem.out.size else lambda arguments: None

    @abstractmethod
    def _plan(self, problem: P, parameters: Parameters) -> Plan: ...

    def _threads(self, problem: P) -> int:
        """Of a block, where any power of two would do."""
        return 1 << min(self.toolkit.capacity(problem.device).threads, 256).bit_length() - 1

    def _team_size(self, problem: P, width: int) -> int:
        """The largest power of two that `width` values keep busy."""
        return min(1 << max(width, 1).bit_length() - 1, self._threads(problem))

    def _flat_kernel(self, problem: P, file: str, macros: Macros, count: int) -> Launch:
        """With at least `count` threads."""
        threads = self._threads(problem)
        return self.toolkit.kernel(problem.device, file, {**macros, "THREADS": threads}, -(-count // threads), threads)
