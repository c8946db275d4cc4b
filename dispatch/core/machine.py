"""The hardware, as far as it decides which implementation is fastest and what fits."""

import contextlib
import functools
import os
from collections.abc import Iterable
from pathlib import Path

from dispatch.bindings.native import machine
from dispatch.core.devices import device_name
from dispatch.core.problems import Problem


@functools.cache
def hardware(device: str) -> str:
    """The same text on like machines: no host name or path."""
    if device != "cpu":
        return device_name(device)
    cpu = machine()
    return f"{cpu.name} ({cpu.isa}, {cpu.l2_bytes >> 10} KiB L2)"


def memory_bytes() -> int:
    """Physical memory, capped by the container's limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def hardware_of(problems: Iterable[Problem]) -> str:
    return " and ".join(sorted({hardware(problem.device) for problem in problems})) or hardware("cpu")
