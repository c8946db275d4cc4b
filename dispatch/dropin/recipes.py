"""The path that the drop-ins with recipes share: to the recipe where one applies, else to the original."""

from __future__ import annotations

import copy
import functools
import importlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from dispatch.calling.operands import adapt, common_device
from dispatch.calling.operators import OPERATORS
from dispatch.calling.requests import Binding, Elsewhere, Request, Result
from dispatch.choice.selection import normal_name
from dispatch.core import settings
from dispatch.core.arrays import Array, is_cupy, is_dask
from dispatch.core.dtypes import is_numeric
from dispatch.devices import device_of
from dispatch.lazy import runs_nothing_yet
from dispatch.lowering.originals import check_has_original, only_the_original, original
from dispatch.problems import Recipe, RecipeProblem
from dispatch.problems.recipes import UNSERVED

# From a function's name, x, w and its options as plain values. It raises one of `NOT_OURS` for all that it does not
# recognise, and the original then has the answer or the exception.
Writer: TypeAlias = Callable[[str, Array, Array, dict[str, Any]], Recipe]

NOT_OURS = (TypeError, ValueError, LookupError, ArithmeticError)
PLAIN_ARRAYS = frozenset({ndarray, list, tuple, np.memmap})
_PLAIN_VALUES = frozenset({type(None), bool, int, float, complex, str, np.float32})
_LONGEST_OPTION = 64


def plain(value: Any) -> Any:
    """An option as a value that cannot change. A float32 stays one, since SciPy computes with it as it is."""
    if type(value) in _PLAIN_VALUES or isinstance(value, np.dtype):
        return value
    if isinstance(value, np.generic | ndarray) and not value.ndim and value.dtype.char not in "egGO":
        return np.float32(value) if value.dtype.char == "f" else value.item()
    if isinstance(value, tuple | list | range | ndarray) and len(value) <= _LONGEST_OPTION:
        return tuple(map(plain, value))
    if isinstance(value, type):
        return np.dtype(value)
    raise TypeError(f"not a plain value: {value!r}")


@functools.cache
def _defaults(op: str) -> dict[str, str]:
    return {name: repr(each.default) for name, each in inspect.signature(OPERATORS[op]).parameters.items()}


def without_defaults(op: str, options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if repr(value) != _defaults(op).get(name)}


def as_operand(value: Any) -> Array:
    array = np.asarray(value) if type(value) in PLAIN_ARRAYS else value
    if not (type(array) is ndarray or is_cupy(array)) or not (array.size and array.ndim):
        raise TypeError("not a plain array, or an empty one")
    if not is_numeric(array.dtype) or array.dtype.char not in "?bBhHiIlLqQefdFD":
        raise TypeError("a type that only the original has")
    return array


class NamedRecipe(Recipe):
    """For an original that takes all its arguments by name."""

    def __init__(self, op: str, options: dict[str, Any]) -> None:
        self.op, self.options = op, without_defaults(op, options)

    def theirs(self, x: Array, w: Array, state: Array, out: Array) -> Any:
        return _call_by_name(self.op, self.call_options(), x, w, state, out)


def to_original(op: str, impl: Any, args: tuple[Any, ...], keywords: dict[str, Any], gpu: bool = False) -> Elsewhere:
    check_has_original(op, *args, *keywords.values())
    if impl is not None:
        raise only_the_original(op, gpu)
    function = functools.partial(original(op, gpu), **keywords) if keywords else original(op, gpu)
    return Elsewhere(function, args, functools.partial(only_the_original, op, gpu))


def request_for(recipe: Recipe, x: Array, w: Array, state: Array, out: Array, impl: Any) -> Request:
    now = settings.current()
    result = Result(recipe.shape(x.shape, () if w is None else w.shape), recipe.dtype, recipe.order)
    problem = RecipeProblem(
        op=recipe.op,
        device=device_of(x),
        threads=now.threads,
        precision=now.precision,
        x=adapt(x)[0],
        w=None if w is None else adapt(w)[0],
        out=result.operand(),
        sum_type=recipe.sum_type,
        recipe=recipe,
    )
    return Request(Binding(problem, result), (x, w, state, None, None, out), normal_name(impl), False)


