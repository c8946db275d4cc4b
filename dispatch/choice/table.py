"""The one list of implementations. Each module holds its own in `IMPLEMENTATIONS`, and loads when first needed."""

import functools
import importlib
from typing import Any

from dispatch.core.implementation import Implementation
from dispatch.core.problems import Problem

_MODULES = {
    "cpu": (
        "dispatch.native",
        "dispatch.mkl",
        "dispatch.cblas",
        "dispatch.fft",
        "dispatch.originals",
        "dispatch.reference",
    ),
    "cuda": ("dispatch.cudnn", "dispatch.cublas", "dispatch.cuda", "dispatch.reference"),
}

# Algorithm names that no longer exist. In `impl=` each stands for its family; `disable` ignores them.
RETIRED: frozenset[str] = frozenset()


@functools.cache
def on_device(device: str) -> tuple[Implementation[Any], ...]:
    modules = map(importlib.import_module, _MODULES[device.partition(":")[0]])
    return tuple(implementation for module in modules for implementation in module.IMPLEMENTATIONS)


def implementations(problem: Problem) -> list[Implementation[Any]]:
    """Those that serve this kind of problem on its device, ending with the reference."""
    return [entry for entry in on_device(problem.device) if isinstance(problem, entry.problem_type)]
