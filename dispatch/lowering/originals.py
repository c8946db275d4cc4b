"""NumPy's, SciPy's and CuPy's own functions, imported only when one is needed."""

import functools
import importlib
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

from dispatch.core.arrays import is_pyopencl
from dispatch.core.errors import UnsupportedError


def public_name(op: str, gpu: bool = False) -> str:
    if "." in op:
        return f"cupyx.scipy.{op}" if gpu else f"scipy.{op}"
    return f"cupy.{op}" if gpu else f"numpy.{op}"


@functools.cache
def original(op: str, gpu: bool = False) -> Callable[..., Any]:
    """The function that `dispatch.<op>` stands in for."""
    home, _, name = public_name(op, gpu).rpartition(".")
    named = getattr(importlib.import_module(home), name)
    function: Callable[..., Any] = getattr(named, "_stands_for", named)  # inside `patched`
    return function


def check_has_original(op: str, *values: Any) -> None:
    """NumPy would take a pyopencl array for a sequence, and fetch its elements one by one."""
    if any(map(is_pyopencl, values)):
        raise TypeError(f"{op} does not take pyopencl arrays: use dispatch.matmul or a convolution, or get() them")


def only_the_original(op: str, gpu: bool = False) -> UnsupportedError:
    return UnsupportedError(
        f"this call goes to {public_name(op, gpu)}, so no implementation of dispatch can run it: an argument is "
        "wrong, or of a kind that only that function takes. A plain call, with no impl, shows which"
    )


def forward(ours: str, theirs: str, submodules: Sequence[str] = ()) -> tuple[Callable[[str], Any], Callable[[], Any]]:
    """A `__getattr__` and a `__dir__` that give module `ours` the names of `theirs`."""

    def attribute(name: str) -> Any:
        if name.startswith("__") and name != "__all__":
            raise AttributeError(f"module {ours!r} has no attribute {name!r}")
        return getattr(importlib.import_module(theirs), name)

    # `from ours.submodule import name` looks in sys.modules, and never asks `__getattr__` for the submodule.
    for name in submodules:
        module = sys.modules[f"{ours}.{name}"] = types.ModuleType(f"{ours}.{name}")
        vars(module).update(zip(("__getattr__", "__dir__"), forward(module.__name__, f"{theirs}.{name}"), strict=True))
    return attribute, functools.partial(attribute, "__all__")
