"""From races to ratios. A ratio is the fastest right peer's time over ours, and `!` marks a wrong answer."""

import argparse
import json
import os
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

import race
from commands import command_line

CAP = 3  # on one case's weight in a geomean, so that one weak peer cannot carry a suite
Row = dict[str, Any]
Answers = dict[str, np.ndarray]  # by contestant and variant, as in "torch/last"


class Task(Protocol):
    suite: str
    name: str

    def ways(self, contestant: str, threads: int) -> Iterator[race.Way]: ...

    def wrong(self, answers: Answers) -> list[str]: ...


def unlike(answers: Answers, standard: str, tolerance: float) -> list[str]:
    """Those that are further from the standard answer than `tolerance` of its largest value."""
    want = answers[standard] * 1.0  # unsigned differences would wrap
    allowed = tolerance * abs(want).max()
    return [label for label, got in answers.items() if not abs(got - want).max() <= allowed]


def is_ours(label: str) -> bool:
    return label.partition("/")[0] == "dispatch"


def speedup(seconds: dict[str, float], wrong: Sequence[str]) -> float | None:
    """None if any answer of ours is wrong, or there is nothing to compare."""
    ours = [time for label, time in seconds.items() if is_ours(label)]
    theirs = [time for label, time in seconds.items() if not is_ours(label) and label not in wrong]
    if not ours or not theirs or any(map(is_ours, wrong)):
        return None
    return min(theirs) / min(ours)


def geomean(speedups: Sequence[float]) -> float:
    return statistics.geometric_mean(min(each, CAP) for each in speedups)


def _score(task: Task, field: list[race.Worker], rounds: int, budget: float) -> Row:
    answers, seconds = race.race(task, field, rounds, budget)
    wrong = task.wrong(answers)
    ratio = speedup(seconds, wrong)
    cells = []
    for label in sorted(seconds, key=seconds.__getitem__):
        mark = "!" if label in wrong else ""
        cells.append(f"{mark}{label} {seconds[label] * 1e3:.3g}ms")
    shown = f"{ratio:.2f}x" if ratio else "-"
    print(f"{task.suite:19}{task.name:26}{shown:>7}  {' | '.join(cells)}", flush=True)
    return {"suite": task.suite, "name": task.name, "seconds": seconds, "wrong": wrong, "speedup": ratio}


def _summarize(rows: list[Row]) -> None:
    by_suite = defaultdict(list)
    for row in rows:
        by_suite[row["suite"]].append(row["speedup"])
    for suite, speedups in by_suite.items():
        if all(speedups):
            print(f"{suite}: geomean {geomean(speedups):.2f}x, worst {min(speedups):.2f}x")
        else:
            print(f"{suite}: {speedups.count(None)} of {len(speedups)} cases have no right answer to compare")


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def options(description: str | None, peers: Sequence[str], budget: float = 0.06) -> argparse.ArgumentParser:
    parser = command_line(description)
    parser.add_argument("only", nargs="*", help="suites or case names (default: all)")
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers, metavar="PEER", help="of %(choices)s")
    parser.add_argument("--threads", type=_positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=_positive, default=5)
    parser.add_argument("--budget", type=float, default=budget, help="seconds per variant per round")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    return parser


def chosen(tasks: Sequence[Any], parser: argparse.ArgumentParser, judge: str | None = None) -> list[Any]:
    """Those that the command line names. `judge` is the peer whose answers the others are compared with."""
    given = parser.parse_args()
    if unknown := set(given.only).difference(*({task.suite, task.name} for task in tasks)):
        parser.error(f"no suite or case is called {', '.join(sorted(unknown))}")
    if judge and judge not in given.peers:
        parser.error(f"the answers are checked against those of {judge}, so it must be among the peers")
    return [task for task in tasks if not given.only or {task.suite, task.name} & set(given.only)]


def score(tasks: Sequence[Task], given: argparse.Namespace) -> list[Row]:
    with race.workers(given.peers, given.threads) as field:
        rows = [_score(task, field, given.rounds, given.budget) for task in tasks]
    if given.json:
        given.json.write_text(json.dumps(rows, indent=1))
    _summarize(rows)
    return rows


def status(rows: list[Row]) -> int:
    return 0 if all(row["speedup"] for row in rows) else 1


def run(description: str | None, tasks: Sequence[Task], peers: Sequence[str]) -> int:
    """The whole command of a part whose first peer is the judge."""
    parser = options(description, peers)
    return status(score(chosen(tasks, parser, judge=peers[0]), parser.parse_args()))
