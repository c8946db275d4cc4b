"""A report's figures as people read them. The terminal and the page show the same columns."""

from __future__ import annotations

import unicodedata
from typing import NamedTuple

from dispatch.report.model import Report, Row, Timed


class Line(NamedTuple):
    label: str
    cells: tuple[str, ...]
    detail: str = ""  # the problem line, or why there are no figures
    emphasis: bool = False


class Sheet(NamedTuple):
    title: str
    heading: Line
    lines: list[Line]


def printable(text: str) -> str:
    """Control characters, which a terminal would obey and XML forbids, as visible escapes."""
    hidden, joiners = ("Cc", "Cf", "Cs", "Cn", "Zl", "Zp"), "\u200c\u200d"  # Persian and emoji need these
    return "".join(
        ascii(each)[1:-1] if unicodedata.category(each) in hidden and each not in joiners else each for each in text
    )


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    if value >= 99.95:
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"


def threads_text(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for scale, unit in ((1, "s"), (1e-3, "ms")):
        if seconds >= 0.9995 * scale:
            return f"{_figure(seconds / scale)} {unit}"
    return f"{_figure(seconds / 1e-6)} us"


def amount(count: float, unit: str = "") -> str:
    for power, prefix in ((15, "P"), (12, "T"), (9, "G"), (6, "M"), (3, "k")):
        if count >= 0.9995 * 10**power:
            return f"{_figure(count / 10**power)} {prefix}{unit}"
    return f"{count:.0f} {unit}".strip()


def _percent(share: float | None) -> str:
    if share is None:
        return ""
    return "<1%" if 0 < share < 0.0095 else f"{share:.0%}"


def _speed(row: Row, seconds: float | None) -> tuple[str, str]:
    rate = row.rate(seconds)
    return _figure(rate and rate / 1e9), _percent(row.share_of_peak(seconds))


def _counts(row: Row) -> tuple[str, ...]:
    counts = (amount(count) if count else "-" for count in (row.macs, row.flops, row.parameters))
    return *counts, amount(row.bytes, "B"), _figure(row.intensity) if row.macs else "-"


def _times(row: Row, whole: float) -> tuple[str, ...]:
    if row.seconds is None:
        return (row.chosen or "", str(row.count), "", "", "", "")
    share = _percent(row.total_seconds / whole if whole else None)
    return (row.chosen or "", str(row.count), duration(row.total_seconds), share, *_speed(row, row.seconds))


def layers(report: Report) -> Sheet:
    total, whole = report.total(), report.total().seconds or 0
    if report.kind == "flops":
        heading = Line("layer", ("MACs", "FLOPs", "params", "bytes", "FLOP/B"))
        cells, last = [_counts(row) for row in report.rows], _counts(total)
    else:
        label = "scope" if report.kind == "profile" else "layer"
        heading = Line(label, ("implementation", "calls", "time", "share", "GFLOP/s", "of peak"))
        cells = [_times(row, whole) for row in report.rows]
        last = ("", str(sum(row.count for row in report.rows if row.skipped is None)), *_times(total, whole)[2:])
    lines = [
        Line(printable(row.name), each, f"{row.problem} (skipped: {row.skipped})" if row.skipped else row.problem)
        for row, each in zip(report.rows, cells, strict=True)
    ]
    return Sheet(printable(report.title), heading, [*lines, Line("total", last, emphasis=True)])


def _candidate(row: Row, each: Timed) -> Line:
    label = f"{each.name} *" if each.name == row.chosen else each.name
    if each.seconds is None:
        return Line(label, (), printable(each.refusal or "There is nothing to compute."))
    spread = "" if each.spread is None else f"{each.spread:.1%}"
    error = ""
    if each.error is not None:
        error = f"{each.error:.0e}" if each.error else "exact"
    return Line(label, (duration(each.seconds), spread, *_speed(row, each.seconds), error), "", each.name == row.chosen)


def candidates(row: Row) -> Sheet:
    heading = Line("candidate", ("time", "spread", "GFLOP/s", "of peak", "error"))
    whole = [
        Line(f"whole call: {name}", (duration(seconds), "", *_speed(row, seconds), ""), emphasis=True)
        for name, seconds in row.whole_calls
    ]
    return Sheet(row.problem, heading, [*whole, *(_candidate(row, each) for each in row.candidates)])


def summary(report: Report) -> str:
    total = report.total()
    counts = f"{total.macs:,} MACs, {total.flops:,} FLOPs"
    if report.kind == "flops":
        more = ", and more that is not counted" if report.uncounted else ""
        return f"{counts}, {total.parameters:,} parameters{more}"
    return f"{counts} in {duration(total.seconds)}"
