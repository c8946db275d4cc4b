"""NumPy's, SciPy's and CuPy's own functions, imported only when one is needed."""

import functools
import importlib
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any


@functools.cache
def original(op: str, gpu: bool = False) -> Callable[..., Any]:
    """The function that `dispatch.<op>` stands in for."""
    module, _, name = op.rpartition(".")
    home = f"{'cupyx.' * gpu}scipy.{module}" if module else "cupy" if gpu else "numpy"
    function: Callable[..., Any] = getattr(importlib.import_module(home), name)
    return function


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
