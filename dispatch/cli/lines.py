"""From a problem line to its problem, by describing the call on arrays that have no memory behind them."""

from __future__ import annotations

import dataclasses
import inspect
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

import dispatch
from dispatch.calling import requests
from dispatch.calling.operators import Operator, Traits, describe
from dispatch.choice.table import check_serves
from dispatch.cli.words import OPERATORS, Words, spelled, split, suggestion
from dispatch.core.arrays import Array, Shape, dense_strides, phantom
from dispatch.core.dtypes import FLOAT32, INT32, DType
from dispatch.devices import CPU
from dispatch.problems import Problem, ProductProblem
from dispatch.problems.notation import list_text, shape_text
from dispatch.problems.prepacked import without_copying

SETTINGS = ("device", "threads", "precision")
_MOST_TRIAL_PRODUCTS = 10**7


class Request(NamedTuple):
    problem: Problem
    impl: str | None


def _axes(name: str, order: str | Shape, letters: str, ndim: int) -> Shape:
    """A memory order as axes, slowest first. `letters` name the axes, where they have names."""
    named = {"c": range(ndim), "f": range(ndim)[::-1]}
    axes = tuple(named.get(order) or map(letters.find, order)) if isinstance(order, str) else order
    if sorted(axes) != list(range(ndim)):
        given = order if isinstance(order, str) else list_text(order)
        lettered = f" or the letters {letters.upper()}" if len(letters) == ndim else ""
        choices = f"C, F or the axes 0 to {ndim - 1}{lettered}"
        raise ValueError(f"--{name}-order must be {choices}, slowest first, not {given}")
    return axes


def _operand(name: str, shape: Shape, dtype: DType, options: dict[str, Any], letters: str) -> Array:
    order, strides = options.pop(f"{name}_order", None), options.pop(f"{name}_strides", None)
    if strides is None:
        strides = dense_strides(shape, None if order is None else _axes(name, order, letters, len(shape)))
    elif order is not None:
        raise ValueError(f"give --{name}-order or --{name}-strides, not both")
    elif len(strides) != len(shape):
        raise ValueError(f"--{name}-strides has {len(strides)} values, but {shape_text(shape)} has {len(shape)} axes")
    return phantom(shape, dtype, strides)


def _letters(words: Words, traits: Traits, options: dict[str, Any]) -> tuple[str, str]:
    """The names of the axes of the first operand, and of the others."""
    named_rank, ndim = re.search(r"(?:conv|transpose|pool)([123])d", words.op), len(words.shapes[0])
    rank = int(named_rank[1]) if named_rank else ndim - 2
    spatial = "dhw"[-rank:]
    data = options.get("layout", f"nc{spatial}")
    if ndim == rank + 1:
        data = data.removeprefix("n")
    if "x" in traits.data and not traits.has_recipe:  # the second is data too
        return data, data
    channels = "io" if "transpose" in words.op else "oi"
    return data, options.get("kernel_layout", channels + spatial)


def _operands(words: Words, traits: Traits, types: list[DType], options: dict[str, Any]) -> list[Array]:
    x_letters, letters = _letters(words, traits, options)
    x = _operand("x", words.shapes[0], types[0], options, x_letters)
    if len(words.shapes) == 1:
        return [x]
    w_type = types[min(len(types) - 1, 1)]
    if not (traits.prepacks and options.pop("prepack", False)):
        others = zip("wv", words.shapes[1:], strict=False)
        return [x, *(_operand(name, shape, w_type, options, letters) for name, shape in others)]
    if "w_order" in options or "w_strides" in options:
        raise ValueError("--prepack copies the weights in C order, so --w-order and --w-strides have no meaning")
    return [x, without_copying(_operand("w", words.shapes[1], w_type, options, ""))]


def _check_words(words: Words) -> None:
    if words.op not in OPERATORS:
        hint = suggestion(words.op, OPERATORS) or "; `dispatch bench --help` lists them"
        raise ValueError(f"there is no operator {words.op!r}{hint}")
    traits, parameters = OPERATORS[words.op]._traits, inspect.signature(OPERATORS[words.op]).parameters
    least, most, count = traits.operands, max(traits.operands, len(traits.data)), len(words.shapes)
    if not least <= count <= most:
        wanted = " or ".join(("one", "two", "three")[least - 1 : most])
        hint = ": write a line for each pair" if words.op == "einsum" and count > 2 else ""
        raise ValueError(f"{words.op} takes {wanted} {'shape' if most == 1 else 'shapes'}, not {count}{hint}")
    types = count + 1 if {"dtype", "output"} & {*parameters, *traits.keywords} else count
    if len(given := words.options.get("dtype", ())) > types:
        raise ValueError(f"--dtype lists at most {types} for {words.op}, not {list_text(given)}")


