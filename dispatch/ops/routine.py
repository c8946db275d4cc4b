"""The path of every call: find the routine for arguments like these, and run it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Hashable
from marshal import dumps as _marshalled
from typing import Any, TypeAlias

from numpy import dtype, ndarray

from dispatch.choice.selection import Selection, normal_name
from dispatch.core import clock, settings
from dispatch.core.calls import record, recordings
from dispatch.core.devices import Array, is_cupy, overlap_test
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
_PLAIN = frozenset({type(None), bool, int, float, str})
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


class Routine:
    """What calls with like arguments share: the binding, the selection and its first plan."""

    __slots__ = ("allocate", "bare", "binding", "fitting_out", "name", "plan", "selection", "view")

    def __init__(self, binding: Binding, impl: str | None) -> None:
        self.binding, self.view = binding, binding.result.view
        self.fitting_out: Hashable = None  # the signature of the last `out` that a plan could write into
        self.allocate = binding.result.allocator(binding.problem.device)
        self.selection, now = Selection(binding.problem, impl), settings.current()
        if now.autotune and self.selection.source == "estimated":
            from dispatch.choice.tuning import autotuned

            self.selection = autotuned(self.selection)
        self.name, self.plan = self.selection.first()
        self.bare = getattr(self.plan, "bare", None) if binding.is_bare else None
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
            if not _check_out(out, self.binding, inputs[0]) or out_key is None:
                return self.allocate()
            self.fitting_out = out_key
        overlap = overlap_test(self.binding.problem.device)
        for array in inputs:
            if array is not None and type(array) is not Prepacked and overlap(out, array):
                return self.allocate()
        return out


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


def _is_plain(value: Any) -> bool:
    """Whether `marshal` spells no other value alike. It takes NumPy's scalars, but only for their bytes."""
    return all(map(_is_plain, value)) if type(value) in (tuple, list) else type(value) in _PLAIN


def _with_dtype(options: tuple[Any, ...]) -> tuple[Any, ...]:
    """The key of plain options that end in a type, as those of every 8-bit layer do."""
    return _marshalled(options[:-1], 2), options[-1], type(options[-1])


def _find(
    describe: Describe, options: tuple[Any, ...], rest: tuple[Any, ...], values: tuple[Any, ...], out: Any, impl: Any
) -> Routine:
    """The routine of a new call, or of one with options such as NumPy's integers, which need the slower key."""
    types = tuple(map(type, options))
    key: Hashable = describe, options if _SEQUENCES.isdisjoint(types) else _typed(options), types, *rest
    try:
        return _routines[key]
    except KeyError:
        if _is_plain(options):
            key = describe, _marshalled(options, 2), *rest
        elif isinstance(options[-1], type | dtype) and _is_plain(options[:-1]):
            key = describe, _with_dtype(options), *rest
    except TypeError:  # an unhashable option, which `describe` will name if it is wrong
        key = None
    before = settings.current()
    routine = _new_routine(describe, values, out, impl, options)
    if len(_routines) >= MAX_ROUTINES:
        _routines.clear()
    if key is not None:
        _routines[key] = routine
        if settings.current() != before:  # another thread changed them, and cleared the cache too early for this one
            _routines.pop(key, None)
    return routine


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
    # Every line here is paid for by each call, so the signatures of NumPy arrays are spelled out.
    if type(x) is ndarray:
        x_key: Hashable = x.shape, x.strides, x.dtype, x.flags.aligned
    else:
        x_key = signature(x := as_array("x", x))
    if type(w) is ndarray:
        w_key: Hashable = w.shape, w.strides, w.dtype, w.flags.aligned
    elif type(w) is Prepacked:
        w_key = w._signature
    else:
        w_key = None if w is None else signature(w := as_array("w", w))
    if bias is None and residual is None and quant is None:
        epilogue_key: Hashable = None
    elif quant is None or isinstance(quant, Quant):
        epilogue_key = (
            None if bias is None else signature(bias if type(bias) is ndarray else (bias := as_array("bias", bias))),
            None if residual is None else signature(residual := as_array("residual", residual)),
            None if quant is None else quant._signature,
        )
    else:
        raise TypeError(f"quant must be a dispatch.Quant, not {type(quant).__name__}")
    try:
        try:  # `marshal` keeps 1, 1.0 and True apart, several times faster than `_typed`
            options_key: Hashable = _marshalled(options, 2)
        except ValueError:
            options_key = _with_dtype(options)
        routine = _routines[describe, options_key, x_key, w_key, epilogue_key, impl, _overrides()]
    except (KeyError, ValueError, TypeError):
        routine = None
    if routine is None:
        rest = (x_key, w_key, epilogue_key, impl, _overrides())
        routine = _find(describe, options, rest, (x, w, bias, residual, quant), out, impl)
    elif (bare := routine.bare) is not None and out is None and not recordings:
        result = routine.allocate()
        if not bare(result, x, w):
            return result
    return routine.run(x, w, bias, residual, quant, out)
