"""Checks a problem's candidates, and times them fairly: warmed, interleaved, repeated, and on a quiet process."""

from __future__ import annotations

import dataclasses
import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from dispatch.choice import samples, table
from dispatch.choice.selection import Entry, Selection
from dispatch.core.errors import Declined
from dispatch.devices import Device
from dispatch.host.system import SYSTEM
from dispatch.problems import Problem
from dispatch.problems.prepacked import Forms

ROUNDS = 5
TURN_SECONDS = 0.008  # of one candidate in one round
GPU_TURN_SECONDS = 0.001  # nothing interrupts a GPU, so few samples agree
WAKING_SECONDS = 0.012  # after a wait, cores and thread pools take this long to get up to speed
SAMPLE_SECONDS = 0.0004  # shorter calls are timed in batches
LONG_SECONDS = 0.3  # such a call is its own warm-up, and gets three rounds
CONTENDING = 1.4  # whatever is further than this behind the best gets one round
UNLUCKY = 8  # but up to this far behind, a sibling of the favourite gets two: one turn can meet a busy moment
PATIENCE_SECONDS = 3.0  # a slower candidate is run only if it might win
MAX_CALL_SECONDS = 60.0


class TooLargeError(ValueError):
    """A problem would take too much memory or time to measure."""


@dataclass
class Trial:
    """One implementation with one set of plan parameters."""

    entry: Entry
    refusal: str | None
    error: float | None = None
    wrong: bool = False
    lingers: bool = False  # its library's threads keep spinning after a call
    times: list[float] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.entry.implementation.name

    @property
    def family(self) -> str:
        return self.entry.implementation.family

    @property
    def seconds(self) -> float:
        return statistics.median(self.times) if self.times else math.inf

    @property
    def spread(self) -> float:
        """Half the interquartile range, relative to the median."""
        if len(self.times) < 2:
            return 0.0
        low, middle, high = statistics.quantiles(self.times, method="inclusive")
        return (high - low) / (2 * middle) if middle else 0.0


def in_the_running(trials: list[Trial]) -> list[Trial]:
    """Those that were timed. As in any call, the reference counts only where there is no other."""
    timed = [trial for trial in trials if trial.times]
    return [trial for trial in timed if trial.family != "reference"] or timed


def _is_quiet() -> bool:
    used = time.process_time()
    time.sleep(0.011)  # other threads' time is counted at the scheduler's ticks, which may be 10 ms apart
    return time.process_time() - used < 0.002


def wait_for_quiet() -> int | None:
    """How many naps it took until no thread was at work. OpenBLAS and OpenMP spin for 0.1 to 0.2 s after a call."""
    return next((naps for naps in range(40) if _is_quiet()), None)


def _seconds_per_call(device: Device, call: Callable[[], object], count: int) -> float:
    start = device.mark()
    for _ in range(count):
        call()
    return device.seconds_between(start, device.mark()) / count


def _take_turn(device: Device, call: Callable[[], object], awake_at: float) -> list[float]:
    turn_seconds = TURN_SECONDS if device.is_host else GPU_TURN_SECONDS
    warm_up = _seconds_per_call(device, call, 1)
    while time.perf_counter() < awake_at:
        warm_up = _seconds_per_call(device, call, 1)
    if warm_up > LONG_SECONDS:
        return [warm_up]
    times, end = [], time.perf_counter() + turn_seconds
    count = math.ceil(SAMPLE_SECONDS / max(warm_up, 1e-6))
    for taken in range(1, 16):
        times.append(_seconds_per_call(device, call, count))
        if time.perf_counter() > end and (taken >= 3 or warm_up > 2 * turn_seconds):
            break
    return times


def median_seconds(device: Device, call: Callable[[], object]) -> float:
    """One turn of any call, once the process is quiet."""
    with device.current():
        call()
        if device.is_host:
            wait_for_quiet()
        return statistics.median(_take_turn(device, call, time.perf_counter() + WAKING_SECONDS))


