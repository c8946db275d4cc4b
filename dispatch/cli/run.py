"""`dispatch run`: a Python program, as the interpreter itself would start it, inside `patched()`."""

from __future__ import annotations

import builtins
import functools
import importlib.machinery
import io
import os
import pkgutil
import runpy
import site
import sys
import sysconfig
import time
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dispatch
from dispatch.calling import records
from dispatch.host.files import replace_text
from dispatch.host.system import SYSTEM
from dispatch.patching.stand_ins import StandIn
from dispatch.report import formats

STANDARD_ERROR = Path("-")
_PACKAGE = os.path.dirname(dispatch.__file__) + os.sep
_run_as_main: Callable[..., Any] = runpy._run_module_as_main  # type: ignore[attr-defined]  # what `python -m` calls


def _forget_shadowed(folder: str) -> None:
    """The program's own `statistics.py`, say, must win over the one that the command has imported."""
    for name in {each.name for each in pkgutil.iter_modules([folder])} & sys.modules.keys() - {"__main__", "dispatch"}:
        origin = getattr(sys.modules[name].__spec__, "origin", None) or ""
        if os.path.isabs(origin) and not origin.startswith(os.path.join(folder, name)):
            for loaded in [each for each in sys.modules if each.partition(".")[0] == name]:
                del sys.modules[loaded]


def _new_main(first_path: str, argv: list[str]) -> types.ModuleType:
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    sys.argv[:] = argv
    if not sys.flags.safe_path:
        sys.path[0] = first_path
        _forget_shadowed(first_path)
    return main


def module_starter(name: str, arguments: list[str]) -> Callable[[], Any]:
    _new_main(os.getcwd(), ["-m", *arguments])
    return functools.partial(_run_as_main, name)


def script_starter(script: str, arguments: list[str]) -> Callable[[], Any]:
    """A folder or a zip file runs its `__main__.py`."""
    path = SYSTEM.script_path(script)
    if pkgutil.get_importer(path) is not None:
        _new_main(path, [script, *arguments])
        if sys.path[0] != path:  # under -P, `_new_main` leaves the path alone
            sys.path.insert(0, path)
        return functools.partial(_run_as_main, "__main__", False)
    with io.open_code(path) as file:
        source = file.read()
    compiled = pkgutil.read_code(io.BytesIO(source))  # None unless it is a .pyc file
    main = _new_main(os.path.dirname(os.path.realpath(path)), [script, *arguments])
    vars(main).update(__file__=path, __cached__=None, __loader__=importlib.machinery.SourceFileLoader("__main__", path))
    return lambda: exec(compiled or compile(source, path, "exec", dont_inherit=True), vars(main))


def _without_our_frames(traceback: types.TracebackType | None) -> types.TracebackType | None:
    """Those that start the program, and those between a patched call and the original that raised."""
    kept, is_hidden = [], True
    while traceback is not None:
        code = traceback.tb_frame.f_code
        is_ours = code.co_filename.startswith(_PACKAGE)
        is_hidden = is_ours and (is_hidden or code is StandIn.__call__.__code__)
        if not is_hidden:
            kept.append(traceback)
        traceback = traceback.tb_next
    for each in reversed(kept):
        traceback = types.TracebackType(traceback, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return traceback


def _hide_our_frames(hook: Callable[..., Any], error: BaseException, traceback: Any, kind: type, *_: Any) -> None:
    """`traceback` is that of the program alone, from before the error left the command."""
    link: BaseException | None = error.with_traceback(traceback)
    seen = set()
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        link.__traceback__ = _without_our_frames(link.__traceback__)
        link = link.__cause__ or link.__context__
    hook(kind, error, error.__traceback__)


class _CallingLines:
    """The innermost line of the program's own, outside Python's and the installed libraries; else the caller's."""

    def __init__(self) -> None:
        self._libraries = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages(), "<frozen")
        self._start = os.path.join(os.getcwd(), "")

    def __call__(self) -> str:
        frame: types.FrameType | None = sys._getframe()
        caller = ""
        while frame is not None:
            path = frame.f_code.co_filename
            if frame.f_code is run.__code__:
                break
            if not path.startswith(_PACKAGE):
                line = f"{path.removeprefix(self._start)}:{frame.f_lineno}"
                if not path.startswith(self._libraries):
                    return line
                caller = caller or line
            frame = frame.f_back
        return caller


@contextmanager
def _reporting(title: str, output: Path, complain: Callable[[str], None]) -> Iterator[None]:
    """A report that cannot be written does not change how the program ends."""
    records.calling_line, process, began = _CallingLines(), os.getpid(), time.perf_counter()
    try:
        with dispatch.profile() as profile:
            yield
    finally:
        if os.getpid() == process:  # a forked child may end here too
            report = profile._report(title, time.perf_counter() - began)
            try:
                if output == STANDARD_ERROR:
                    print(formats.writer("table")(report), end="", file=sys.__stderr__)
                else:
                    replace_text(output, formats.writer(formats.format_of(output))(report))
            except OSError as error:
                complain(f"cannot write {output}: {error.strerror}")


def run(start: Callable[[], Any], title: str, report: Path | None, complain: Callable[[str], None]) -> None:
    """Whatever the program raises goes on to the interpreter, which alone knows every exit status."""
    dispatch.patched().__enter__()  # never left: threads and exit handlers outlive the main module
    try:
        if report is None:
            start()
        else:
            with _reporting(title, report, complain):
                start()
    except SystemExit:
        raise
    except BaseException as error:
        sys.excepthook = functools.partial(_hide_our_frames, sys.excepthook, error, error.__traceback__)
        raise
