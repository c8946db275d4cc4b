"""The README's chart. Each dot is a case, and each bar a suite's geomean."""

from collections import defaultdict

from matplotlib.figure import Figure

from scoring import CAP, geomean


def draw(ratios: list[tuple[str, float]]) -> Figure:
    by_suite = defaultdict(list)
    for suite, ratio in ratios:
        by_suite[suite].append(min(ratio, CAP))
    figure = Figure(figsize=(7, 0.3 * len(by_suite) + 0.9), layout="constrained")
    axes = figure.subplots()
    for row, values in enumerate(by_suite.values()):
        axes.barh(row, geomean(values) - 1, left=1, color="#9ecae1")
        axes.plot(values, [row] * len(values), "o", color="#08519c", markersize=3.5, alpha=0.7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(by_suite)), list(by_suite))
    axes.invert_yaxis()
    axes.set_xlabel(f"the fastest right peer's time over ours, capped at {CAP}")
    axes.spines[["top", "right"]].set_visible(False)
    return figure
