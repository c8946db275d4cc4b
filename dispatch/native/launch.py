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
from dispatch.core.implementation import Arguments, Clamp, Plan, Shortcut
from dispatch.core.quant import Quant, derived
from dispatch.native.nest import Nest

_SHORT_CALL = 2e-3
SLICE_SECONDS = 0.05
_MAX_VALUES_PER_QUANT = 16
_PACKED_BYTES_PER_SECOND = 5e8  # at worst: gathered from far apart, into pages that are new

Run = Callable[..., int]  # as `run_on_arrays`


class Values(NamedTuple):
    pointer: Any
    weights_key: bytes = b""  # the weights' zero points, if any is not 0
    arrays: tuple[Any, ...] = ()  # keeps what they point to alive


@functools.lru_cache(maxsize=256)
def _clamp_values(clamp: Clamp) -> Values:
    return Values(ffi.new("dsp_values *", clamp or (-math.inf, math.inf)))


def _quant_values(quant: Quant, clamp: Clamp, channels: int) -> Values:
    values = ffi.new("dsp_values *", clamp or (-math.inf, math.inf))
    values.x_zero, values.out_zero = quant._x_zero_point, quant._out_zero_point
    values.residual_scale, values.residual_zero = quant._residual_scale, quant._residual_zero_point
    scale = zero = None
    if quant._scale is not None:
        values.scale = address(scale := np.full(channels, quant._scale))
    if quant._w_zero_point.any():
        values.w_zero = address(zero := np.full(channels, quant._w_zero_point))
    return Values(values, b"" if zero is None else zero.tobytes(), (scale, zero))


def _values_of(quant: Quant, clamp: Clamp, channels: int) -> Values:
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


class _Packer:
    """Packs the weights of one plan. Those that it could not pack exactly give an empty array."""

    def __init__(self, plan: Any, nest: Nest) -> None:
        self._plan = plan
        self._proves_bound = plan.algorithm == lib.DSP_WINOGRAD and plan.math == lib.DSP_MATH_I16
        self._run = _runner(plan.threads, plan.pack_jobs, plan.packed_bytes / _PACKED_BYTES_PER_SECOND / plan.threads)
        geometry = tuple((axis.kernel, axis.tile) for axis in nest.axes)
        # A string, because it keeps its hash. The instruction set is fixed for the life of the process.
        self._form = repr((plan.algorithm, plan.math, plan.block_inputs, plan.packed_form, nest.x.dtype, geometry))
        self._form += repr((nest.w._replace(group=()), nest.weight_axes, nest.inputs, nest.outputs, nest.channel_step))

    def form(self, values: Values) -> Hashable:
        """All that shapes the packed weights."""
        return (
            self._form,
            values.weights_key,
            self._proves_bound and lib.dsp_zero_is_central(self._plan, values.pointer),
        )

    def pack(self, w: Array, values: Values) -> NDArray[np.uint8]:
        plan, none = self._plan, id(None)
        packed = memory.empty(plan.packed_bytes, np.uint8)
        status = self._run(plan, values.pointer, none, none, id(w), id(packed), none, none, 0, plan.pack_jobs)
        _check(status, plan)
        return np.empty(0, np.uint8) if status else packed


def launcher(plan: Any, name: str, nest: Nest, seconds: float, if_not_finite: Callable[[], Plan] | None = None) -> Plan:
    """`if_not_finite` gives the plan that redoes a call whose algorithm NaN or Inf defeated."""
    jobs, swapped = plan.jobs, nest.swapped
    channels = nest.group_count * nest.outputs if nest.channel_step else nest.outputs
    run = _runner(plan.threads, jobs, seconds)
    packer = _Packer(plan, nest) if plan.shared_panels else None

    def launch(a: Arguments) -> None:
        values = _clamp_values(a.clamp) if a.quant is None else _values_of(a.quant, a.clamp, channels)
        x, w, packed = (a.w, a.x, None) if swapped else (a.x, a.w, None)
        if packer is not None:
            pack = functools.partial(packer.pack, w, values)
            packed = pack() if swapped or a.forms is None else a.forms.get(name, packer.form(values), pack)
            if not packed.size:
                raise Declined("With these weights and zero points, integer Winograd could overflow.")
        if status := run(plan, values[0], id(a.out), id(x), id(w), id(packed), id(a.bias), id(a.residual), 0, jobs):
            _check(status, plan)
            assert if_not_finite is not None
            if_not_finite()(a)

    def make_shortcut(clamp: Clamp, prepacked: bool) -> Shortcut | None:
        if packer is not None and (swapped or not prepacked):
            return None
        constant = _clamp_values(clamp)
        constant_key = packer and (name, packer.form(constant))

        def shortcut(out: Array, x: Array, w: Any, bias: Array, residual: Array, quant: Quant | None) -> int:
            values = constant if quant is None else _values_of(quant, clamp, channels)
            packed = None
            if prepacked:
                if packer is not None:
                    packed = w._forms.made.get(constant_key if quant is None else (name, packer.form(values)))
                    if packed is None or not len(packed):
                        return -1
                w = w._array
            if swapped:
                x, w = w, x
            return run(plan, values[0], id(out), id(x), id(w), id(packed), id(bias), id(residual), 0, jobs)

        return shortcut

    # What a shortcut gives up on is run again from the start, which a long call would feel.
    if seconds < _SHORT_CALL:
        launch.make_shortcut = make_shortcut  # type: ignore[attr-defined]
    return launch
