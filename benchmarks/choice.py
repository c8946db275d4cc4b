"""How much slower the untuned choice is than the best candidate, over seeded random problems."""

import random
import statistics
from collections import defaultdict

from commands import command_line
from dispatch.choice.selection import Selection
from dispatch.choice.timing import in_the_running, measure
from dispatch.cli.lines import read_line
from dispatch.problems.notation import shape_text
from dispatch.report.columns import duration

MAX_MACS, MAX_BYTES = 3e8, 2e7  # keeps the run short; larger problems repeat the same blocks


def size(pick, low, high):
    """Evenly spread in the logarithm, and half the time rounded as network designers round."""
    value = round(low * (high / low) ** pick.random())
    return value // 8 * 8 if value > 16 and pick.random() < 0.5 else value


def types(pick):
    return pick.choices(["", "--dtype float64", "--dtype uint8,int8"], [6, 1, 2])[0]


def convolution(pick):
    rank = pick.choices([1, 2, 3], [1, 8, 1])[0]
    spatial = [size(pick, *{1: (50, 8000), 2: (7, 224), 3: (6, 32)}[rank])] * rank
    kernel = pick.choices([1, 3, 5, 7], [3, 6, 1, 1])[0]
    inputs, outputs = size(pick, 3, 512), size(pick, 8, 512)
    groups = pick.choices([1, 4, inputs], [8, 1, 2])[0]
    inputs, outputs = (inputs, inputs) if groups == inputs else (-(-n // groups) * groups for n in (inputs, outputs))
    dilation, batch = pick.choices([1, 2], [9, 1])[0], pick.choice([1, 1, 1, 2, 8])
    x, w = [batch, inputs, *spatial], [outputs, inputs // groups, *[kernel] * rank]
    options = f"--stride {pick.choices([1, 2], [4, 1])[0]} --padding same --dilation {dilation} --groups {groups}"
    options += pick.choice(["", f" --x-order 0,{','.join(map(str, range(2, rank + 2)))},1"])
    options += pick.choice(["", " --prepack", " --prepack --bias --activation relu"])
    return f"conv{rank}d {shape_text(x)} {shape_text(w)} {options} {types(pick)}"


def product(pick):
    rows, depth, columns = (size(pick, 2, 2048) for _ in range(3))
    match pick.choice(["plain", "dense", "few rows", "batch", "stack"]):
        case "plain":
            order = pick.choice(["", "--x-order F", "--w-order F"])
            return f"matmul {rows}x{depth} {depth}x{columns} {order} {pick.choice(['', '', '--dtype float64'])}"
        case "dense":
            return f"dense {rows}x{depth} {columns}x{depth} --bias {pick.choice(['', '--prepack'])} {types(pick)}"
        case "few rows":
            weights = [size(pick, 128, 4096), size(pick, 128, 4096)]
            return f"dense {size(pick, 1, 8)}x{weights[1]} {shape_text(weights)} {pick.choice(['', '--prepack'])}"
        case "batch":
            batch, (rows, depth, columns) = size(pick, 2, 64), (size(pick, 16, 256) for _ in range(3))
            b = pick.choice([f"{depth}x{columns}", f"{columns}x{depth} --transpose-b"])
            return f"batch_matmul {batch}x{rows}x{depth} {pick.choice([1, batch])}x{b} {types(pick)}"
    batch, side = size(pick, 100, 20000), size(pick, 2, 24)
    return (
        f"matmul {batch}x{side}x{side} {batch}x{side}x{pick.choice([1, side])} {pick.choice(['', '--dtype float64'])}"
    )


def problems(seed, threads):
    pick = random.Random(seed)
    while True:
        problem = read_line(pick.choices([convolution, product], [3, 2])[0](pick), {"threads": threads}).problem
        if problem.macs <= MAX_MACS and problem.bytes <= MAX_BYTES:
            yield problem


def main():
    parser = command_line(__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=12, help="the estimates were not fitted to the default's problems")
    parser.add_argument("--only", default="", help="of those problems, run the ones whose lines hold this text")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    losses, misjudged = [], defaultdict(list)
    for _, problem in zip(range(arguments.count), problems(arguments.seed, arguments.threads), strict=False):
        if arguments.only not in (line := problem.line(short=True)):
            continue
        trials = measure(Selection(problem, None, stored=False))
        if wrong := [trial for trial in trials if trial.wrong]:
            raise SystemExit(f"{line}: {wrong[0].name}: {wrong[0].refusal}")
        timed = in_the_running(trials)
        best = min(timed, key=lambda trial: trial.seconds)
        losses.append((timed[0].seconds / best.seconds, line, timed[0].name, best.name))
        print(f"{losses[-1][0]:.2f}  {line}")
        for trial in timed:
            misjudged[trial.name].append(trial.seconds / trial.entry.seconds)
            figures = f"estimated {duration(trial.entry.seconds):>8}, measured {duration(trial.seconds):>8}"
            print(f"      {trial.name:20} {figures}{'  best' if trial is best else ''}", flush=True)
    if not losses:
        raise SystemExit(f"no problem line holds {arguments.only!r}")
    print("\nmeasured over estimated time (least, median, most)")
    for name, ratios in sorted(misjudged.items()):
        print(f"  {name:20} {min(ratios):5.2f} {statistics.median(ratios):5.2f} {max(ratios):5.2f}  of {len(ratios)}")
    print("\nthe worst choices")
    for loss, line, chosen, best in sorted(losses, reverse=True)[:15]:
        print(f"  {loss:.2f}  {chosen} for {best}: {line}")
    geomean, worst = statistics.geometric_mean(loss for loss, *_ in losses), max(losses)[0]
    print(f"\n{len(losses)} problems: untuned takes {geomean:.3f}x the best time (geomean), {worst:.2f}x at worst")
    return 0
