"""csrc/python: a second module in our extension's file, which serves public calls and recycles their results."""

import importlib.machinery
from typing import Any

import _dispatch_native

MAX_IDLE_BYTES = 128 << 20

_loader = importlib.machinery.ExtensionFileLoader("_dispatch_entry", _dispatch_native.__file__)
entry: Any = _loader.create_module(importlib.machinery.ModuleSpec(_loader.name, _loader, origin=_loader.path))
entry.reset_recycling(MAX_IDLE_BYTES)
