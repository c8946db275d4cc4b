"""How many processors this process may keep busy."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _quotas(root: Path) -> Iterator[float]:
    """CPU quotas, in processors, of this process's control groups and their ancestors."""
    mount = root / "sys/fs/cgroup"
    groups = {line.split(":", 2)[-1].lstrip("/") for line in _words(root / "proc/self/cgroup")} | {""}
    for group in {ancestor for name in groups for ancestor in (Path(name), *Path(name).parents)}:
        version_1 = mount / "cpu" / group
        for words in (
            _words(mount / group / "cpu.max"),
            _words(version_1 / "cpu.cfs_quota_us") + _words(version_1 / "cpu.cfs_period_us"),
        ):
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
                yield int(words[0]) / int(words[1])


def usable_processors(root: Path = Path("/")) -> int:
    """The affinity mask, capped by the cgroup quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([count, *map(math.ceil, _quotas(root))])
