"""The path of every call: find the routine for arguments like these, and run it."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from numpy import ndarray

from dispatch.choice.selection import Selection, normal_name
from dispatch.core import clock, settings
from dispatch.core.calls import record, recordings
from dispatch.core.devices import Array, array_module, is_cupy
from dispatch.core.dtypes import native_order
from dispatch.core.errors import Declined
from dispatch.core.implementation import Arguments
from dispatch.core.notation import problem_line
from dispatch.core.prepacked import Prepacked
from dispatch.core.quant import Quant
from dispatch.ops.arrays import as_array, check_numeric, common_device, element_strides, is_addressable, signature
from dispatch.ops.binding import Binding, Given

Describe: TypeAlias = Callable[..., Binding]  # of a `Given` and the call's options

MAX_ROUTINES = 2048
INTERCEPTING = frozenset({("intercept", True)})

_routines: dict[Hashable, Routine] = {}
_overrides = settings.OVERRIDES.get
_SEQUENCES = frozenset({tuple, list, ndarray, range})
settings.on_change.append(_routines.clear)


class Intercepted(BaseException):
    """Carries a described call out of its public function, before anything has run."""

    def __init__(self, binding: Binding, impl: str | None, values: tuple[Any, ...]) -> None:
        self.binding, self.impl, self.values = binding, impl, values


def is_watched() -> bool:
    """Whether a profile or `intercept` wants to see even the calls that NumPy would serve faster."""
    return bool(recordings) or _overrides() >= INTERCEPTING


@functools.lru_cache(maxsize=1 << 16)
def _log_once(line: str) -> None:
    print(f"{line}\n", end="", file=sys.stderr)  # in one piece, as threads may log at once


def _check_out(out: Any, binding: Binding, x: Array) -> bool:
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


def plan_arguments(
    binding: Binding, result: Array, x: Array, w: Any, bias: Array, residual: Array, quant: Any
) -> Arguments:
    forms = None
    if type(w) is Prepacked:
        w, forms = w._array, w._forms
    view = binding.result.view
    return Arguments(
        result if view is None else view(result),
        x if binding.x is None else binding.x(x),
        w if binding.w is None else binding.w(w),
        bias if binding.bias is None else binding.bias(bias),
        residual if binding.residual is None else binding.residual(residual),
        binding.clamp,
        quant,
        forms,
    )


class Routine:
    """What calls with like arguments share: the binding, the selection and its first plan."""

    __slots__ = ("allocate", "binding", "name", "plan", "selection")

    def __init__(self, binding: Binding, impl: str | None) -> None:
        self.binding = binding
        self.allocate = binding.result.allocator(binding.problem.device)
        self.selection, now = Selection(binding.problem, impl), settings.current()
        if now.autotune and self.selection.source == "estimated":
            from dispatch.choice.tuning import autotuned

            self.selection = autotuned(self.selection)
        self.name, self.plan = self.selection.first()
        if now.verbose:
            _log_once(f"{problem_line(binding.problem)}  # {self.name} ({self.selection.source})")

    def run(self, x: Array, w: Any, bias: Array, residual: Array, quant: Quant | None, out: Array) -> Array:
        start = clock.mark(self.binding.problem.device) if recordings else None
        result = self.allocate() if out is None else self._target(out, x, w, bias, residual)
        arguments = plan_arguments(self.binding, result, x, w, bias, residual, quant)
        try:
            self.plan(arguments)
            name = self.name
        except Declined as declined:
            name = self.selection.run_after(self.name, declined, arguments)
        if out is not None and result is not out:
            out[...] = result
            result = out
        if start is not None:
            record(self.binding.problem, name, start)
        return result

    def _target(self, out: Array, x: Array, *others: Any) -> Array:
        overlap = array_module(self.binding.problem.device).may_share_memory
        inputs = (array for array in (x, *others) if array is not None and type(array) is not Prepacked)
        direct = _check_out(out, self.binding, x) and (type(out) is ndarray or is_cupy(out))
        return out if direct and not any(overlap(out, array) for array in inputs) else self.allocate()


class _DeviceRoutine(Routine):
    """Runs on the arrays' GPU, whichever is current."""

    __slots__ = ()

    def run(self, x: Array, w: Any, bias: Array, residual: Array, quant: Quant | None, out: Array) -> Array:
        with x.device:
            return super().run(x, w, bias, residual, quant, out)


def _typed(value: Any) -> object:
    """A key under which 1, 1.0 and True differ, as they do in validation."""
    if type(value) is ndarray:
        return _typed(value.tolist())
    return tuple(map(_typed, value)) if isinstance(value, tuple | list | range) else (type(value), value)


def describe_call(describe: Describe, values: tuple[Any, ...], options: tuple[Any, ...]) -> Binding:
    x, w, bias, residual, quant = values
    prepacked = type(w) is Prepacked
    arrays = {"x": x, "w": w._array if prepacked else w, "bias": bias, "residual": residual}
    for name, array in arrays.items():
        if array is not None:
            check_numeric(name, array)
    now = settings.current()
    device = common_device(**arrays)
    given = Given(
        **arrays, quant=quant, prepacked=prepacked, device=device, threads=now.threads, precision=now.precision
    )
    return describe(given, *options)


def _new_routine(describe: Describe, values: tuple[Any, ...], out: Any, impl: Any, options: tuple[Any, ...]) -> Routine:
    binding, name = describe_call(describe, values, options), normal_name(impl)
    if out is not None:
        _check_out(out, binding, values[0])
    if _overrides() >= INTERCEPTING:
        raise Intercepted(binding, name, values)
    if binding.problem.device == "cpu":
        return Routine(binding, name)
    with values[0].device:
        return _DeviceRoutine(binding, name)


def call(
    describe: Describe,
    options: tuple[Any, ...],
    x: Any,
    w: Any,
    bias: Any,
    residual: Any,
    quant: Any,
    out: Any,
    impl: Any,
) -> Array:
    """Run an operator. `describe(given, *options)` validates, and is called only for arguments unlike any before."""
    if type(x) is not ndarray:
        x = as_array("x", x)
    if type(w) is Prepacked:
        w_key: Hashable = w._signature
    elif w is None:
        w_key = None
    else:
        w_key = signature(w if type(w) is ndarray else (w := as_array("w", w)))
    if bias is not None and type(bias) is not ndarray:
        bias = as_array("bias", bias)
    if residual is not None and type(residual) is not ndarray:
        residual = as_array("residual", residual)
    if quant is not None and not isinstance(quant, Quant):
        raise TypeError(f"quant must be a dispatch.Quant, not {type(quant).__name__}")
    types = tuple(map(type, options))
    key = (
        describe,
        options if _SEQUENCES.isdisjoint(types) else _typed(options),
        types,
        signature(x),
        w_key,
        None if bias is None else signature(bias),
        None if residual is None else signature(residual),
        None if quant is None else quant._signature,
        impl,
        _overrides(),
    )
    try:
        routine = _routines.get(key)
    except TypeError:  # an unhashable option, which `describe` will name if it is wrong
        routine = None
    if routine is None:
        routine = _new_routine(describe, (x, w, bias, residual, quant), out, impl, options)
        if len(_routines) >= MAX_ROUTINES:
            _routines.clear()
        with contextlib.suppress(TypeError):
            _routines[key] = routine
    return routine.run(x, w, bias, residual, quant, out)
