"""A report's plots, as SVG to put inside a page."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from dispatch.report.columns import amount, duration, printable
from dispatch.report.limits import bandwidth
from dispatch.report.model import Report, Row

MAX_BARS = 20
_WIDTH = 5.6  # inches
_GREY = "#6b7280"
_PALETTE = [to_hex(matplotlib.colormaps["tab20"](index)) for index in range(20)]
_COLOURS = _PALETTE[::2] + _PALETTE[1::2]  # the strong ones first, for the implementations that were chosen
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser draws the text, in whatever script it is
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.edgecolor": "#9ca3af",
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
}


def _svg(draw: Callable[[Axes], None], height: float, width: float = _WIDTH) -> str:
    text = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]


def _label(row: Row) -> str:
    name = printable(row.name)
    return (name if len(name) <= 30 else f"…{name[-29:]}") + (f" ×{row.count}" if row.count > 1 else "")


def _legend(axes: Axes, colours: dict[str, str], columns: int = 3) -> None:
    handles = [Patch(color=colour, label=name) for name, colour in sorted(colours.items())]
    axes.figure.legend(handles=handles, loc="outside lower center", ncols=columns, handlelength=1)


class Plots:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._timed = sorted((row for row in report.rows if row.seconds), key=lambda row: -row.total_seconds)
        names = [row.chosen or "" for row in self._timed]
        names += [each.name for row in self._timed for each in row.candidates if each.seconds]
        self._colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(dict.fromkeys(names))}

    def _used_by(self, rows: list[Row]) -> dict[str, str]:
        return {row.chosen or "": self._colours[row.chosen or ""] for row in rows}

    def roofline(self) -> str | None:
        rows = [row for row in self._timed if row.macs]
        if not rows:
            return None

        def draw(axes: Axes) -> None:
            intensities, rates = [row.intensity for row in rows], [(row.rate(row.seconds) or 0) / 1e9 for row in rows]
            span = np.geomspace(min(*intensities, 2) / 2, max(*intensities, 50) * 2, 200)
            roofs = sorted({row.peak for row in rows if row.peak}, key=lambda peak: -peak.flops)
            for index, peak in enumerate(roofs):
                roof = np.minimum(peak.flops, span * bandwidth(peak.threads)) / 1e9
                label = f"{peak.label}: {peak.flops / 1e9:,.0f} GFLOP/s, {bandwidth(peak.threads) / 1e9:.0f} GB/s"
                axes.plot(span, roof, ("-", "--", ":", "-.")[index % 4], color=_GREY, linewidth=1.2, label=label)
            areas = [25 + 250 * row.total_seconds / rows[0].total_seconds for row in rows]
            colours = [self._colours[row.chosen or ""] for row in rows]
            axes.scatter(intensities, rates, areas, colours, alpha=0.7, edgecolors="white", zorder=3)
            axes.set(xscale="log", yscale="log", xlabel="FLOPs per byte", ylabel="GFLOP/s", xlim=(span[0], span[-1]))
            axes.set_ylim(min(rates) / 3, max(rates + [peak.flops / 1e9 for peak in roofs]) * 2)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())
            if max(rates) < 30 * min(rates):
                axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.grid()
            if roofs:
                axes.legend(loc="lower right")
            _legend(axes, self._used_by(rows))

        return _svg(draw, 4.2)

    def _bars(self, rows: list[Row], values: list[float], text: Callable[[float], str], title: str) -> str:
        def draw(axes: Axes) -> None:
            colours = [self._colours.get(row.chosen or "", _COLOURS[0]) for row in rows]
            axes.bar_label(axes.barh(range(len(rows)), values, 0.7, color=colours), list(map(text, values)), padding=3)
            axes.set_yticks(range(len(rows)), list(map(_label, rows)))
            axes.set(xticks=[], xlim=(0, max(values) * 1.2), ylim=(max(len(rows), 8) - 0.4, -0.6), xlabel=title)
            axes.spines["bottom"].set_visible(False)
            if self._timed:
                _legend(axes, self._used_by(rows))

        return _svg(draw, 4.2)

    def time_per_layer(self) -> str | None:
        rows = self._timed[:MAX_BARS]
        title = f"the {MAX_BARS} slowest of {len(self._timed)}" if len(self._timed) > MAX_BARS else ""
        return self._bars(rows, [row.total_seconds for row in rows], duration, title) if rows else None

    def count_per_layer(self, count: str, unit: str) -> str | None:
        counted = sorted(
            (row for row in self._report.rows if getattr(row, count)), key=lambda row: -getattr(row, count)
        )
        rows = counted[:MAX_BARS]
        title = f"the {MAX_BARS} largest of {len(counted)}" if len(counted) > MAX_BARS else ""
        values = [getattr(row, count) for row in rows]
        return self._bars(rows, values, lambda value: amount(value, unit), title) if rows else None

    def candidates(self) -> str | None:
        rows = [row for row in self._timed if row.candidates][:MAX_BARS]
        if not rows:
            return None
        groups = [[each for each in row.candidates if each.seconds] for row in rows]
        width = 0.84 / max(map(len, groups))

        def draw(axes: Axes) -> None:
            for place, (row, group) in enumerate(zip(rows, groups, strict=True)):
                for index, each in enumerate(group):
                    x, speed = (
                        place + (index - (len(group) - 1) / 2) * width,
                        (group[0].seconds or 0) / (each.seconds or 1),
                    )
                    axes.bar(x, speed, 0.92 * width, color=self._colours[each.name])
                    if each.name == row.chosen:
                        axes.plot(x, speed + 0.05, "v", color="black", markersize=4)
            axes.set_xticks(range(len(rows)), list(map(_label, rows)), rotation=30 * (len(rows) > 7))
            for label in axes.get_xticklabels() if len(rows) > 7 else ():
                label.set(horizontalalignment="right", rotation_mode="anchor")
            margin = max(4 - len(rows), 0) / 2
            axes.set(
                ylabel="speed, relative to the fastest", ylim=(0, 1.1), xlim=(-0.6 - margin, len(rows) - 0.4 + margin)
            )
            axes.grid(axis="y")
            _legend(axes, {each.name: self._colours[each.name] for group in groups for each in group}, 6)

        return _svg(draw, 3.6, 2 * _WIDTH)
