"""What `bench` and `flops` work on: the layers of a problem line, a workload file or a model."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dispatch.cli.lines import Request, read_line
from dispatch.cli.words import visible
from dispatch.problems import MatmulProblem, Problem, ProductProblem
from dispatch.report.model import Row, Uncounted

MAX_FILE_BYTES = 4 << 20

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


def _parameters(problem: Problem) -> int:
    """The second operand of a plain product is a weight only where the line says so, with --prepack."""
    if not isinstance(problem, ProductProblem):
        return 0
    is_weight = problem.prepacked or problem.op == "dense" or not isinstance(problem, MatmulProblem)
    return problem.w.size * is_weight + problem.epilogue.bias * problem.out.shape[problem.channel_axis]


def layer(name: str, request: Request, place: str = "", parameters: int | None = None) -> Layer:
    problem = request.problem
    parameters = _parameters(problem) if parameters is None else parameters
    row = Row(name, problem.line(short=True), problem.macs, problem.bytes, parameters)
    return Layer(row, request, place)


def text_and_name(line: str) -> tuple[str, str]:
    """A comment beside a line names its layer, unless the verbose log wrote it."""
    text, _, comment = (part.strip() for part in line.partition("#"))
    return visible(text).strip(), "" if _LOGGED_CHOICE.fullmatch(comment) else comment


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


def from_file(path: Path, defaults: Mapping[str, Any]) -> Workload:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over the {MAX_FILE_BYTES >> 20} MiB limit for workloads; a model ends in .onnx")
    lines = re.split(r"\r\n?|\n", data.decode("utf-8-sig", "replace"))
    for number, line in enumerate(lines, 1):
        if re.search("[\0\ufffd]", line):
            raise ValueError(f"{path}:{number}: this is not UTF-8 text: save it as UTF-8; a model ends in .onnx")
    return from_lines(str(path), lines, defaults)
