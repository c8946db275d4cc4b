"""What is paid once. Each figure is a median over new processes, with Python's bytecode compiled beforehand.

imports   `import dispatch` after NumPy's, and the first call
new_calls what a new size, and a new class of calls, add to a repeated call
models    loading a model and running it once, and the peak memory of that, over ONNX Runtime's
commands  an unedited script with and without `dispatch run`, and the tour
"""

import compileall
import importlib
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from commands import run_chosen

ROOT = Path(__file__).resolve().parents[1]


def seconds(function: Callable[..., Any], *args: Any, **kwargs: Any) -> float:
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def medians(probe: Callable[..., list[float]], *args: Any, runs: int = 7) -> list[float]:
    """Of each of the probe's figures, over new processes."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        figures = [pool.submit(probe, *args).result() for _ in range(runs)]
    return [statistics.median(column) for column in zip(*figures, strict=True)]


def printed(*arguments: Any) -> str:
    return subprocess.check_output([sys.executable, *arguments], text=True)


IMPORT_AND_CALL = """
import time, numpy
x = numpy.ones((64, 64), "float32")
start = time.perf_counter()
import dispatch
imported = time.perf_counter()
dispatch.matmul(x, x)
print(imported - start, time.perf_counter() - imported)
"""


def imports() -> None:
    """In a bare interpreter, since the probes' processes have loaded modules that we need too."""
    runs = [[float(word) for word in printed("-c", IMPORT_AND_CALL).split()] for _ in range(15)]
    importing, calling = np.median(runs, axis=0) * 1e3
    print(f"import dispatch: {importing:.0f} ms beyond NumPy's; the first call: {calling:.0f} ms")


def _new_calls() -> list[float]:
    import dispatch

    w = np.ones((8, 8, 3, 3), np.float32)
    inputs = [np.ones((1, 8, 4, width), np.float32) for width in range(33, 64)]
    dispatch.conv2d(inputs.pop(), w)
    first = [seconds(dispatch.conv2d, x, w) for x in inputs]
    again = [seconds(dispatch.conv2d, x, w) for x in inputs]
    kernels = [np.ones((outputs, 8, 3, 3), np.float32) for outputs in range(9, 40)]
    classes = [
        seconds(dispatch.conv2d, inputs[0], each) - seconds(dispatch.conv2d, inputs[0], each) for each in kernels
    ]
    return [float(np.median(np.subtract(first, again))), statistics.median(classes)]


def new_calls() -> None:
    size, kind = medians(_new_calls)
    print(f"conv2d: a new input size adds {size * 1e6:.0f} µs, and a new shape of weights {kind * 1e6:.0f} µs")


def _load_and_run(contestant: str, path: str, feed: dict[str, np.ndarray]) -> list[float]:
    from networks import opened

    threads = len(os.sched_getaffinity(0))
    importing = seconds(importlib.import_module, "dispatch.onnx" if contestant == "dispatch" else contestant)
    taken = seconds(lambda: opened(contestant, path, threads)(feed))
    status = Path("/proc/self/status").read_text()  # getrusage would count the parent's memory
    return [importing, taken, int(re.findall(r"VmHWM:\s*(\d+)", status)[0])]


def models() -> None:
    from networks import NETWORKS

    for network in NETWORKS:
        path, feed = str(network.model.path()), network.model.feeds()[0]
        ours, theirs = (medians(_load_and_run, each, path, feed, runs=3) for each in ("dispatch", "onnxruntime"))
        _, taken, memory = np.divide(ours, theirs)
        ratios = f"{taken:.1f}x ONNX Runtime's time and {memory:.1f}x its memory"
        print(
            f"{network.name:20}{ours[1]:5.2f} s, {ratios}, after an import of {ours[0]:.2f} s (its {theirs[0]:.2f} s)"
        )


def commands() -> None:
    script = ROOT / "examples/find_spots.py"
    for label, words in (("python", []), ("dispatch run", ["-m", "dispatch", "run"])):
        reported = [float(printed(*words, script).split()[-2]) for _ in range(3)]
        print(f"{label} {script.name} reports {statistics.median(reported):.2f} s")
    print(f"dispatch bench takes {seconds(printed, '-m', 'dispatch', 'bench'):.0f} s")


def main() -> int:
    compileall.compile_dir(ROOT / "dispatch", quiet=1)
    return run_chosen(__doc__, [imports, new_calls, models, commands])
