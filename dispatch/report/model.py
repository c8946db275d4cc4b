"""What a report holds, whatever its format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple


class Timed(NamedTuple):
    """One candidate for a row's problem. It has either a `refusal` or, unless the problem is empty, `seconds`."""

    name: str
    refusal: str | None = None
    seconds: float | None = None
    spread: float | None = None
    error: float | None = None
    wrong: bool = False


class WholeCall(NamedTuple):
    """A public function, with its checks and the allocation of its result."""

    function: str
    seconds: float


class Peak(NamedTuple):
    """This machine's most FLOP/s, in a problem's type and on its threads."""

    flops: float
    label: str
    threads: int


class Uncounted(NamedTuple):
    name: str
    op: str
    reason: str


@dataclass(frozen=True)
class Row:
    """A problem that occurs `count` times. The figures are those of one call."""

    name: str
    problem: str
    macs: int
    bytes: int
    parameters: int = 0
    count: int = 1
    chosen: str | None = None
    source: str | None = None
    seconds: float | None = None
    peak: Peak | None = None
    candidates: tuple[Timed, ...] = ()
    skipped: str | None = None
    threads: int | None = None
    precision: str | None = None
    whole_calls: tuple[WholeCall, ...] = ()  # ours, then any original

    @property
    def flops(self) -> int:
        return 2 * self.macs

    @property
    def intensity(self) -> float:
        return self.flops / self.bytes if self.bytes else 0.0

    @property
    def total_seconds(self) -> float:
        return self.count * (self.seconds or 0)

    def rate(self, seconds: float | None) -> float | None:
        return self.flops / seconds if seconds and self.macs else None

    def share_of_peak(self, seconds: float | None) -> float | None:
        rate = self.rate(seconds)
        return rate / self.peak.flops if rate and self.peak else None


@dataclass(frozen=True)
class Report:
    kind: str  # "flops", "bench" or "profile"
    title: str
    rows: list[Row]
    hardware: str | None = None
    uncounted: list[Uncounted] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    run_seconds: float | None = None  # of the whole program that was profiled

    def total(self) -> Row:
        """The sums over every call. Skipped rows have no time, so they stay out."""
        rows = [row for row in self.rows if row.skipped is None]
        macs = sum(row.macs * row.count for row in rows)
        size = sum(row.bytes * row.count for row in rows)
        seconds = None if self.kind == "flops" else sum(row.total_seconds for row in rows)
        return Row("total", "", macs, size, sum(row.parameters for row in rows), seconds=seconds)

    def remarks(self) -> list[str]:
        remarks = [f"Not counted: {each.op} {each.name} ({each.reason})" for each in self.uncounted] + self.notes
        if self.run_seconds:
            counted = self.total().seconds or 0
            share = f"{counted / self.run_seconds:.0%} of the run's time"
            remarks.append(f"The counted calls took {share}: {counted:.3g} s of {self.run_seconds:.3g} s.")
        times = [(row, row.seconds) for row in self.rows]
        times += [(row, each.seconds) for row in self.rows for each in row.candidates]
        if any((row.share_of_peak(seconds) or 0) > 1 for row, seconds in times):
            remarks.append(
                "A share of peak can pass 100%: FLOPs describe the problem, and Winograd and FFT multiply less."
            )
        return remarks
