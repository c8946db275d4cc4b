"""From the command's words to a workload: a problem line, a file of them, a model, or the tour."""

import argparse
import functools
import importlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dispatch.cli import bench, words, workload
from dispatch.cli.lines import SETTINGS, read_line
from dispatch.cli.workload import Workload


def _model(path: Path, arguments: argparse.Namespace, defaults: dict[str, Any]) -> Workload:
    try:
        reader = importlib.import_module("dispatch.cli.onnx_layers")
    except ModuleNotFoundError as error:
        raise ValueError(f"reading {path} needs {error.name}: install the `onnx` extra") from None
    model: Workload = reader.from_model(path, arguments.shape, arguments.input, defaults)
    return model


def _is_line(given: list[str]) -> bool:
    """Whether the words are a problem line, right or wrong, and not a file's name and settings."""
    if not given or given[0].startswith("--"):
        return False
    first, second = words.tidy(given[0]), words.tidy("".join(given[1:2]))
    if re.match(r"[\[(]?[0-9]", second):
        return True
    has_shape = re.match(r"\S+ [\[(]?[0-9]+[x,]", first) is not None
    return not os.path.exists(given[0]) and (has_shape or first.split(" ")[0] in words.OPERATORS)


def _defaults(given: list[str]) -> dict[str, Any]:
    """The settings for lines that give none. A wrong value is the command's mistake, and not the first line's."""
    rest = words.split(" ".join(["-", *given]))
    if rest.shapes or rest.options.keys() - SETTINGS:
        raise ValueError("a file or the tour takes only --device, --threads and --precision of a problem's options")
    read_line("softmax 1", rest.options)
    return rest.options


def input_first(given: list[str]) -> list[str]:
    """Options may also stand before the operator or the file."""
    at = 0
    while at < len(given) and given[at].startswith("--"):
        has_value = words.is_value(given[at], "".join(given[at + 1 : at + 2]))
        at += 2 if has_value else 1
    return given[at:] + given[:at]


def _take_thread_counts(given: list[str]) -> tuple[list[str], list[int]]:
    """Takes out `--threads 1,2`. A single count stays for the line's reader."""
    text = "\0".join(given)
    found = re.search(r"(?:^|[\0 ])(?:--)?threads[\0 =]([0-9]+(?:,[\0 ]?[0-9]+)+)(?=$|[\0 ])", text, re.IGNORECASE)
    if found is None:
        return given, []
    rest = (text[: found.start()] + text[found.end() :]).split("\0")
    return list(filter(None, rest)), list(dict.fromkeys(map(int, re.findall("[0-9]+", found[1]))))


def _reader(arguments: argparse.Namespace, given: list[str]) -> Callable[[dict[str, Any]], Workload]:
    """What makes the workload, from settings beyond those in `given`."""
    path = Path(given[0]) if given and not given[0].startswith("--") else None
    if path is not None and path.suffix.lower() == ".onnx":
        return lambda more: _model(path, arguments, _defaults(given[1:]) | more)
    if arguments.shape or arguments.input:
        option = "--shape" if arguments.shape else "--input"
        raise ValueError(f"{option} sets an input of an ONNX model, so it needs a file that ends in .onnx")
    if _is_line(given):
        return functools.partial(workload.from_line, " ".join(given))
    if path is None and arguments.command == "flops":
        raise ValueError("flops needs a problem line, a workload file or an ONNX model (see `dispatch flops --help`)")
    defaults = _defaults(given if path is None else given[1:])
    if path is None:
        title, lines = "A tour", bench.TOUR.splitlines()
    else:
        title = "standard input" if path == workload.STANDARD_INPUT else str(path)
        lines = workload.read_file(path)
    return lambda more: workload.from_lines(title, lines, defaults | more)


def workload_of(arguments: argparse.Namespace, given: list[str]) -> Workload:
    given, counts = _take_thread_counts(given)
    if counts and arguments.command == "flops":
        raise ValueError("several thread counts belong to bench and tune: flops runs nothing")
    for count in counts:
        _defaults(["--threads", str(count)])
    read = _reader(arguments, given)
    return workload.on_each_thread_count(read, counts) if counts else read({})
