"""Runs a described call: its selection's plans, on adapted arrays, into a new result or into `out`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Hashable
from typing import Any

from numpy import ndarray

from dispatch.bindings.native import address
from dispatch.choice.selection import Selection
from dispatch.core import clock, settings
from dispatch.core.calls import record, recordings
from dispatch.core.devices import Array, array_module, is_cupy, number_of, overlap_test
from dispatch.core.dtypes import native_order
from dispatch.core.errors import Declined
from dispatch.core.implementation import Arguments, Shortcut
from dispatch.core.notation import problem_line
from dispatch.core.prepacked import Prepacked
from dispatch.core.quant import Quant
from dispatch.ops.arrays import as_array, common_device, element_strides, is_addressable, signature
from dispatch.ops.binding import Binding


@functools.lru_cache(maxsize=1 << 16)
def _log_once(line: str) -> None:
    print(f"{line}\n", end="", file=sys.stderr)  # in one piece, as threads may log at once


def check_out(out: Any, binding: Binding, x: Array) -> bool:
    """Whether a plan can write straight into `out`, if that overlaps nothing."""
    result = binding.result
    if not (isinstance(out, ndarray) or is_cupy(out)):
        raise TypeError(f"out must be a NumPy or CuPy array, not {type(out).__name__}")
    out = as_array("out", out)
    common_device(x=x, out=out)
    if out.shape != result.shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {result.shape}")
    if native_order(out.dtype) != result.dtype:
        raise TypeError(f"out has type {out.dtype}, but the result has type {result.dtype}")
    if isinstance(out, ndarray) and not out.flags.writeable:
        raise ValueError("out is read-only")
    return is_addressable(out) and element_strides(out) == result.strides


class Routine:
    """What calls with like arguments share: the binding, the selection and its first plan."""

    __slots__ = ("allocate", "binding", "fitting_out", "make_shortcut", "name", "plan", "selection", "shortcut", "view")

    def __init__(self, binding: Binding, impl: str | None) -> None:
        self.binding, self.view = binding, binding.result.view
        self.fitting_out: Hashable = None  # the signature of the last `out` that a plan could write into
        self.allocate = binding.result.allocator(binding.problem.device)
        self.selection, now = Selection(binding.problem, impl), settings.current()
        if now.autotune and self.selection.source == "estimated":
            from dispatch.choice.tuning import autotuned

            self.selection = autotuned(self.selection)
        self.name, self.plan = self.selection.first()
        self.shortcut: Shortcut | None = None
        self.make_shortcut = getattr(self.plan, "make_shortcut", None)
        if now.verbose:
            _log_once(f"{problem_line(binding.problem)}  # {self.name} ({self.selection.source})")

    def run(self, x: Array, w: Any, bias: Array, residual: Array, quant: Quant | None, out: Array) -> Array:
        binding, forms = self.binding, None
        start = clock.mark(binding.problem.device) if recordings else None
        result = self.allocate() if out is None else self._target(out, x, w, bias, residual)
        if type(w) is Prepacked:
            w, forms = w._array, w._forms
        arguments = Arguments(
            result if self.view is None else self.view(result),
            x if binding.x is None else binding.x(x),
            w if binding.w is None else binding.w(w),
            bias if binding.bias is None else binding.bias(bias),
            residual if binding.residual is None else binding.residual(residual),
            binding.clamp,
            quant,
            forms,
        )
        if (make_shortcut := self.make_shortcut) is not None:
            self.make_shortcut = None
            adapted = (arguments.out, arguments.x, arguments.w, arguments.bias, arguments.residual)
            pairs = zip(adapted, (result, x, w, bias, residual), strict=True)
            if all(ours is given or address(ours) == address(given) for ours, given in pairs):  # none is a copy
                self.shortcut = make_shortcut(binding.clamp, forms is not None)
        try:
            self.plan(arguments)
            name = self.name
        except Declined as declined:
            name = self.selection.run_after(self.name, declined, arguments)
        if out is not None and result is not out:
            out[...] = result
            result = out
        if start is not None:
            record(binding.problem, name, start)
        return result

    def _target(self, out: Array, *inputs: Any) -> Array:
        if type(out) is ndarray:
            out_key: Hashable = out.shape, out.strides, out.dtype, out.flags.num
        else:
            out_key = signature(out) if is_cupy(out) else None
        if out_key is None or out_key != self.fitting_out:
            if not check_out(out, self.binding, inputs[0]) or out_key is None:
                return self.allocate()
            self.fitting_out = out_key
        overlap = overlap_test(self.binding.problem.device)
        for array in inputs:
            if array is not None and type(array) is not Prepacked and overlap(out, array):
                return self.allocate()
        return out


class DeviceRoutine(Routine):
    """Runs on the arrays' GPU, whichever is current."""

    __slots__ = ("current_number", "number")

    def __init__(self, binding: Binding, impl: str | None) -> None:
        super().__init__(binding, impl)
        device = binding.problem.device
        self.number, self.current_number = number_of(device), array_module(device).cuda.runtime.getDevice

    def run(self, x: Array, w: Any, bias: Array, residual: Array, quant: Quant | None, out: Array) -> Array:
        if self.current_number() == self.number:
            return Routine.run(self, x, w, bias, residual, quant, out)
        with x.device:
            return Routine.run(self, x, w, bias, residual, quant, out)
