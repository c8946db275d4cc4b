"""What cuDNN and cuBLAS have in common: being found, and handles."""

import importlib
import threading
from collections import defaultdict
from collections.abc import Callable
from importlib import resources
from typing import Any

import cffi

from dispatch.bindings.cupy import cupy

ALIGNMENT = 16  # bytes, of every pointer that cuDNN gets; below it there are no tensor cores


class Absent(Exception):
    """A library cannot be used. The message says why, as a sentence."""


def declared(library: str) -> Any:
    ffi = cffi.FFI()
    ffi.cdef((resources.files(__package__) / f"{library}_declarations.h").read_text(encoding="utf-8"))
    return ffi


def find(library: str, title: str) -> str:
    """Load a library from wherever CuPy would, be it a wheel, conda or the toolkit, and give its path."""
    pathfinder = importlib.import_module("cuda.pathfinder")  # comes with CuPy
    try:
        return str(pathfinder.load_nvidia_dynamic_lib(library).abs_path)
    except pathfinder.DynamicLibNotFoundError:
        if library == "cudnn" and tuple(map(int, pathfinder.__version__.split(".")[:2])) < (1, 7):
            raise Absent(f"cuda-pathfinder {pathfinder.__version__} cannot find cuDNN: 1.7 is needed.") from None
        raise Absent(f"{title} is not installed: add the cuda12 or cuda13 extra.") from None
    except (OSError, RuntimeError) as error:
        raise Absent(f"{title} cannot be loaded: {error}") from None


def open_library(ffi: Any, library: str, title: str, functions: tuple[str, ...]) -> Any:
    try:
        lib = ffi.dlopen(find(library, title))
        for name in functions:
            getattr(lib, name)
    except (OSError, AttributeError) as error:
        raise Absent(f"{title} cannot be used: {error}") from None
    return lib


def addresses(ffi: Any, lib: Any, functions: tuple[str, ...]) -> dict[str, int]:
    """For csrc/libraries/nvidia_calls.c."""
    return {name: int(ffi.cast("uintptr_t", getattr(lib, name))) for name in functions}


class _Borrowed(dict[int, Any]):
    """One thread's handles by device, which go back to the spares when it ends."""

    def __init__(self, spares: dict[int, list[Any]]) -> None:
        self.spares = spares

    def __del__(self) -> None:
        for device, handle in self.items():
            self.spares[device].append(handle)


class Handles(threading.local):
    """One handle per thread and device. None is ever destroyed, since that would wait for the whole GPU."""

    def __init__(self, create: Callable[[], Any], spares: defaultdict[int, list[Any]]) -> None:
        # This runs again in each thread, with the same arguments.
        self._create, self._own = create, _Borrowed(spares)

    def get(self, device: int) -> Any:
        handle = self._own.get(device)
        if handle is None:
            with cupy().cuda.Device(device):
                # A new thread has a current GPU but no context on it, and CuPy binds one only for its own launches.
                cupy().cuda.runtime.setDevice(device)
                try:
                    handle = self._own.spares[device].pop()
                except IndexError:
                    handle = self._create()
            self._own[device] = handle
        return handle
