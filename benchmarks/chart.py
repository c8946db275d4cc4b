"""Draw the README's chart: python benchmarks/chart.py docs/speed.png RUN.json ...

The runs come from `layers.py --json`. Each dot is a case, and each bar a suite's geomean.
"""

import argparse
import collections
import json
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from layers import CAP


def draw(ratios: dict[str, list[float]]) -> Figure:
    figure = Figure(figsize=(7, 0.3 * len(ratios) + 0.9), layout="constrained")
    axes = figure.subplots()
    for row, values in enumerate(ratios.values()):
        capped = [min(value, CAP) for value in values]
        axes.barh(row, statistics.geometric_mean(capped) - 1, left=1, color="#9ecae1")
        axes.plot(capped, [row] * len(capped), "o", color="#08519c", markersize=3.5, alpha=0.7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.invert_yaxis()
    axes.set_xlabel(f"the fastest right peer's time over ours, capped at {CAP}")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("picture", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    arguments, ratios = parser.parse_args(), collections.defaultdict(list)
    for run in arguments.runs:
        for case in json.loads(run.read_bytes()):
            ratios[case["suite"]].append(case["speedup"])
    draw(ratios).savefig(arguments.picture, dpi=110)
