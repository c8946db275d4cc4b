"""What `bench` and `flops` work on: the layers of a problem line, a workload file or a model."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dispatch.cli.lines import Request, read_line
from dispatch.cli.words import visible
from dispatch.problems import MatmulProblem, Problem, ProductProblem, WeightGradientProblem
from dispatch.report.columns import threads_text
from dispatch.report.model import Row, Uncounted

MAX_FILE_BYTES = 4 << 20
STANDARD_INPUT = Path("-")

_LOGGED_CHOICE = re.compile(r"\S+ \((forced|stored|estimated)\)")


@dataclass(frozen=True)
class Layer:
    row: Row  # its name and counts
    request: Request | None  # None for a layer that is counted, but that no operator of ours runs
    place: str = ""  # where a message should send the user


@dataclass
class Workload:
    title: str
    layers: list[Layer]
    uncounted: list[Uncounted] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    whole_runs: list[Callable[[], str]] = field(default_factory=list)  # each times a model, and gives a note


def _parameters(problem: Problem) -> int:
    """The second operand of a plain product is a weight only where the line says so, with --prepack."""
    if not isinstance(problem, ProductProblem):
        return 0
    if isinstance(problem, WeightGradientProblem):
        return problem.out.size
    is_weight = problem.prepacked or problem.op == "dense" or not isinstance(problem, MatmulProblem)
    biases = problem.out.shape[problem.channel_axis] if problem.epilogue.bias else 0
    return problem.w.size + biases if is_weight else biases


def layer(name: str, request: Request, place: str = "", parameters: int | None = None) -> Layer:
    problem = request.problem
    parameters = _parameters(problem) if parameters is None else parameters
    row = Row(name, problem.line(short=True), problem.macs, problem.bytes, parameters)
    return Layer(row, request, place)


def text_and_name(line: str) -> tuple[str, str]:
    """A comment beside a line names its layer, unless the verbose log wrote it."""
    text, _, comment = (part.strip() for part in line.partition("#"))
    return visible(text).strip(), "" if _LOGGED_CHOICE.fullmatch(comment) else comment


def from_line(line: str, defaults: Mapping[str, Any]) -> Workload:
    text, name = text_and_name(line)
    request = read_line(text, defaults)
    only = layer(name or request.problem.op, request)
    return Workload(only.row.problem, [only])


def from_lines(title: str, lines: Iterable[str], defaults: Mapping[str, Any]) -> Workload:
    read = functools.cache(lambda text: read_line(text, defaults))
    layers = []
    for number, line in enumerate(lines, 1):
        text, name = text_and_name(line)
        if text:
            try:
                layers.append(layer(name or f"line {number}", read(text), f"{title}:{number}: "))
            except ValueError as error:
                raise ValueError(f"{title}:{number}: {error}") from None
    if not layers:
        raise ValueError(f"{title} holds no problem line")
    return Workload(title, layers)


def read_file(path: Path) -> list[str]:
    """`-` is standard input."""
    with contextlib.nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over the {MAX_FILE_BYTES >> 20} MiB limit for workloads; a model ends in .onnx")
    lines = re.split(r"\r\n?|\n", data.decode("utf-8-sig", "replace"))
    for number, line in enumerate(lines, 1):
        if re.search("[\0\ufffd]", line):
            raise ValueError(f"{path}:{number}: this is not UTF-8 text: save it as UTF-8; a model ends in .onnx")
    return lines


def on_each_thread_count(read: Callable[[dict[str, Any]], Workload], counts: list[int]) -> Workload:
    """Each layer once for each count, unless its line gives its own or it is not run."""
    workloads, layers = [read({"threads": count}) for count in counts], []
    for versions in zip(*(each.layers for each in workloads), strict=True):
        if all(each.request == versions[0].request for each in versions):
            layers.append(versions[0])
            continue
        for count, each in zip(counts, versions, strict=True):
            name = f"{each.row.name}, {threads_text(count)}"
            layers.append(replace(each, row=replace(each.row, name=name)))
    return replace(workloads[0], layers=layers, whole_runs=[run for each in workloads for run in each.whole_runs])
