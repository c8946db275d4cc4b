"""Times work on any device. A GPU is timed by events on its stream, so only reading a time waits for it."""

import time
from typing import Any

from dispatch.core.devices import array_module


def mark(device: str) -> Any:
    """The moment at which the work queued so far ends. A GPU must be the current one."""
    if device == "cpu":
        return time.perf_counter()
    event = array_module(device).cuda.Event()
    event.record()
    return event


def seconds_between(device: str, start: Any, end: Any) -> float:
    if device == "cpu":
        return float(end - start)
    end.synchronize()
    return float(array_module(device).cuda.get_elapsed_time(start, end)) / 1e3
