"""The order in which implementations get to run a problem: forced, else stored, else lowest estimate."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from dispatch.choice import table
from dispatch.core import settings
from dispatch.core.devices import current
from dispatch.core.errors import Declined, UnsupportedError
from dispatch.core.implementation import Arguments, Implementation, Parameters, Plan
from dispatch.core.problems import Problem

if TYPE_CHECKING:
    from dispatch.choice import store


class Entry(NamedTuple):
    """One implementation's answer to a problem. Its library may still turn out to be absent."""

    implementation: Implementation[Any]
    problem: Problem  # with the precision raised, where a full name in `impl=` needs that
    refusal: str | None
    seconds: float | None
    parameters: Parameters

    def plan(self) -> Plan:
        runner = table.implementations(self.problem)[-1] if self.problem.is_empty else self.implementation
        return runner.plan(self.problem, self.parameters)

    def is_named(self, impl: str) -> bool:
        return impl in self.implementation.names

    def obstacle(self) -> str | None:
        """Why it cannot run. This may load its library."""
        return self.refusal or self.implementation.late_refusal(self.problem)


def normal_name(impl: object) -> str | None:
    """`impl=` as the table spells it."""
    if impl is None:
        return None
    if not isinstance(impl, str):
        raise TypeError(f"impl must be a name such as 'native' or 'native.direct', not {impl!r}")
    name = impl.lower()
    return name.partition(".")[0] if name in table.RETIRED else name


def _ask(implementation: Implementation[Any], problem: Problem, impl: str | None, disabled: frozenset[str]) -> Entry:
    if not disabled.isdisjoint(implementation.names):
        return Entry(implementation, problem, "It is disabled by the `disable` setting or DISPATCH_DISABLE.", None, {})
    refusal = implementation.refusal(problem)
    if refusal is not None and impl == implementation.name:
        for precision in settings.PRECISIONS[settings.PRECISIONS.index(problem.precision) + 1 :]:
            if implementation.refusal(relaxed := dataclasses.replace(problem, precision=precision)) is None:
                problem, refusal = relaxed, None
                break
    if refusal is not None:
        return Entry(implementation, problem, refusal, None, {})
    return Entry(implementation, problem, None, 0.0 if problem.is_empty else implementation.estimate(problem), {})


def _rank(entry: Entry) -> tuple[bool, bool, float]:
    last_resort = entry.implementation.family == "reference"
    return entry.refusal is not None, last_resort, math.inf if entry.seconds is None else entry.seconds


def _is_current(entry: Entry, measured: store.Measured | None) -> bool:
    if measured is None or entry.obstacle() or measured.version != entry.implementation.version():
        return False
    with current(entry.problem.device):
        return not measured.parameters or measured.parameters in entry.implementation.variants(entry.problem)


def _as_stored(entries: list[Entry], record: store.Record) -> list[Entry] | None:
    """The entries in their measured order. None unless the winner, as it is here, met what would run otherwise."""
    winner = next((entry for entry in entries if entry.implementation.name == record.winner), None)
    unmet = table.NEWCOMERS - record.candidates.keys()
    rivals = (entry for entry in entries if entry.implementation.name not in unmet)
    untuned = next((entry for entry in rivals if entry.obstacle() is None), None)
    if not all(
        each and _is_current(each, record.candidates.get(each.implementation.name)) for each in (winner, untuned)
    ):
        return None
    timed, others = [], []
    for entry in entries:
        measured = record.candidates.get(entry.implementation.name)
        if entry.refusal is not None or measured is None or measured.seconds is None:
            others.append(entry)
        elif entry is winner:
            first = entry._replace(seconds=measured.seconds, parameters=measured.parameters)
        else:
            timed.append(entry._replace(seconds=measured.seconds))
    return [first, *sorted(timed + others, key=_rank)]


class Selection:
    """Every implementation's answer to a problem, best first, and the plans made so far."""

    def __init__(self, problem: Problem, impl: str | None, *, stored: bool = True) -> None:
        from dispatch.choice import store  # keeps hashlib, json and pathlib out of `import dispatch`

        disabled = settings.current().disable
        table.check_serves(impl, problem)
        self.problem, self.impl = problem, impl
        self.source = "estimated" if impl is None else "forced"
        self.entries = sorted(
            (_ask(each, problem, impl, disabled) for each in table.implementations(problem)), key=_rank
        )
        record = store.load(problem) if stored else None
        if record is not None and (entries := _as_stored(self.entries, record)):
            self.entries, self.source = entries, "stored" if impl is None else "forced"
        self._plans: dict[str, Plan] = {}

    def eligible(self) -> list[Entry]:
        return [entry for entry in self.entries if self.impl is None or entry.is_named(self.impl)]

    def plans(self, reasons: dict[str, str]) -> Iterator[tuple[str, Plan]]:
        """Names and plans, in the order to try them. Why others were passed over goes into `reasons`."""
        for entry in self.eligible():
            name = entry.implementation.name
            if reason := entry.obstacle():
                reasons[name] = reason
                continue
            try:
                plan = self._plans.get(name) or self._plans.setdefault(name, entry.plan())
            except Declined as declined:
                reasons[name] = str(declined)
            else:
                yield name, plan

    def first(self) -> tuple[str, Plan]:
        reasons: dict[str, str] = {}
        for choice in self.plans(reasons):
            return choice
        raise self._unsupported(reasons)

    def run_after(self, name: str, declined: Declined, arguments: Arguments) -> str:
        """Offer the values that `name` declined to the others, and say which of them ran."""
        reasons = {name: str(declined)}
        for other, plan in self.plans(reasons):
            if other not in reasons:
                try:
                    plan(arguments)
                except Declined as again:
                    reasons[other] = str(again)
                else:
                    return other
        raise self._unsupported(reasons)

    def _unsupported(self, reasons: dict[str, str]) -> UnsupportedError:
        subject = "nothing can" if self.impl is None else f"impl={self.impl!r} cannot"
        details = " ".join(f"{name}: {reason}" for name, reason in reasons.items())
        return UnsupportedError(f"{subject} run this {self.problem.op}. {details}")
