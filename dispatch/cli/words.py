"""Splits a problem line, as people type it, into its operator, shapes and options."""

from __future__ import annotations

import ast
import difflib
import functools
import importlib
import inspect
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

import dispatch
from dispatch.calling.operators import OPERATORS as OPERATORS
from dispatch.core.arrays import Shape
from dispatch.core.dtypes import DType, is_numeric
from dispatch.devices import Device, numbered

for _public_name in dir(dispatch):  # loading them fills the registry
    getattr(dispatch, _public_name)

MAX_LINE = 2000
MAX_AXES = 32

_TRUTH = {"true": True, "false": False}
_TYPE_NAMES = {"fp16": "float16", "fp32": "float32", "fp64": "float64", "bf16": "bfloat16"}
_SUBSCRIPTS = re.compile(r"(?i:subscripts)[ =](\S+)")  # in which i and I differ
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")  # zero widths, direction marks, BOM


class Words(NamedTuple):
    op: str
    shapes: list[Shape]
    options: dict[str, Any]  # by their names in Python


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def _integers(text: str) -> tuple[int, ...]:
    bare = re.sub(r"[][()]", "", text).removesuffix(",")
    if "x" in bare and "," in bare:
        raise ValueError(f"{text!r} mixes x and commas: use one of them, and a space between two shapes")
    if not re.fullmatch(r"(-?[0-9]{1,18}([x,]-?[0-9]{1,18})*)?", bare):
        raise ValueError(f"{text!r} is not a list of whole numbers of up to 18 digits, such as 1x3x224x224")
    return tuple(map(int, re.findall(r"-?[0-9]+", bare)))


def shape(text: str) -> Shape:
    sizes = _integers(tidy(text))
    if not 1 <= len(sizes) <= MAX_AXES or min(sizes) < 0:
        raise ValueError(f"a shape has 1 to {MAX_AXES} sizes, none negative, unlike {text!r}")
    return sizes


def _one_or_more(text: str) -> int | tuple[int, ...]:
    values = _integers(text)
    return values[0] if len(values) == 1 else values


def _padding(text: str) -> Any:
    if text[:1].isalpha():
        return text.replace("-", "_")
    if text.count("(") + text.count("[") > 1:  # one (before, after) pair per axis
        return [_integers(pair) for pair in re.findall(r"[\[(]([^][()]*)[])]", text)]
    return _one_or_more(text)


def _number(text: str) -> complex:
    for kind in (int, float, complex):
        try:
            return kind(text)
        except ValueError:
            pass
    raise ValueError(f"{text!r} is not a number")


def _atoms(parsed: Any) -> Any:
    if isinstance(parsed, tuple | list):
        return tuple(map(_atoms, parsed))
    try:
        return _number(parsed)
    except ValueError:
        return {**_TRUTH, "none": None}.get(parsed, parsed)


def _value(text: str) -> Any:
    """A number, a word, or nested lists of them."""
    quoted = re.sub(r"[^][(),]+", lambda atom: repr(atom[0]), re.sub(r"(?<=[0-9])x(?=[0-9])", ",", text))
    try:
        return _atoms(ast.literal_eval(quoted))
    except (SyntaxError, ValueError, MemoryError):
        raise ValueError(f"{text!r} is not a number, a word or a list of them") from None


@functools.cache
def _own_readers(op: str) -> dict[str, Callable[[str], Any]]:
    """A drop-in with a recipe takes whatever its original does, and leaves the judging to that."""
    if op not in OPERATORS or not (traits := OPERATORS[op]._traits).has_recipe:
        return {}
    names = {*inspect.signature(OPERATORS[op]).parameters, *traits.keywords}
    data = {*OPERATORS[op]._operands, traits.bias, traits.out, "operands", "kwargs", "dtype", "impl"} - {"window"}
    return dict.fromkeys(names - data, _value)


def _activation(text: str) -> Any:
    if "," in text:
        return tuple(map(_number, text.strip("[]()").split(",")))
    return {"clamp": (0, 6), "none": None}.get(text, text.replace("-", "_"))


def _dtype(text: str) -> DType:
    name = _TYPE_NAMES.get(text, text)
    if name == "bfloat16":
        try:
            return np.dtype(importlib.import_module("ml_dtypes").bfloat16)  # type: ignore[no-any-return]
        except ImportError:
            raise ValueError("bfloat16 needs the ml_dtypes package") from None
    # NumPy would also take "float" for float64, "f16" for float128 and "i8" for int64, which is seldom what is meant.
    if name in np.sctypeDict and re.fullmatch(r"bool|[a-z]{3,}[0-9]+", name) and is_numeric(np.dtype(name)):
        return np.dtype(name)
    raise ValueError(f"{text!r} is not a type such as float16, float32, float64, bfloat16, int8 or uint8")


def _order(text: str) -> str | tuple[int, ...]:
    return text if text.isalpha() else _integers(text)


