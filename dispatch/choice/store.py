"""Measured winners, one small JSON file each. No state of the folder or of a file can fail a call."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import math
import os
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from dispatch.core.implementation import Parameters
from dispatch.core.machine import hardware
from dispatch.core.notation import problem_line
from dispatch.core.problems import Problem

FORMAT = 1
MAX_ENTRY_BYTES = 1 << 16

_OUR_FILE = re.compile(r"tuned-[0-9a-f]{32}\.json(\.[0-9a-f]{16}\.tmp)?")
_unsaved: dict[Path, Record] = {}  # what could not be written still serves this process


class Measured(NamedTuple):
    seconds: float | None  # None if it gave no time that counts: it declined, was wrong or was far too slow
    parameters: Parameters
    version: str  # of its library


class Record(NamedTuple):
    problem: str
    hardware: str
    winner: str
    candidates: dict[str, Measured]


class UnreadableError(Exception):
    """A file holds no record for this version. The message says why."""


class _NewerFormatError(UnreadableError):
    pass


def folder() -> Path:
    usual = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(os.environ.get("DISPATCH_CACHE_DIR") or f"{usual}/dispatch"))


def key(problem: Problem) -> tuple[str, str]:
    """The problem's line and its hardware. Like GPUs share entries, whatever their numbers."""
    anywhere = dataclasses.replace(problem, device=problem.device.partition(":")[0])
    return problem_line(anywhere), hardware(problem.device)


def _path(line: str, machine: str) -> Path:
    digest = hashlib.sha256(f"{line}\n{machine}".encode()).hexdigest()
    return folder() / f"tuned-{digest[:32]}.json"


def _checked(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError
    return value


def _measured(fields: Any) -> Measured:
    seconds = fields["seconds"]
    if seconds is not None and not 0 <= _checked(seconds, float) < math.inf:
        raise ValueError
    parameters = {name: _checked(value, int) for name, value in _checked(fields["parameters"], dict).items()}
    return Measured(seconds, parameters, _checked(fields["version"], str))


def read(path: Path) -> Record:
    try:
        with path.open("rb") as file:
            fields = json.loads(file.read(MAX_ENTRY_BYTES))
        if _checked(fields["format"], int) > FORMAT:
            raise _NewerFormatError(f"its format, {fields['format']}, is from a newer dispatch")
        candidates = {name: _measured(each) for name, each in _checked(fields["candidates"], dict).items()}
        line, machine, winner = (_checked(fields[name], str) for name in ("problem", "hardware", "winner"))
        _checked(candidates[winner].seconds, float)
    except OSError as error:
        raise UnreadableError(error.strerror) from None
    except (ValueError, TypeError, KeyError, RecursionError):
        raise UnreadableError("it is damaged") from None
    return Record(line, machine, winner, candidates)


def load(problem: Problem) -> Record | None:
    if not (_unsaved or os.path.isdir(folder())):
        return None
    wanted = key(problem)
    path = _path(*wanted)
    try:
        record = _unsaved.get(path) or read(path)
    except UnreadableError:
        return None
    return record if (record.problem, record.hardware) == wanted else None


def save(record: Record) -> None:
    """Replace the problem's entry in one step. After an `OSError` the record lasts as long as this process."""
    path = _path(record.problem, record.hardware)
    _unsaved[path] = record
    try:
        read(path)
    except _NewerFormatError as error:
        raise OSError(f"{path.name} is left as it is: {error}") from None
    except UnreadableError:
        pass
    candidates = {name: each._asdict() for name, each in record.candidates.items()}
    text = json.dumps({"format": FORMAT, **record._asdict(), "candidates": candidates}, indent=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{path.name}.{os.urandom(8).hex()}.tmp")
    try:
        temporary.write_text(f"{text}\n")
        temporary.replace(path)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
    _unsaved.pop(path, None)


def files() -> list[Path]:
    """The store's own files, with any that a killed writer left. The folder may hold others."""
    if not folder().exists():
        return []
    return sorted(path for path in folder().iterdir() if _OUR_FILE.fullmatch(path.name) and not path.is_dir())
