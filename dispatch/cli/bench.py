"""dispatch bench: every candidate of every layer, checked and timed."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Generator
from contextlib import closing, suppress
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from dispatch.choice import store, tuning
from dispatch.choice.selection import Selection
from dispatch.choice.timing import Trial, check_size, expected_seconds, measure
from dispatch.cli.lines import Request
from dispatch.cli.whole_calls import time_whole_calls
from dispatch.cli.workload import Layer, Workload
from dispatch.devices import hardware_of
from dispatch.problems import Problem
from dispatch.report.columns import printable
from dispatch.report.limits import peak
from dispatch.report.model import Report, Row, Timed

_LONG_SECONDS = 60

TOUR = """
conv2d 1x56x56x64 3x3x64x64 --padding 1 --layout NHWC --kernel-layout HWIO --bias --activation relu --prepack # 3x3 layer
conv2d 1x64x56x56 64x64x3x3 --padding 1 # plain call
conv2d 1x3x224x224 64x3x7x7 --stride 2 --padding 3 --prepack # first layer
conv2d 1x56x56x144 3x3x1x144 --groups 144 --padding 1 --layout NHWC --kernel-layout HWIO --prepack # depthwise
conv2d 1x28x28x128 3x3x128x128 --padding 1 --layout NHWC --kernel-layout HWIO --quant --dtype uint8,int8,uint8 --prepack # int8 layer
matmul 1024x1024 1024x1024 # large square
matmul 12x128x64 12x64x128 # attention
matmul 20000x4x4 20000x4x4 # tiny stack
dense 4x1024 4096x1024 --bias --prepack # few rows
batch_matmul 8x128x64 1x256x64 --transpose-b --dtype uint8,int8 --prepack # int8 product
"""  # noqa: E501


class Outcome(NamedTuple):
    report: Report
    interrupted: bool
    failure: Exception | None  # what kept a winner from being saved


def _merged(layers: list[Layer]) -> list[Layer]:
    """One layer for each problem, weighted by its repeats."""
    alike: dict[Request | tuple[str, int], list[Layer]] = {}
    for layer in layers:
        alike.setdefault(layer.request or (layer.row.problem, layer.row.macs), []).append(layer)
    return [
        dataclasses.replace(first, row=dataclasses.replace(first.row, count=1 + len(others)))
        for first, *others in alike.values()
    ]


def _check(request: Request, save: bool) -> None:
    device = request.problem.device
    if absence := device.absence():
        raise ValueError(f"--device {device}: {absence}")
    if save and request.impl is not None:
        raise ValueError("tuning chooses among all implementations, so it cannot go with --impl")
    selection = Selection(*request, stored=False)
    check_size(selection)
    if all(entry.obstacle() for entry in selection.eligible()):
        selection.first()  # raises, with every reason


def _warn_if_long(layers: list[Layer]) -> None:
    for layer in layers:
        if layer.request is not None and (seconds := expected_seconds(Selection(*layer.request))) >= _LONG_SECONDS:
            notice = f"{layer.place}{layer.row.problem} may take about {seconds / 60:,.0f} min to check and time"
            print(f"dispatch: {printable(notice)}", file=sys.stderr, flush=True)


def _timed(trial: Trial) -> Timed:
    seconds = trial.seconds if trial.times else None
    spread = trial.spread if len(trial.times) > 1 else None
    return Timed(trial.name, trial.refusal, seconds, spread, trial.error, trial.wrong)


def _row(row: Row, request: Request, trials: list[Trial]) -> Row:
    selection, by_name = Selection(*request), {trial.name: trial for trial in trials}
    usable = [by_name[entry.implementation.name] for entry in selection.eligible() if entry.obstacle() is None]
    # An ordinary call passes over a plan that declines, but cannot know that one is wrong.
    chosen = next((trial for trial in usable if trial.times or trial.wrong), usable[0])
    ranked = sorted(map(_timed, trials), key=lambda each: (each.seconds or math.inf, not each.wrong))
    return dataclasses.replace(
        row,
        chosen=chosen.name,
        source=selection.source,
        seconds=_timed(chosen).seconds,
        whole_calls=time_whole_calls(request) if chosen.times else (),
        peak=peak(request.problem),
        candidates=tuple(ranked),
        threads=request.problem.threads,
        precision=request.problem.precision,
    )


def _with_progress(layers: list[Layer]) -> Generator[Layer, None, None]:
    """The bar is redrawn only between problems: a thread that animated it would disturb the timing."""
    console = Console(stderr=True)
    if console.is_terminal:
        columns = ("Measuring", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        with Progress(*columns, console=console, auto_refresh=False, transient=True) as bar:
            yield from bar.track(layers)
        return
    for number, layer in enumerate(layers, 1):
        if len(layers) > 1:
            console.out(f"[{number}/{len(layers)}] {layer.row.problem}", highlight=False)
        yield layer


def _tuned(problem: Problem, saves: list[OSError | None]) -> list[Trial]:
    trials, record = tuning.search(problem)
    try:
        if record is not None:
            store.save(record)
            saves.append(None)
    except OSError as error:
        saves.append(OSError(f"cannot save in {store.folder()}: {error.strerror or error}"))
    return trials


def bench(workload: Workload, save: bool) -> Outcome:
    layers = _merged(workload.layers)
    for layer in layers:
        try:
            if layer.request is not None:
                _check(layer.request, save)
        except ValueError as error:
            raise ValueError(f"{layer.place}{error}") from None
    _warn_if_long(layers)
    rows: list[Row] = []
    saves: list[OSError | None] = []
    notes, interrupted = list(workload.notes), True
    with suppress(KeyboardInterrupt), closing(_with_progress(layers)) as each_layer:
        for layer in each_layer:
            if (request := layer.request) is None:
                rows.append(dataclasses.replace(layer.row, skipped="no operator of dispatch runs it"))
            else:
                trials = _tuned(request.problem, saves) if save else measure(Selection(*request))
                rows.append(_row(layer.row, request, trials))
        notes += [run() for run in workload.whole_runs]
        interrupted = False
    if interrupted:
        notes.append(f"Interrupted after {len(rows)} of {len(layers)} problems.")
    if save:
        notes.append(f"Saved the winners of {saves.count(None)} of {len(layers)} problems.")
    hardware = hardware_of(layer.request.problem.device for layer in layers if layer.request is not None)
    report = Report("bench", workload.title, rows, hardware, workload.uncounted, notes)
    return Outcome(report, interrupted, next(filter(None, saves), None))
