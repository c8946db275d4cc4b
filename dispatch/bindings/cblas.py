"""Finds a CBLAS: the OpenBLAS inside NumPy's wheel, else the system's."""

import contextlib
import ctypes
import functools
import importlib
import threading
from collections.abc import Iterator
from typing import Any

from dispatch.bindings.blas import FLOAT_LETTERS, Library, Routines, once, symbol_address

# Only decorated names tell the integers' width. An undecorated one is taken from system libraries alone.
NUMPY_SPELLINGS = ("scipy_{}64_", "{}64_", "scipy_{}")
SYSTEM_LIBRARIES = (
    "libopenblas.so.0",
    "libflexiblas.so.3",
    "libblis.so.4",
    "libcblas.so.3",
    "libblas.so.3",
    "/System/Library/Frameworks/Accelerate.framework/Accelerate",
)

_lowering = threading.Lock()


@contextlib.contextmanager
def _at_most(get_threads: Any, set_threads: Any, threads: int) -> Iterator[None]:
    """OpenBLAS has one count for the process. One caller at a time lowers it, so that it is always put back."""
    if get_threads is None or get_threads() <= threads or not _lowering.acquire(blocking=False):
        yield
        return
    before = get_threads()
    try:
        set_threads(threads)
        yield
    finally:
        set_threads(before)
        _lowering.release()


def _open(path: str, spelling: str, origin: str) -> Library:
    library = ctypes.CDLL(path)
    routines = {
        letter: Routines(*(symbol_address(library, spelling.format(f"cblas_{letter}gem{kind}")) for kind in "mv"))
        for letter in FLOAT_LETTERS
    }
    config, get_threads, set_threads = (
        getattr(library, spelling.format(f"openblas_{name}"), None)
        for name in ("get_config", "get_num_threads", "set_num_threads")
    )
    version = path.rpartition("/")[2]
    if config is not None:
        config.restype = ctypes.c_char_p
        version = " ".join(config().decode().split()[:2])
    at_most = functools.partial(_at_most, get_threads, set_threads)
    return Library(f"{version} ({origin})", spelling.endswith("64_"), routines, at_most)


@once
def load() -> Library:
    """Raises OSError, with a sentence that says why there is none."""
    # A symbol looked up in NumPy's extension is also found in the libraries that it links.
    numpy = str(importlib.import_module("numpy._core._multiarray_umath").__file__)
    sources = [(numpy, spelling, "NumPy's") for spelling in NUMPY_SPELLINGS]
    for source in (*sources, *((name, "{}", "the system's") for name in SYSTEM_LIBRARIES)):
        with contextlib.suppress(OSError, AttributeError):
            return _open(*source)
    raise OSError("This NumPy brings no OpenBLAS, and the system has no CBLAS: install OpenBLAS.")
