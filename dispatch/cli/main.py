"""The command's arguments, output and exit status."""

from __future__ import annotations

import argparse
import functools
import io
import json
import os
import re
import sys
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from rich.console import Console

import dispatch
from dispatch.cli import bench, cache, info, run, words
from dispatch.cli.inputs import input_first, workload_of
from dispatch.core import settings
from dispatch.host.files import replace_text
from dispatch.report import formats, terminal
from dispatch.report.columns import printable
from dispatch.report.model import Report

WRONG_ANSWER, MISTAKE, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141
T = TypeVar("T")

_INPUTS = """\
INPUT is a problem line, a file with one such line for each layer (- is
standard input), or a model:
  dispatch {0} conv2d 1x64x56x56 64x64x3x3 --padding 1
  dispatch {0} batch_matmul 8x128x64 1x256x64 --transpose-b --dtype uint8,int8
  dispatch {0} layers.txt --threads 1
  dispatch {0} model.onnx --shape input=1x3x224x224 --output report.html

{1}

{2}"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)  # a later option could make an abbreviation ambiguous

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see `{self.prog} --help`)")


def _add_reporting_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    options = ", ".join(sorted(map(words.spelled, [*words.FLAGS, *words.READERS])))
    lists = (f"Operators: {', '.join(words.OPERATORS)}", f"A line's options, named as in Python: {options}")
    command: argparse.ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=summary,
        usage=f"dispatch {name} {'INPUT' if name == 'flops' else '[INPUT]'} [options]",
        epilog=_INPUTS.format(name, *(textwrap.fill(each, 79, break_on_hyphens=False) for each in lists)),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_argument("--format", type=str.lower, choices=formats.FORMATS, help="default: as FILE ends, else table")
    command.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the report to FILE")
    command.add_argument("--shape", action="append", default=[], metavar="NAME=SHAPE", help="set a model's input")
    command.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=FILE.npy",
        help="data for a model whose shapes depend on it",
    )
    return command


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="dispatch", description="Count, time and tune convolutions and matrix products.")
    parser.add_argument("--version", action="version", version=f"dispatch {dispatch.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    command: argparse.ArgumentParser = commands.add_parser("info", help="show the CPU, the kernels and the libraries")
    command.add_argument("--format", type=str.lower, choices=("table", "json"))
    command.add_argument("--device", help="only the libraries of this one, such as cuda or opencl")
    command = _add_reporting_command(commands, "bench", "check and time every candidate; with no INPUT, a short tour")
    command.add_argument("--save", action="store_true", help="try block sizes too, and store each winner")
    command = _add_reporting_command(commands, "tune", "the same as bench --save")
    command.add_argument("--save", action="store_true", default=True, help=argparse.SUPPRESS)
    _add_reporting_command(commands, "flops", "count MACs, FLOPs, parameters and bytes, without running anything")
    command = commands.add_parser(
        "run",
        help="run a Python program with NumPy's and SciPy's functions patched",
        description="Run a Python program as `python` would, with NumPy's and SciPy's functions patched.",
        usage="dispatch run [--report FILE] (SCRIPT | -m MODULE) [ARGS ...]",
    )
    command.add_argument(
        "--report", type=Path, metavar="FILE", help="save a profile: .html, .json, .csv, or - for stderr"
    )
    command.add_argument("-m", dest="module", metavar="MODULE", help="run a module instead of a script")
    commands.add_parser("cache", help="show or clear the tuning store").add_argument(
        "action", choices=("show", "clear")
    )
    return parser


def _check_output(output: Path, given: list[str]) -> None:
    """Fail before a long run, and never overwrite the input."""
    if output.is_dir() or not os.access(output if output.exists() else output.parent, os.W_OK):
        raise ValueError(f"cannot write {output}: it is a folder, or read-only, or in a folder that does not exist")
    if given and output.is_file() and os.path.isfile(given[0]) and output.samefile(given[0]):
        raise ValueError(f"--output {output} would overwrite the input")


def _count_or_bench(arguments: argparse.Namespace, given: list[str]) -> int:
    if "--save" in given:
        raise ValueError("--save belongs to bench: flops measures nothing, so it has nothing to store")
    output = None if arguments.output == Path("-") else arguments.output
    name = arguments.format or (
        "table" if output is None else formats.format_of(output, formats.ENDINGS | {".txt": "table"})
    )
    write = formats.writer(name)
    if output is not None:
        _check_output(output, given)
    work = workload_of(arguments, given)
    if arguments.command == "flops":
        rows = [layer.row for layer in work.layers]
        outcome = bench.Outcome(Report("flops", work.title, rows, None, work.uncounted, work.notes), False, None)
    else:
        outcome = bench.bench(work, arguments.save)
    if output is not None:
        replace_text(output, write(outcome.report))
    else:
        sys.stdout.write(terminal.render(outcome.report, Console()) if name == "table" else write(outcome.report))
    wrong = [(row, each) for row in outcome.report.rows for each in row.candidates if each.wrong]
    for row, each in wrong:
        _complain(f"{each.name}, on {row.problem}: {each.refusal}")
    if outcome.failure is not None:
        _complain(str(outcome.failure))
    if wrong:
        return WRONG_ANSWER
    if outcome.interrupted:
        return INTERRUPTED
    return MISTAKE if outcome.failure else 0


def _program(argv: list[str]) -> Callable[[], None]:
    """Everything after the script or the module is the program's own, whatever it looks like."""
    at = 1
    while at < len(argv) and argv[at].startswith("-"):
        option = argv[at]
        at += 2 if option in ("--report", "-m") else 1
        if option.startswith("-m") or option == "--":
            break
    arguments, rest = _parser().parse_args([each for each in argv[:at] if each != "--"]), argv[at:]
    if arguments.module is None and not rest:
        raise ValueError("run needs a script, or -m and a module (see `dispatch run --help`)")
    report = arguments.report
    if report not in (None, run.STANDARD_ERROR):
        formats.check_installed(formats.format_of(report))
        _check_output(report, rest if arguments.module is None else [])
        report = report.absolute()  # the program may change its folder
    if arguments.module is None:
        title, start = rest[0], run.script_starter(rest[0], rest[1:])
    else:
        title, start = arguments.module, run.module_starter(arguments.module, rest)
    return functools.partial(run.run, start, title, report, _complain)


