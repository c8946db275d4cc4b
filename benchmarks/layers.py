"""Single operators beside the fastest peers, checked against sums in float64.

Two known biases: ONNX Runtime's float convolutions pay for layout changes that a whole network would not, and
XNNPACK gets its input already padded and its output already allocated.
"""

import dataclasses
from pathlib import Path

import cases
import scoring

PEERS = ("numpy", "scipy", "opencv", "torch", "onnxruntime", "xnnpack", "ncnn")
OTHER = "other-"  # before the suites of other_cases.toml


def our_cases() -> list[cases.Case]:
    others = cases.load(Path(__file__).with_name("other_cases.toml"))
    renamed = [dataclasses.replace(case, suite=OTHER + case.suite) for case in others]
    return cases.load(Path(__file__).with_name("cases.toml")) + renamed


def main() -> int:
    parser = scoring.options(__doc__, PEERS, budget=0.02)
    parser.add_argument("--cases", type=Path, metavar="FILE", help="your own, written as cases.toml is")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the README's chart here")
    given = parser.parse_args()
    known = cases.load(given.cases) if given.cases else our_cases()
    rows = scoring.score(scoring.chosen(known, parser), given)
    if given.chart:
        import chart

        ratios = [(row["suite"].removeprefix(OTHER), row["speedup"]) for row in rows if row["speedup"]]
        chart.draw(ratios).savefig(given.chart, dpi=110)
    return scoring.status(rows)
