"""Spoils one argument of a valid call."""

import inspect
import math

import numpy as np

import dispatch

_NUMBERS = (0, 1, -1, 2, 7, 255, 2**15, 2**31 - 1, 2**31, -(2**31), 2**63, -(2**63) - 1, 10**400, np.int8(-128))
_OTHERS = (None, True, 1.5, math.nan, math.inf, 1j, "", "same", "relu", "NHWC", "f8", "\0", b"1", object, {}, ...)
_TYPES = (*"?bBhHiIlLefdgFDGO", "U2", "M8[s]", "V4", ">f4", ">i2", "i1,i1")


def _junk(rng):
    kind = rng.randrange(8)
    if kind == 0:
        return rng.choice([tuple, list])(_junk(rng) for _ in range(rng.randint(0, 4)))
    if kind == 1:
        return np.ones([rng.randint(0, 3) for _ in range(rng.randint(0, 5))], rng.choice(_TYPES))
    return np.dtype(rng.choice(_TYPES)) if kind == 2 else rng.choice(_NUMBERS if kind < 6 else _OTHERS)


def _near_miss(rng, array):
    axis = rng.randrange(array.ndim)
    longer = [*array.shape[:axis], rng.choice([array.shape[axis] + 1, 2**31, 2**40]), *array.shape[axis + 1 :]]
    return rng.choice(
        [
            lambda: array[*(slice(None),) * axis, : rng.choice([-1, 0, 1])],
            lambda: np.broadcast_to(np.ones((), array.dtype), longer),
            lambda: np.expand_dims(array, axis),
            lambda: array.swapaxes(0, axis),
            lambda: array[0] if len(array) else array,
            lambda: np.ones(array.shape, rng.choice(_TYPES)),
        ]
    )()


def _spoiled(rng, value):
    if isinstance(value, np.ndarray) and value.ndim and value.size < 2**20 and rng.random() < 0.8:
        return _near_miss(rng, value)
    if isinstance(value, list | tuple) and value and rng.random() < 0.7:
        at = rng.randrange(len(value))
        return [*value[:at], _spoiled(rng, value[at]), *value[at + 1 :]]
    if isinstance(value, dispatch.Quant) and rng.random() < 0.8:
        fields = value.__getstate__()
        name = rng.choice(list(fields))
        fields[name] = _spoiled(rng, fields[name])
        if getattr(fields[name], "size", 0) < 2**30:  # Quant would copy a view of terabytes, and run out of memory
            return dispatch.Quant(**fields)
    return _junk(rng)


def spoil(rng, function, args, options):
    """The call's arguments with one changed or added. Some such calls are still valid."""
    parameters = list(inspect.signature(function).parameters.values())[len(args) :]
    names = [each.name for each in parameters if each.kind != each.VAR_KEYWORD]
    which = rng.choice([*range(len(args)), *range(len(args)), *options, *names])
    if isinstance(which, int):
        return [*args[:which], _spoiled(rng, args[which]), *args[which + 1 :]], options
    return args, options | {which: _spoiled(rng, options.get(which))}