def _raise_originals_objection(function: Operator[...], operands: list[Any], options: dict[str, Any]) -> None:
    """A drop-in leaves wrong arguments for NumPy or SciPy to name. A plain filter shows them on a corner of `x` too."""
    if not function._traits.has_recipe:
        x, w = operands
        corner = (slice(taps + 1) for taps in (w.shape + (1,) * x.ndim)[: x.ndim])
        operands = [x[*corner], w]
    arrays = [each for each in (*operands, *options.values()) if isinstance(each, np.ndarray)]
    if math.prod(max(each.size, 1) for each in arrays) <= _MOST_TRIAL_PRODUCTS:

        def real(value: Any) -> Any:
            return np.zeros(value.shape, value.dtype) if isinstance(value, np.ndarray) else value

        try:
            function(*map(real, operands), **{name: real(value) for name, value in options.items()} | {"impl": None})
        except (RuntimeError, LookupError, ArithmeticError, MemoryError) as error:
            raise ValueError(str(error)) from None


def _check_options(function: Operator[...], positional: int, options: dict[str, Any]) -> None:
    op, parameters = function._name, inspect.signature(function).parameters
    for name in options.keys() - {*parameters, *function._traits.keywords}:
        raise ValueError(f"{op} has no option {spelled(name)}")
    for name, parameter in list(parameters.items())[positional:]:
        if parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD and name not in options:
            raise ValueError(f"{op} needs {spelled(name)}")


def _describe(words: Words, options: dict[str, Any]) -> tuple[requests.Request, list[Array]]:
    """The call and its positional arguments. `options` become its keywords."""
    function = OPERATORS[words.op]
    traits, parameters = function._traits, inspect.signature(function).parameters
    types = options.pop("dtype", [FLOAT32])
    operands = _operands(words, traits, types, options)
    residual_type = options.pop("residual_dtype", None) if options.get("residual") else None
    if "residual_dtype" in options:
        raise ValueError("--residual-dtype needs --residual")
    if "mask" in options and "mask" in parameters:
        options["mask"] = _operand("mask", options["mask"], options.pop("mask_dtype", np.dtype(bool)), options, "")
    if traits.from_line is not None:
        operands = traits.from_line(operands, options)
    elif traits.data:
        options |= dict(zip(traits.data, operands, strict=True))
        operands = []
    _check_options(function, len(operands), options)
    bias, residual, quant = (options.pop(name, False) for name in ("bias", "residual", "quant"))
    if len(types) > len(words.shapes):
        options["output" if "output" in parameters else "dtype"] = types[-1]
    if quant:  # the result's type tells whether there is a scale
        options["quant"] = dispatch.Quant(scale=None if options.get("dtype", INT32) == INT32 else 1.0)
    try:
        call = describe(function, *operands, **options)
    except dispatch.UnsupportedError:
        if traits.has_original:
            _raise_originals_objection(function, operands, options)
        raise
    if not (bias or residual):
        return call, operands
    problem, result = call.binding.problem, call.binding.result
    assert isinstance(problem, ProductProblem)
    if bias:
        options["bias"] = phantom((problem.out.shape[problem.channel_axis],), problem.sum_type)
    if residual:
        options["residual"] = phantom(result.shape, residual_type or result.dtype, result.strides)
    return describe(function, *operands, **options), operands


def phantom_call(problem: Problem) -> tuple[Callable[..., Array], list[Array], dict[str, Any]]:
    """The function, operands and keywords of a problem's line."""
    words = split(problem.line())
    options = {name: value for name, value in words.options.items() if name not in (*SETTINGS, "wide_bias")}
    return OPERATORS[words.op], _describe(words, options)[1], options


def read_words(words: Words, defaults: Mapping[str, Any]) -> Request:
    _check_words(words)
    options = {**defaults, **words.options}
    device, threads, precision = (options.pop(name, None) for name in SETTINGS)
    wide_bias = options.pop("wide_bias", False)
    try:
        with dispatch.config(threads=threads, precision=precision):
            call, _ = _describe(words, options)
    except (TypeError, OverflowError) as error:
        raise ValueError(str(error)) from None
    problem = dataclasses.replace(call.binding.problem, device=device or CPU)
    if isinstance(problem, ProductProblem) and problem.epilogue.bias and problem.may_have_narrow_bias:
        problem = dataclasses.replace(problem, epilogue=problem.epilogue._replace(narrow_bias=not wide_bias))
    elif wide_bias:
        raise ValueError("--wide-bias needs --bias, a GPU and a 16-bit float result")
    check_serves(call.impl, problem)
    return Request(problem, call.impl)


def read_line(line: str, defaults: Mapping[str, Any] | None = None) -> Request:
    """Raises `ValueError`, with the cause, for anything that is not a valid call. `defaults` are of `SETTINGS`."""
    return read_words(split(line), defaults or {})
