"""The rates that every CPU estimate shares. Estimates only rank candidates, so a nominal clock serves."""

from dispatch.bindings.native import lib, machine
from dispatch.core.dtypes import DType

CLOCK = 3.1e9
CALL_SECONDS = 1e-6
WAKE_SECONDS = 1.5e-6  # handing work to threads that are awake, and collecting them
LAYERS = 3  # of like size, that are taken to share the caches
_NEAR_L3_BYTES = 32 << 20  # systems report a whole socket's, most of which is far away or someone else's
_WORTH_A_THREAD = 7e-6


def peak_macs(sum_type: DType) -> float:
    """Real multiply-adds per second and thread, in the precision of a float or complex type."""
    double = sum_type.itemsize == (16 if sum_type.kind == "c" else 8)
    return float(
        lib.dsp_shape(machine().kernels, lib.DSP_MATH_F64 if double else lib.DSP_MATH_F32).macs_per_cycle * CLOCK
    )


def usable_l3_bytes() -> float:
    return 0.6 * min(machine().l3_bytes, _NEAR_L3_BYTES)


def stream_seconds(size: float, threads: int = 1, footprint: float | None = None) -> float:
    """Reading or writing `size` bytes, from the level that a working set of `footprint` bytes fits in."""
    cpu, footprint = machine(), size if footprint is None else footprint
    if footprint <= cpu.l2_bytes * threads:
        return size / (32 * CLOCK * threads)
    if footprint <= usable_l3_bytes():
        return size / (16 * CLOCK * threads)
    return size / (4.5 * CLOCK * min(threads, 6))


def useful_threads(serial_seconds: float, allowed: int) -> int:
    return max(1, min(allowed, int(serial_seconds / _WORTH_A_THREAD)))