class _Session:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._arguments = samples.sample_arguments(problem)
        self._answer = samples.Answer(problem, self._arguments)
        self._calls: dict[int, Callable[[], object]] = {}
        self._last: Trial | None = None
        self._woken = 0.0
        self._can_settle = problem.device.is_host

    def _settle(self, trial: Trial) -> None:
        """Wait for the threads of the library that ran last."""
        last, self._last = self._last, trial
        if self._can_settle and (last is None or last.family != trial.family):
            waits = wait_for_quiet()
            self._can_settle = waits is not None  # else the program's own threads are at work
            if last is not None and waits is not None and waits > 2:
                last.lingers = True
            self._woken = time.perf_counter()

    def enter(self, trial: Trial) -> None:
        """Check a candidate, and give it its first turn if it is right."""
        self._settle(trial)
        forms = Forms() if getattr(self._problem, "prepacked", False) else None
        samples.spoil(self._arguments.out)
        try:
            arguments = dataclasses.replace(self._arguments, forms=forms)
            (plan := trial.entry.plan())(arguments)
            repeater = getattr(plan, "repeater", None)
            self._calls[id(trial)] = repeater(arguments) if repeater else functools.partial(plan, arguments)
            trial.error, allowed = self._answer.error(self._arguments.out), self._answer.tolerance(trial.entry.problem)
            trial.wrong = trial.error > allowed
            if trial.wrong:
                trial.refusal = f"Wrong answer: off by {trial.error:.2g} of the largest output; {allowed:.2g} may pass."
            else:
                self.turn(trial)
        except Declined as declined:
            trial.refusal, trial.times = str(declined), []

    def turn(self, trial: Trial) -> None:
        self._settle(trial)
        trial.times += _take_turn(self._problem.device, self._calls[id(trial)], self._woken + WAKING_SECONDS)


def _least_estimate(selection: Selection) -> float:
    return next((entry.seconds or 0 for entry in selection.eligible() if entry.obstacle() is None), 0)


def check_size(selection: Selection) -> None:
    """Raise `TooLargeError`, before anything is allocated, for a problem that cannot be measured here."""
    needed, memory = samples.working_bytes(selection.problem), SYSTEM.memory_bytes()
    if needed > 0.8 * memory:
        raise TooLargeError(
            f"measuring needs about {needed / 1e9:,.1f} GB of memory, and there is {memory / 1e9:.1f} GB"
        )
    seconds = _least_estimate(selection)
    if seconds > MAX_CALL_SECONDS:
        raise TooLargeError(f"one call would take about {seconds:,.0f} s, and the limit is {MAX_CALL_SECONDS:.0f} s")


def expected_seconds(selection: Selection) -> float:
    """Of `measure`: the reference's answer in double precision, two calls of each candidate, and more of the best."""
    reference = table.implementations(selection.problem)[-1].estimate(selection.problem)
    candidates = [trial.entry.seconds or 0 for trial in _trials(selection) if trial.refusal is None]
    return 2 * reference + 2 * sum(candidates) + 2 * _least_estimate(selection)


def _trials(selection: Selection) -> Iterator[Trial]:
    patience = max(PATIENCE_SECONDS, 5 * _least_estimate(selection))
    for entry in selection.eligible():
        refusal = entry.obstacle()
        if refusal is None and (entry.seconds or 0) > patience:
            refusal = f"Not run: one call would take about {entry.seconds:,.0f} s."
        yield Trial(entry, refusal)


def _best_seconds(trials: list[Trial]) -> float:
    return min((trial.seconds for trial in in_the_running(trials)), default=0)


def _contenders(trials: list[Trial], favourite: Trial) -> list[Trial]:
    best = _best_seconds(trials)
    return [trial for trial in trials if trial.times and (trial is favourite or trial.seconds <= CONTENDING * best)]


def _unlucky(trials: list[Trial], favourite: Trial) -> list[Trial]:
    best = _best_seconds(trials)
    siblings = [trial for trial in trials if trial.family == favourite.family and trial is not favourite]
    return [trial for trial in siblings if CONTENDING * best < trial.seconds <= min(UNLUCKY * best, LONG_SECONDS)]


def _by_library(trials: list[Trial]) -> list[Trial]:
    """Each change of library costs a wait."""
    return sorted(trials, key=lambda trial: trial.family, reverse=True)


def measure(selection: Selection, *, variants: bool = False) -> list[Trial]:
    """A trial for each candidate in the selection's order, then for the `variants` of those that came close."""
    problem = selection.problem
    check_size(selection)
    trials = list(_trials(selection))
    running = [trial for trial in trials if trial.refusal is None]
    if problem.is_empty or not running:
        return trials
    with problem.device.current():
        session = _Session(problem)
        for trial in _by_library(running):
            session.enter(trial)
        for trial in _contenders(trials, running[0]) if variants else ():
            for parameters in trial.entry.implementation.variants(trial.entry.problem):
                trials.append(Trial(trial.entry._replace(parameters=parameters), None))
                session.enter(trials[-1])
        for trial in _unlucky(trials, running[0]):
            with suppress(Declined):
                session.turn(trial)
        order = _by_library(_contenders(trials, running[0]))
        for _ in range(2 if any(trial.seconds > LONG_SECONDS for trial in order) else ROUNDS - 1):
            order.reverse()  # no candidate always follows the same one, and the last library goes on with no wait
            for trial in order:
                with suppress(Declined):  # the others' packed weights may have taken its room since
                    session.turn(trial)
    return trials