def _run(argv: Sequence[str]) -> int:
    parser = _parser()
    arguments, given = parser.parse_known_args(
        [re.sub(r"^--[\w-]+", lambda name: name[0].lower(), each) for each in argv]
    )
    settings.current()  # a wrong environment variable is reported as such, before any line is blamed
    if arguments.command in ("bench", "tune", "flops"):
        return _count_or_bench(arguments, input_first(given))
    if given:
        parser.error(f"unrecognized arguments: {' '.join(given)}")
    if arguments.command == "cache":
        for line in cache.show() if arguments.action == "show" else cache.clear():
            print(printable(line))
    elif arguments.command is None:
        parser.print_help()
    else:
        _show_info(arguments)
    return 0


def _show_info(arguments: argparse.Namespace) -> None:
    device = words.split(f"info --device {arguments.device}").options["device"] if arguments.device else None
    if arguments.format == "json":
        print(json.dumps(info.facts(device), indent=1))
    else:
        Console().print(info.as_table(info.facts(device)))


def _complain(message: str) -> None:
    print(f"dispatch: {printable(message)}", file=sys.stderr)


def _attempt(action: Callable[[], T]) -> T | int:
    """Its result, or the exit status for what went wrong."""
    try:
        result = action()
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        _complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        _complain(f"out of memory. {error}")
    except (ValueError, ModuleNotFoundError) as error:
        _complain(str(error))
    else:
        return result
    return MISTAKE


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    if argv[:1] == ["run"]:
        if isinstance(program := _attempt(functools.partial(_program, argv)), int):
            return program
        program()  # with the streams as they are, and its exceptions its own
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as in files, and as a page declares
    return _attempt(functools.partial(_run, argv))
