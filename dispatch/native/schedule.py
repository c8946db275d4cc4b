"""What the native implementations share: each turns a problem into a schedule, which is its estimate and its plan."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dispatch.core import costs
from dispatch.core.implementation import Implementation, P, Parameters, Plan
from dispatch.core.problems import Problem, ProductProblem
from dispatch.native.arithmetic import Tile
from dispatch.native.launch import launcher
from dispatch.native.nest import Nest, c_plan

_SHORTEST_JOB_CYCLES = 25_000
JOBS_PER_THREAD = 8  # enough that a thread that starts late, or is slowed, holds nobody up
LONGEST_JOB_CYCLES = 400_000_000  # Ctrl-C waits for the jobs that have begun


class Schedule(NamedTuple):
    algorithm: int
    nest: Nest
    tile: Tile
    seconds: float
    fields: Mapping[str, Any]  # the rest of `dsp_plan`


def divide_up(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return divide_up(a, multiple) * multiple


def even_block(total: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest equal blocks of about `most` or less that cover `total`."""
    return round_up(divide_up(total, divide_up(total, max(most, multiple))), multiple)


def scaled(size: float, parameters: Parameters, name: str) -> int:
    """A block size, times the percentage that tuning has stored for it."""
    return max(1, int(size * min(max(parameters.get(name, 100), 5), 2000) / 100))


def thread_count(problem: Problem, cycles: float, parameters: Parameters) -> int:
    serial = max(cycles / costs.CLOCK, costs.stream_seconds(problem.bytes))
    if isinstance(problem, ProductProblem) and problem.prepacked:  # in a network they come from main memory
        serial = max(serial, costs.stream_seconds(problem.w.bytes, footprint=math.inf))
    return min(problem.threads, max(1, parameters.get("threads", costs.useful_threads(serial, problem.threads))))


def job_count(cycles: float, threads: int) -> int:
    """How many jobs to aim for: a whole number per thread, each long enough to repay its set-up."""
    return 1 if threads == 1 else threads * min(max(int(cycles / threads / _SHORTEST_JOB_CYCLES), 1), JOBS_PER_THREAD)


def seconds_for(cycles: float, traffic: float, jobs: int, threads: int, constants: float = 0) -> float:
    """`cycles` of work in equal jobs, over `traffic` bytes. The lesser of the two mostly hides behind the greater.

    `constants` more bytes are prepacked weights. Other layers' weights have been read since their last use.
    """
    threads = min(threads, jobs)
    compute = cycles / costs.CLOCK * divide_up(jobs, threads) / jobs
    memory = costs.stream_seconds(traffic, threads)
    memory += costs.stream_seconds(constants, threads, footprint=costs.LAYERS * constants)
    overhead = costs.CALL_SECONDS + costs.WAKE_SECONDS * (threads > 1)
    return overhead + math.hypot(compute, memory)


class Native(Implementation[P]):
    knobs: Sequence[str] = ()  # block sizes that tuning may scale

    def __init__(self, problem_type: type[P]) -> None:
        self.problem_type = problem_type

    @abstractmethod
    def schedule(self, problem: P, parameters: Parameters) -> Schedule: ...

    def estimate(self, problem: P) -> float:
        return self.schedule(problem, {}).seconds

    def plan(self, problem: P, parameters: Parameters) -> Plan:
        schedule = self.schedule(problem, parameters)
        return launcher(self.c_plan(problem, schedule), self.name, schedule.nest, schedule.seconds)

    def c_plan(self, problem: P, schedule: Schedule) -> Any:
        product = problem if isinstance(problem, ProductProblem) else None
        return c_plan(schedule.algorithm, schedule.nest, schedule.tile, product, **schedule.fields)

    def variants(self, problem: P) -> Sequence[Parameters]:
        options: list[Parameters] = [{knob: percent} for knob in self.knobs for percent in (50, 200)]
        options += [{"threads": threads} for threads in {1, divide_up(problem.threads, 2), problem.threads}]
        distinct = {repr(self.schedule(problem, each).fields): each for each in (*options, {})}
        return [each for each in distinct.values() if each]