@functools.cache
def _data_names(op: str) -> tuple[str, ...]:
    """The parameters that take x, w, the state and `out`."""
    function = OPERATORS[op]
    return (*(*function._operands, "")[:2], function._traits.bias, function._traits.out)


def _call_by_name(op: str, options: dict[str, Any], x: Array, w: Array, state: Array, *rest: Array) -> Any:
    """`rest` ends in `out`."""
    arrays = zip(_data_names(op), (x, w, state, rest[-1]), strict=True)
    return original(op, is_cupy(x))(**options | {name: each for name, each in arrays if each is not None})


def _class_to_original(op: str, impl: Any, given: dict[str, Any], arrays: Sequence[Any]) -> Elsewhere:
    """For a reason that holds at every size, so that like calls reach it with no more checks."""
    if impl is not None or arrays[0] is None or any(each is not None and type(each) is not ndarray for each in arrays):
        return to_original(op, impl, (), given)
    taken = {name for name, each in zip(_data_names(op), arrays, strict=True) if each is not None}
    options = {name: _unchanging(value) for name, value in given.items() if name not in taken}
    values = (*arrays[:3], None, None, arrays[3])
    objection = functools.partial(only_the_original, op)
    return Elsewhere(functools.partial(_call_by_name, op, options), values, objection, holds_for_class=True)


def _unchanging(value: Any) -> Any:
    return copy.deepcopy(value) if type(value) in (list, tuple, ndarray) else value


def request_filter_recipe(
    writer: Writer | None, op: str, impl: Any, has_w: bool = True, **given: Any
) -> Request | Elsewhere:
    """`given` holds all the original's arguments. The writer gets the types of `state` and `out` in their stead."""
    given |= given.pop("kwargs", {})
    x_name, w_name, state_name, out_name = _data_names(op)
    options = dict(given)
    x = options.pop(x_name)
    w = options.pop(w_name, None) if has_w else None
    state, out = options.get(state_name), options.get(out_name)
    if not isinstance(out, ndarray):  # it may be the result's type
        out = None
    if is_cupy(x) or is_cupy(w):
        if isinstance(x, ndarray) or isinstance(w, ndarray):
            common_device({"the input": x, "the kernel": w})
        # CuPy's functions lack some of SciPy's parameters.
        simple = {name: each for name, each in given.items() if type(each) in _PLAIN_VALUES}
        defaults = simple.keys() - without_defaults(op, simple).keys()
        return to_original(op, impl, (), {name: given[name] for name in given.keys() - defaults}, gpu=True)
    lazy = importlib.import_module("dispatch.lazy.recipes") if is_dask(x) and state is out is None else None
    try:
        if (
            x is None
            or (has_w and w_name and w is None)
            or writer is None
            or (out is not None and not (type(out) in PLAIN_ARRAYS and out.flags.writeable))
        ):
            raise ValueError("an operand is missing, or the filter is not ours, or `out` is no plain array")
        arrays = [each if each is None else as_operand(each) for each in (lazy.stand_in(x) if lazy else x, w, state)]
        options |= {name: each.dtype for name, each in ((state_name, arrays[2]), (out_name, out)) if each is not None}
        recipe = writer(op, arrays[0], arrays[1], {name: plain(value) for name, value in options.items()})
    except NOT_OURS:
        return _class_to_original(op, impl, given, (x, w, state, out)) if has_w else to_original(op, impl, (), given)
    if recipe.saving(*arrays[:2]) == UNSERVED:
        return to_original(op, impl, (), given)
    if lazy is not None:
        return Elsewhere(lazy.lazy_recipe, (OPERATORS[op], recipe, x, arrays[1], impl), runs_nothing_yet)
    return request_for(recipe, arrays[0], arrays[1], arrays[2], out, impl)