def _device(text: str) -> Device:
    if not re.fullmatch(r"cpu|(cuda|opencl)(:[0-9]{1,3})?", text):
        raise ValueError(f"{text!r} is not cpu, cuda, cuda:N, opencl or opencl:N")
    kind, _, number = text.partition(":")
    return numbered(kind, int(number or 0))


FLAGS = (
    "bias",
    "residual",
    "quant",
    "prepack",
    "transpose_a",
    "transpose_b",
    "ceil_mode",
    "count_include_pad",
    "wide_bias",
    "is_causal",
    "weight",
)
READERS: dict[str, Callable[[str], Any]] = {
    **{name: reader for op in OPERATORS for name, reader in _own_readers(op).items()},
    **dict.fromkeys(("stride", "dilation", "groups", "kernel_size", "output_size", "axis", "origin"), _one_or_more),
    "output_padding": _one_or_more,
    **dict.fromkeys(("layout", "kernel_layout", "precision", "impl", "mode", "method", "boundary"), str),
    **dict.fromkeys(
        ("x_strides", "w_strides", "v_strides", "mask_strides", "axes", "input_size", "weight_size"), _integers
    ),
    **dict.fromkeys(("x_order", "w_order", "v_order", "mask_order"), _order),
    **dict.fromkeys(("cval", "fillvalue", "scale", "eps"), _number),
    "padding": _padding,
    "activation": _activation,
    "dtype": lambda text: [_dtype(name) for name in text.split(",")],
    **dict.fromkeys(("residual_dtype", "mask_dtype"), _dtype),
    "mask": shape,
    "threads": _one_or_more,
    "device": _device,
    **{name: reader for each in OPERATORS.values() for name, reader in each._traits.readers.items()},
}


def spelled(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def tidy(line: str, keeps_case: bool = False) -> str:
    """Undo what keyboards, editors and habit do to a line: case, spacing, quotes, and the look-alikes of x and --."""
    text = re.sub("[\"'\u2018-\u201f«»]", "", unicodedata.normalize("NFKC", visible(line)))
    text = re.sub("[\u2010\u2212]", "-", text if keeps_case else text.lower())
    text = re.sub(r" ?(->|\u2192)( (?=[A-Za-z.]+(\s|$)))?", "->", text)
    text = re.sub(r"(?<!\S)[\u2013\u2014]-?", "--", text)
    text = re.sub(r"(?<=[0-9])\s*[x×]\s*(?=[0-9])", "x", " ".join(text.split()))
    return re.sub(r" ?([,=]) ?(?!--| )", r"\1", re.sub(r"(?<=[\[(]) | (?=[])])", "", text))


def _name(word: str) -> str:
    """An option's name in Python."""
    return re.sub(r"^[aq]_", "x_", re.sub(r"^[bk]_", "w_", word.removeprefix("--").replace("-", "_")))


def is_value(option: str, word: str) -> bool:
    """Whether the word after an option belongs to it."""
    return _name(option) in READERS or (_name(option) in FLAGS and word.lower() in _TRUTH)


def _option(op: str, word: str, rest: list[str]) -> tuple[str, Any]:
    """An option's name and value. It takes the value from `rest` if the word holds none."""
    given, equals, text = word.removeprefix("--").partition("=")
    name = _name(given)
    if name.startswith("no_") and name[3:] in FLAGS and not equals:
        return name[3:], False
    if name in FLAGS:
        if not equals:
            text = rest.pop(0) if rest and rest[0] in _TRUTH else "true"
        if text not in _TRUTH:
            raise ValueError(f"{spelled(name)} is a flag, so it can be true or false but not {text!r}")
        return name, _TRUTH[text]
    if name not in READERS:
        raise ValueError(f"there is no option --{given}{suggestion(spelled(name), map(spelled, [*FLAGS, *READERS]))}")
    if not equals:
        if not rest or rest[0].startswith("--"):
            raise ValueError(f"{spelled(name)} needs a value")
        text = rest.pop(0)
    try:
        return name, _own_readers(op).get(name, READERS[name])(text)
    except ValueError as error:
        raise ValueError(f"{spelled(name)}: {error}") from None


def split(line: str) -> Words:
    if len(line) > MAX_LINE:
        raise ValueError(f"a problem line has at most {MAX_LINE:,} characters, not {len(line):,}")
    op, *rest = tidy(line).split() or [""]
    words = Words(op.replace("-", "_"), [], {})
    while rest:
        word = rest.pop(0)
        if word.startswith("--") or "=" in word:
            name, value = _option(words.op, word, rest)
            if name in words.options:
                raise ValueError(f"{spelled(name)} is given twice")
            words.options[name] = value
        elif re.match(r"-?[a-z]", word):
            raise ValueError(f"{word!r} is neither a shape nor an option, which starts with --")
        else:
            words.shapes.append(shape(word))
    if "subscripts" in words.options and (typed := _SUBSCRIPTS.search(tidy(line, keeps_case=True))):
        words.options["subscripts"] = typed[1]
    return words
