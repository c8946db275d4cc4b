"""From measurements to a stored winner."""

from __future__ import annotations

import logging

from dispatch.choice import store
from dispatch.choice.selection import Selection, announce_tuned, selection_for
from dispatch.choice.timing import TooLargeError, Trial, in_the_running, measure
from dispatch.problems import Problem

LEAST_GAIN = 0.03
LEAST_GAIN_IF_LINGERING = 0.15  # threads that go on spinning slow down whatever the program calls next

_log = logging.getLogger("dispatch")


def _beats(challenger: Trial, holder: Trial, lingering: set[str]) -> bool:
    brings_spinning = challenger.family in lingering and holder.family not in lingering
    noise = max(challenger.spread + holder.spread, LEAST_GAIN_IF_LINGERING if brings_spinning else LEAST_GAIN)
    return challenger.seconds * (1 + noise) < holder.seconds


def best_of(trials: list[Trial]) -> Trial:
    """The first that ran, unless another beats it by more than the noise."""
    timed = in_the_running(trials) or trials
    lingering = {trial.family for trial in trials if trial.lingers}
    better = [trial for trial in timed if _beats(trial, timed[0], lingering)]
    return min(better, key=lambda trial: trial.seconds, default=timed[0])


def search(problem: Problem) -> tuple[list[Trial], store.Record | None]:
    """Each implementation's best trial, and the record to store, if there was anything to time."""
    trials = measure(Selection(problem, None, stored=False), variants=True)
    names = dict.fromkeys(trial.name for trial in trials)
    best = []
    for name in names:
        own = [trial for trial in trials if trial.name == name]
        best.append(next((trial for trial in own if trial.wrong), None) or best_of(own))
        best[-1].lingers = any(trial.lingers for trial in own)
    winner = best_of(best)
    if not winner.times:
        return best, None
    candidates = {
        trial.name: store.Measured(
            trial.seconds if trial.times else None, dict(trial.entry.parameters), trial.entry.implementation.version()
        )
        for trial in best
        if trial.entry.obstacle() is None
    }
    return best, store.Record(*store.key(problem), winner.name, candidates, sorted(names.keys() - candidates.keys()))


def tune_problem(problem: Problem) -> list[Trial]:
    """Search, and store the winner. A store that cannot be written costs a warning, never the call."""
    trials, record = search(problem)
    for trial in trials:
        if trial.wrong:
            _log.warning("dispatch: %s, on %s: %s", trial.name, store.key(problem)[0], trial.refusal)
    try:
        if record is not None:
            store.save(record)
    except OSError as error:
        _log.warning("dispatch: this tuning lasts only as long as the process: %s", error)
    announce_tuned(problem)
    return trials


def autotuned(selection: Selection) -> Selection:
    """The selection after tuning, if there is a choice to make and room to measure it."""
    problem, usable = selection.problem, [entry for entry in selection.entries if entry.obstacle() is None]
    has_rivals = sum(entry.implementation.family != "reference" for entry in usable) > 1
    if problem.is_empty or not (has_rivals or any(entry.implementation.variants(problem) for entry in usable)):
        return selection
    try:
        tune_problem(problem)
    except (TooLargeError, MemoryError):
        return selection
    return selection_for(problem, None)
