"""Times libraries against each other, fairly.

Each contestant lives in its own process and is suspended while another is timed, so no idle thread pool spins on
the cores. Rounds are interleaved; a figure is the best round's median.
"""

import contextlib
import importlib.util
import multiprocessing
import os
import signal
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

# A variant's name, the call to time, and what turns that call's result into the values to check.
Way = tuple[str, Callable[[], Any], Callable[[Any], np.ndarray]]

THREAD_VARIABLES = ("DISPATCH_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_IMPORT_NAMES = {"clblast": "pyopencl", "opencv": "cv2", "xnnpack": "ai_edge_litert"}


def _median_seconds(run: Callable[[], Any], budget: float) -> float:
    run()
    times: list[float] = []
    end = time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _serve(name: str, threads: int, pipe: Connection) -> None:
    """Answer a task with each variant's values, and a time budget with its timings."""
    warnings.simplefilter("ignore")
    if name != "dispatch":
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the peers log banners
    runs: dict[str, Callable[[], Any]] = {}
    while True:
        request = pipe.recv()
        if isinstance(request, float):
            pipe.send({label: _median_seconds(run, request) for label, run in runs.items()})
            continue
        runs, values = {}, {}
        try:
            for variant, run, result in request.ways(name, threads):
                label = f"{name}/{variant}".rstrip("/")
                values[label] = result(run())
                runs[label] = run
        except Exception as error:
            print(f"  {name} cannot run {request.name}: {type(error).__name__}: {error}"[:300], flush=True)
        pipe.send(values)


class Worker:
    def __init__(self, name: str, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.name, (self.pipe, far_end) = name, context.Pipe()
        self.process = context.Process(target=_serve, args=(name, threads, far_end))
        self.process.start()
        far_end.close()

    def ask(self, request: Any) -> dict[str, Any]:
        os.kill(self.process.pid, signal.SIGCONT)
        self.pipe.send(request)
        try:
            answer = self.pipe.recv()
        except EOFError:
            sys.exit(f"{self.name} crashed")
        os.kill(self.process.pid, signal.SIGSTOP)
        return answer


@contextlib.contextmanager
def workers(peers: Sequence[str], threads: int) -> Iterator[list[Worker]]:
    """One for each peer, then ours. A missing peer is an error, since leaving it out would flatter us."""
    if missing := [name for name in peers if not importlib.util.find_spec(_IMPORT_NAMES.get(name, name))]:
        sys.exit(f"not installed: {', '.join(missing)}. Run `make peers`, or choose others with --peers.")
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
    for handicap in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(handicap, None)
    started = [Worker(name, threads) for name in (*peers, "dispatch")]
    try:
        yield started
    finally:
        for worker in started:
            worker.process.kill()


def race(task: Any, field: list[Worker], rounds: int, budget: float) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """Each variant's values and seconds. `task` has a `name`, and `ways(contestant, threads)` yields `Way`s."""
    answers = {worker: worker.ask(task) for worker in field}
    seconds: dict[str, float] = {}
    for _ in range(rounds):
        for worker in filter(answers.get, field):
            for label, median in worker.ask(budget).items():
                seconds[label] = min(median, seconds.get(label, median))
    return {label: values for answer in answers.values() for label, values in answer.items()}, seconds
