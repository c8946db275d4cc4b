"""Modules in which a release defined public functions. A pickle of such a function names that module."""

import functools
import importlib
import sys
import types

_PUBLIC_HOMES = {
    "dispatch.core.calls": "dispatch",
    "dispatch.ops.arrays": "dispatch",
    "dispatch.ops.explain": "dispatch",
    "dispatch.ops.image_filters": "dispatch.ndimage",
    "dispatch.ops.numpy_filters": "dispatch",
    "dispatch.ops.signal_filters": "dispatch.signal",
}


def _look_up(home: str, name: str) -> object:
    if name.startswith("_"):  # asked by tools that walk through every module, which should load nothing
        raise AttributeError(name)
    return getattr(importlib.import_module(home), name)


def register() -> None:
    for former, home in _PUBLIC_HOMES.items():
        sys.modules[former] = module = types.ModuleType(former)
        vars(module)["__getattr__"] = functools.partial(_look_up, home)
