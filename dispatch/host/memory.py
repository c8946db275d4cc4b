"""How much memory there is."""

import math
import os
import resource
from pathlib import Path

from dispatch.host.cgroups import folders, words


def spare_address_bytes() -> float:
    """What `ulimit -v` and `ulimit -d` still allow this process to map."""
    pages, spare = words(Path("/proc/self/statm")), math.inf
    for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            spare = min(spare, limit - (int(pages[field]) * resource.getpagesize() if pages else 0))
    return max(spare, 0)


def memory_bytes(root: Path = Path("/")) -> float:
    """Physical memory, capped by the limits of the process and of its control groups."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), spare_address_bytes()]
    for folder in folders("memory", root):
        for name in ("memory.max", "memory.limit_in_bytes"):
            limits += [int(word) for word in words(folder / name) if word.isdecimal()]
    return min(limits)
