"""A report as tables for a terminal of any width."""

from __future__ import annotations

import io
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from dispatch.report import columns
from dispatch.report.columns import Line, Sheet, printable
from dispatch.report.model import Report

_GAP = 2


def _grid() -> Table:
    return Table.grid(padding=(0, _GAP, 0, 0))


def _sheet(sheet: Sheet, width: int) -> Iterator[RenderableType]:
    """One grid per line, since a line's detail spans the columns. Nothing is cut short: labels and details wrap."""
    lines = [sheet.heading, *sheet.lines]
    sizes = [max(map(len, column)) for column in zip(*(line.cells for line in lines if line.cells), strict=True)]
    figures = sum(sizes) + _GAP * len(sizes)
    label = max(min(max(Text(line.label).cell_len for line in lines), width - figures), 8)

    def row(line: Line, style: str) -> Table:
        grid = _grid()
        grid.add_column(width=label, overflow="fold")
        for title, size in zip(sheet.heading.cells, sizes, strict=True) if line.cells else ():
            grid.add_column(width=size, justify="left" if title == "implementation" else "right", overflow="fold")
        grid.add_row(*map(Text, (line.label, *(line.cells or [line.detail]))), style=style)
        return grid

    yield row(sheet.heading, "bold")
    yield Padding(Rule(style="dim"), (0, max(width - label - figures, 0), 0, 0))
    for line in sheet.lines:
        plain = "" if line.cells else "dim"
        yield row(line, "bold" if line.emphasis else plain)
        if line.cells and line.detail:
            yield Padding(Text(line.detail, "dim", overflow="fold"), (0, 0, 0, 2))


def _parts(report: Report, width: int) -> Iterator[RenderableType]:
    single = report.kind == "bench" and len(report.rows) == 1 and report.rows[0].skipped is None
    said: set[Line] = set()
    for row in report.rows:
        if row.candidates:
            sheet = columns.candidates(row)
            repeats = [line for line in sheet.lines if line in said]
            said.update(line for line in sheet.lines if not line.cells)
            yield Text(row.problem, "bold cyan", overflow="fold")
            yield from _sheet(sheet._replace(lines=[line for line in sheet.lines if line not in repeats]), width)
            if repeats:
                yield Text(f"Refused as above: {', '.join(line.label for line in repeats)}", "dim")
            yield Text()
    if not single:
        sheet = columns.layers(report)
        yield Text(sheet.title, "bold cyan", overflow="fold")
        yield from _sheet(sheet, width)
        yield Text()
    yield Text(columns.summary(report))
    if report.hardware is not None:
        legend = " * is what an ordinary call uses." if report.kind == "bench" else ""
        yield Text(f"On {report.hardware}.{legend}", "dim")
    yield from (Text(printable(remark), "dim", overflow="fold") for remark in report.remarks())


def render(report: Report, like: Console | None = None) -> str:
    """As wide as the console `like`, and in its colours. With none it is plain text, as wide as the terminal."""
    text, width = io.StringIO(), (like or Console()).width
    styled = like is not None and like.is_terminal and not like.is_dumb_terminal
    console = Console(file=text, width=width, force_terminal=styled, force_jupyter=False)
    console.print(Group(*_parts(report, width)))
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines())
