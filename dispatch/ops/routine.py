"""The path of every call: find the routine for arguments like these, or make one."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from marshal import dumps as _marshalled
from typing import Any, TypeAlias

from numpy import dtype, ndarray

from dispatch.choice.selection import normal_name
from dispatch.core import settings
from dispatch.core.calls import recordings
from dispatch.core.devices import Array
from dispatch.core.prepacked import Prepacked
from dispatch.core.quant import Quant
from dispatch.ops.arrays import as_array, check_numeric, common_device, signature
from dispatch.ops.binding import Binding, Given
from dispatch.ops.running import DeviceRoutine, Routine, check_out

Describe: TypeAlias = Callable[..., Binding]  # of a `Given` and the call's options

MAX_ROUTINES = 2048
INTERCEPTING = frozenset({("intercept", True)})

_routines: dict[Hashable, Routine] = {}
_overrides = settings.OVERRIDES.get
_PLAIN = frozenset({type(None), bool, int, float, str})
_TYPES = (type, dtype)
_SEQUENCES = frozenset({tuple, list, ndarray, range})
settings.on_change.append(_routines.clear)


class Intercepted(BaseException):
    """Carries a described call out of its public function, before anything has run."""

    def __init__(self, binding: Binding, impl: str | None, values: tuple[Any, ...]) -> None:
        self.binding, self.impl, self.values = binding, impl, values


def is_watched() -> bool:
    """Whether a profile or `intercept` wants to see even the calls that NumPy would serve faster."""
    return bool(recordings) or _overrides() >= INTERCEPTING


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
        check_out(out, binding, values[0])
    if _overrides() >= INTERCEPTING:
        raise Intercepted(binding, name, values)
    if binding.problem.device == "cpu":
        return Routine(binding, name)
    with values[0].device:
        return DeviceRoutine(binding, name)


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
        elif isinstance(options[-1], _TYPES) and _is_plain(options[:-1]):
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
        if type(bias) is ndarray:
            bias_key: Hashable = bias.shape, bias.strides, bias.dtype, bias.flags.aligned
        else:
            bias_key = None if bias is None else signature(bias := as_array("bias", bias))
        if type(residual) is ndarray:
            residual_key: Hashable = residual.shape, residual.strides, residual.dtype, residual.flags.aligned
        else:
            residual_key = None if residual is None else signature(residual := as_array("residual", residual))
        epilogue_key = bias_key, residual_key, None if quant is None else quant._signature
    else:
        raise TypeError(f"quant must be a dispatch.Quant, not {type(quant).__name__}")
    try:
        # `marshal` keeps 1, 1.0 and True apart, several times faster than `_typed`.
        if options and options[-1] is not None and isinstance(options[-1], _TYPES):
            options_key: Hashable = _with_dtype(options)
        else:
            options_key = _marshalled(options, 2)
        routine = _routines[describe, options_key, x_key, w_key, epilogue_key, impl, _overrides()]
    except (KeyError, ValueError, TypeError):
        routine = None
    if routine is None:
        rest = (x_key, w_key, epilogue_key, impl, _overrides())
        routine = _find(describe, options, rest, (x, w, bias, residual, quant), out, impl)
    elif (shortcut := routine.shortcut) is not None and out is None and not recordings:
        result = routine.allocate()
        if not shortcut(result, x, w, bias, residual, quant):
            return result
    return routine.run(x, w, bias, residual, quant, out)
