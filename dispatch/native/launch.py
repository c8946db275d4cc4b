"""From a prepared C plan to the callable that runs it: values, packed weights, and calls short enough for Ctrl-C."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dispatch.bindings.native import address, ffi, lib
from dispatch.core import memory
from dispatch.core.devices import Array
from dispatch.core.errors import Declined
from dispatch.core.implementation import Arguments, Plan
from dispatch.core.quant import Quant, derived
from dispatch.native.nest import Nest

_SHORT_CALL = 1e-4
SLICE_SECONDS = 0.05
_MAX_VALUES_PER_QUANT = 16
_PACKED_BYTES_PER_SECOND = 5e8  # at worst: gathered from far apart, into pages that are new

Run = Callable[..., int]  # as `run_on_arrays`


class Values(NamedTuple):
    pointer: Any
    weights_key: bytes  # whatever in them shapes packed weights
    arrays: tuple[Any, ...] = ()  # keeps what they point to alive


@functools.lru_cache(maxsize=256)
def _clamp_values(clamp: tuple[float, float] | None) -> Values:
    return Values(ffi.new("dsp_values *", clamp or (-math.inf, math.inf)), b"")


def _quant_values(quant: Quant, clamp: tuple[float, float] | None, channels: int) -> Values:
    values = ffi.new("dsp_values *", clamp or (-math.inf, math.inf))
    values.x_zero, values.out_zero = quant.x_zero_point, quant.out_zero_point
    values.residual_scale, values.residual_zero = quant.residual_scale, quant.residual_zero_point
    scale = zero = None
    if quant.scale is not None:
        values.scale = address(scale := np.full(channels, quant.scale))
    if quant.w_zero_point.any():
        values.w_zero = address(zero := np.full(channels, quant.w_zero_point))
    return Values(values, b"" if zero is None else zero.tobytes(), (scale, zero))


def values_of(arguments: Arguments, channels: int) -> Values:
    quant, clamp = arguments.quant, arguments.clamp
    if quant is None:
        return _clamp_values(clamp)
    known: dict[Hashable, Values] = derived(quant, "native", dict)
    if (values := known.get((clamp, channels))) is None:
        if len(known) >= _MAX_VALUES_PER_QUANT:
            known.clear()
        values = known[clamp, channels] = _quant_values(quant, clamp, channels)
    return values


def _check(status: int, plan: Any) -> None:
    if status == lib.DSP_NO_MEMORY:
        raise MemoryError(f"cannot allocate {plan.scratch_bytes:,} bytes of scratch memory")


def _runner(threads: int, jobs: int, seconds: float) -> Run:
    """A long run of every job is made of several C calls, so that Python can handle signals between them."""
    whole: Run = lib.run_on_arrays
    if seconds < 4 * SLICE_SECONDS:
        return whole
    step = threads * math.ceil(jobs * SLICE_SECONDS / seconds / threads)

    def run(*operands: Any) -> int:
        for first in range(0, jobs, step):
            if status := whole(*operands[:-2], first, min(first + step, jobs)):
                return status
        return 0

    return run


def _packer(plan: Any, name: str, nest: Nest) -> Callable[[Arguments, Values], NDArray[np.uint8]]:
    geometry = tuple((axis.kernel, axis.tile) for axis in nest.axes)
    # A string, because it keeps its hash. The instruction set is fixed for the life of the process.
    form = repr((plan.algorithm, plan.math, plan.block_inputs, plan.packed_form, nest.w, nest.x.dtype, geometry))
    form += repr((nest.groups, nest.inputs, nest.outputs, nest.channel_step))
    proves_bound = plan.algorithm == lib.DSP_WINOGRAD and plan.math == lib.DSP_MATH_I16
    centre, size, none = 128 if nest.x.dtype.kind == "u" else 0, plan.packed_bytes, id(None)
    run = _runner(plan.threads, plan.pack_jobs, size / _PACKED_BYTES_PER_SECOND / plan.threads)

    def pack(w: Any, values: Values) -> NDArray[np.uint8]:
        packed = memory.empty(size, np.uint8)
        status = run(plan, values.pointer, none, none, id(w), id(packed), none, none, 0, plan.pack_jobs)
        _check(status, plan)
        return np.empty(0, np.uint8) if status else packed

    def packed_weights(arguments: Arguments, values: Values) -> NDArray[np.uint8]:
        if nest.swapped or arguments.forms is None:
            packed = pack(arguments.x if nest.swapped else arguments.w, values)
        else:
            key: Hashable = form
            if proves_bound or values.weights_key:
                key = (form, values.weights_key, proves_bound and values.pointer.x_zero == centre)
            packed = arguments.forms.get(name, key, lambda: pack(arguments.w, values))
        if not packed.size:
            raise Declined("With these weights and zero points, integer Winograd could overflow.")
        return packed

    return packed_weights


def launcher(plan: Any, name: str, nest: Nest, seconds: float, if_not_finite: Callable[[], Plan] | None = None) -> Plan:
    """`if_not_finite` gives the plan that redoes a call in which Winograd met NaN or Inf."""
    jobs, swapped = plan.jobs, nest.swapped
    channels = nest.group_count * nest.outputs if nest.channel_step else nest.outputs
    run = _runner(plan.threads, jobs, seconds)
    packed_weights = _packer(plan, name, nest) if plan.shared_panels else None
    plain, none = _clamp_values(None), id(None)
    no_values = plain.pointer

    def launch(a: Arguments) -> None:
        values = plain if a.clamp is None and a.quant is None else values_of(a, channels)
        packed = None if packed_weights is None else packed_weights(a, values)
        x, w = (a.w, a.x) if swapped else (a.x, a.w)
        if status := run(plan, values[0], id(a.out), id(x), id(w), id(packed), id(a.bias), id(a.residual), 0, jobs):
            _check(status, plan)
            assert if_not_finite is not None
            if_not_finite()(a)

    def bare(out: Array, x: Array, w: Array) -> int:
        """For a call with no epilogue that takes microseconds. If the status is not 0, `launch` must run."""
        status: int = run(plan, no_values, id(out), id(x), id(w), none, none, none, 0, jobs)
        return status

    if packed_weights is None and not swapped and seconds < _SHORT_CALL:
        launch.bare = bare  # type: ignore[attr-defined]
    return launch
