"""How many processors this process may keep busy."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from dispatch.host.cgroups import folders, words


def _quotas(root: Path) -> Iterator[float]:
    """In processors."""
    for folder in folders("cpu", root):
        quota = words(folder / "cpu.max") or words(folder / "cpu.cfs_quota_us") + words(folder / "cpu.cfs_period_us")
        if len(quota) == 2 and all(word.isdecimal() and int(word) for word in quota):
            yield int(quota[0]) / int(quota[1])


def usable_processors(root: Path = Path("/")) -> int:
    """The affinity mask, capped by the cgroup quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([count, *map(math.ceil, _quotas(root))])
