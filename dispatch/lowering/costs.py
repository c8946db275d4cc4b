"""The rates of csrc/planning/costs.c, for the CPU's other estimates."""

from dispatch.bindings.native import lib, machine
from dispatch.core.dtypes import DType

CLOCK: float = lib.DSP_MEGAHERTZ * 1e6
LAYERS: int = lib.DSP_LAYERS
# What each new size costs an implementation that only Python can plan. Its estimates include this where C has another.
PLANNING_SECONDS = 3e-4


def macs_per_second(math: int) -> float:
    """Of one thread, or 0 where the processor has no such kernel."""
    shape = machine().for_planning.shapes[math]
    return float(shape.macs_per_cycle * CLOCK) if shape else 0.0


def peak_macs(sum_type: DType) -> float:
    """Real multiply-adds per second and thread, in the precision of a float or complex type."""
    is_double = sum_type.itemsize == (16 if sum_type.kind == "c" else 8)
    return macs_per_second(lib.DSP_MATH_F64 if is_double else lib.DSP_MATH_F32)


def stream_seconds(size: float, threads: int = 1, footprint: float | None = None) -> float:
    """Reading or writing `size` bytes, from the level that a working set of `footprint` bytes fits in."""
    return float(
        lib.dsp_stream_seconds(machine().for_planning, size, threads, size if footprint is None else footprint)
    )
