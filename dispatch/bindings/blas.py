"""A loaded CBLAS, as csrc/libraries/blas_loop.c calls it. The routines' C declarations are in that file."""

import ctypes
import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

FLOAT_LETTERS = "sdcz"


class Routines(NamedTuple):
    """Addresses, or 0 where the library has none."""

    gemm: int
    gemv: int = 0
    gemm_batch: int = 0


class Library(NamedTuple):
    version: str
    wide_integers: bool
    routines: dict[str, Routines]  # by BLAS's letter for the type, or "i" for uint8 x int8
    at_most: Callable[[int], AbstractContextManager[None]]  # threads, for the calls inside the block


def once(load: Callable[[], Library]) -> Callable[[], Library]:
    """Remember the library, or the OSError that says why there is none."""

    @functools.cache
    def outcome() -> Library | str:
        try:
            return load()
        except OSError as error:
            return str(error)

    def library() -> Library:
        if isinstance(found := outcome(), str):
            raise OSError(found)
        return found

    return library


def symbol_address(library: ctypes.CDLL, name: str) -> int:
    """Raises AttributeError if there is none. ctypes never unloads a library, so the address stays valid."""
    return ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0
