"""Checks of the arguments that are no arrays. Each error names its argument."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from dispatch.core.arrays import Shape

PerAxis: TypeAlias = int | Sequence[int]

MAX_OPTION = 2**31 - 1  # keeps every product of an option and a size within 64 bits
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


def integer(name: str, value: Any, least: int, most: int = MAX_OPTION) -> int:
    try:
        if isinstance(value, bool | np.bool_):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not least <= number <= most:
        bound = f"at least {least}" if number < least else f"at most {most}"
        raise ValueError(f"{name} must be {bound}, not {number}")
    return number


def real_number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    if isinstance(value, np.generic):
        value = value.item()  # or the bounds would be cast to its type
    if not -_LARGEST_FLOAT32 <= value <= _LARGEST_FLOAT32:
        raise ValueError(f"{name} must be finite as a float32, not {value}")
    return float(value)


def axis_of(op: str, value: Any, ndim: int) -> int:
    """Counted from the first."""
    return np.lib.array_utils.normalize_axis_index(integer("axis", value, least=-MAX_OPTION), ndim, op)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def one_per_axis(name: str, value: Any, rank: int) -> list[Any]:
    if not is_sequence(value):
        return [value] * rank
    if len(value) != rank:
        raise ValueError(f"{name} must be an integer or {rank} of them, not {len(value)}: {value!r}")
    return list(value)


def unwrapped(value: Any) -> Any:
    """As in PyTorch, a sequence of one integer serves every axis."""
    return value[0] if is_sequence(value) and len(value) == 1 and not is_sequence(value[0]) else value


def per_axis(name: str, value: Any, rank: int, default: Shape | None = None, least: int = 1) -> Shape:
    if default is not None and (value is None or (is_sequence(value) and len(value) == 0)):
        return default
    return tuple(integer(name, each, least) for each in one_per_axis(name, unwrapped(value), rank))


def shape_of(name: str, value: Any, ndim: int, axes: str) -> Shape:
    """An argument that gives the shape of an array."""
    if not is_sequence(value):
        raise TypeError(f"{name} must be a shape, not {value!r}")
    if len(value) != ndim:
        raise ValueError(f"{name} must have {ndim} sizes ({axes}), not {len(value)}")
    return tuple(integer(name, each, least=0, most=2**63 - 1) for each in value)
