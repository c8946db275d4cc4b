"""A report as one HTML page that needs no other file."""

import importlib.resources

import jinja2

from dispatch.report import columns
from dispatch.report.model import Report
from dispatch.report.plots import Plots


def render(report: Report) -> str:
    plots, total = Plots(report), report.total()
    headline = {"MACs": columns.amount(total.macs), "FLOPs": columns.amount(total.flops)}
    if report.kind == "flops":
        headline |= {"parameters": columns.amount(total.parameters), "moved": columns.amount(total.bytes, "B")}
        figures = {
            "MACs per layer": plots.count_per_layer("macs", ""),
            "Bytes per layer": plots.count_per_layer("bytes", "B"),
        }
    else:
        headline |= {"in all": columns.duration(total.seconds)}
        headline |= {"GFLOP/s": f"{rate / 1e9:,.1f}"} if (rate := total.rate(total.seconds)) else {}
        figures = {"Roofline": plots.roofline(), "Time per layer": plots.time_per_layer()}
    source = importlib.resources.files("dispatch.report").joinpath("page.html").read_text("utf-8")
    template: jinja2.Template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return template.render(
        report=report,
        headline=headline,
        summary=columns.summary(report),
        remarks=list(map(columns.printable, report.remarks())),
        figures={title: svg for title, svg in figures.items() if svg},
        side_by_side=plots.candidates(),
        layers=columns.layers(report),
        candidates=[(columns.printable(row.name), columns.candidates(row)) for row in report.rows if row.candidates],
    )
