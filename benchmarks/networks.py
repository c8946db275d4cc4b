"""Time whole networks beside ONNX Runtime and PyTorch: python benchmarks/networks.py [NETWORK ...]

All get the same seeded weights, and outputs are compared with the first peer's. Our time includes the steps left
to NumPy. A ratio is the peer's best time over ours; `!` marks a wrong answer, which never counts.
"""

import argparse
import collections
import importlib
import json
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import race
from models import MODELS

PEERS = ("onnxruntime", "torch")
FLOAT_TOLERANCE, INT8_TOLERANCE = 1e-4, 0.03  # of the largest output


class Task(NamedTuple):
    name: str
    batch: int
    int8: bool

    def ways(self, contestant: str, threads: int) -> Iterator[race.Way]:
        runner = importlib.import_module(f"runners.with_{contestant}")
        return runner.ways(MODELS[self.name](self.batch), threads, self.int8)


def measure(task: Task, field: list[race.Worker], rounds: int, budget: float) -> dict[str, Any]:
    values, seconds = race.race(task, field, rounds, budget)
    standard = next(iter(values.values()), None)
    errors = {label: float(abs(y - standard).max() / abs(standard).max()) for label, y in values.items()}
    wrong = [label for label, e in errors.items() if not e <= (INT8_TOLERANCE if "int8" in label else FLOAT_TOLERANCE)]
    right, speedups = {label: s for label, s in seconds.items() if label not in wrong}, {}
    if ours := right.get("dispatch"):
        for peer in (worker.name for worker in field[:-1]):
            if times := [s for label, s in right.items() if label.startswith(peer)]:
                speedups[f"over {peer}"] = min(times) / ours
        if "dispatch/int8" in right:
            speedups["int8 over float32"] = ours / right["dispatch/int8"]
    flops = MODELS[task.name](task.batch).flops
    print(f"{task.name}, batch {task.batch}:", ", ".join(f"{ratio:.2f}x {name}" for name, ratio in speedups.items()))
    print(f"  {race.ranking(seconds, wrong, flops)}")
    print("  errors:", ", ".join(f"{label} {error:.1e}" for label, error in list(errors.items())[1:]), flush=True)
    complete = len(speedups) == len(field) - 1 + task.int8 and not wrong
    figures = {"flops": flops, "seconds": seconds, "errors": errors, "speedups": speedups, "complete": complete}
    return {"name": task.name, "batch": task.batch, **figures}


def break_down(task: Task, threads: int, budget: float) -> None:
    """Our steps' median times within whole passes, so with the caches as a network leaves them."""
    import dispatch
    from runners import with_dispatch

    dispatch.configure(threads=threads)
    graph = MODELS[task.name](task.batch)
    x, times = with_dispatch.network_input(graph), []

    def clocked(function):
        def run(*inputs):
            start = time.perf_counter()
            result = function(*inputs)
            times.append(time.perf_counter() - start)
            return result

        return run

    def scoped(index, function):
        def run(*inputs):
            with dispatch.scope(str(index)):
                return function(*inputs)

        return run

    for variant, functions in with_dispatch.variants(graph, task.int8).items():
        with dispatch.profile() as profile:
            graph.chain([scoped(*each) for each in enumerate(functions)])(x)
        times.clear()
        run, end = graph.chain(list(map(clocked, functions))), time.perf_counter() + budget
        while len(times) < 3 * len(functions) or time.perf_counter() < end:
            run(x)
        medians, totals = np.median(np.reshape(times, (-1, len(functions))), axis=0), collections.Counter()
        print(f"{task.name}, batch {task.batch}, {variant or 'float32'}: {medians.sum() * 1e3:.2f} ms")
        for index, ((op, inputs, options), seconds) in enumerate(zip(graph.steps, medians, strict=True)):
            calls = [call for call in profile.calls if call.scope == str(index)]
            ran = "+".join(dict.fromkeys(call.impl for call in calls)) or "numpy"
            totals[f"{op} {ran}"] += seconds
            shapes = [graph.shapes[inputs[0]], *([options["w"].shape] if "w" in options else [])]
            words = [op, *("x".join(map(str, shape)) for shape in shapes), f"/{options.get('stride', 1)}"]
            words += ["+residual"] * ("w" in options and len(inputs) > 1) + [options.get("activation") or ""]
            rate = sum(call.flops for call in calls) / seconds / 1e9
            print(f"  {index:3} {' '.join(words):58}{seconds * 1e3:8.3f} ms {rate:5.0f} GFLOP/s  {ran}")
        for name, seconds in totals.most_common():
            print(f"  {seconds * 1e3:8.2f} ms  {name}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NETWORK", help=f"{', '.join(MODELS)} (default: all)")
    parser.add_argument("--batch", type=race.positive, nargs="+", help="default: 1 and 8, but only 1 for unet3d")
    parser.add_argument("--no-int8", action="store_true", help="leave out our int8 ResNet-50")
    parser.add_argument("--layers", action="store_true", help="time each of our steps instead of racing")
    race.add_options(parser, PEERS, budget=0.3)
    args = parser.parse_args()
    if unknown := set(args.names) - set(MODELS):
        parser.error(f"no network is called {', '.join(sorted(unknown))}; there are {', '.join(MODELS)}")
    tasks = [
        Task(name, batch, name == "resnet50" and not args.no_int8)
        for name in args.names or MODELS
        for batch in args.batch or ([1] if name == "unet3d" else [1, 8])
    ]
    if args.layers:
        for task in tasks:
            break_down(task, args.threads, args.rounds * args.budget)
        return 0
    with race.workers(args.peers, args.threads) as field:
        rows = [measure(task, field, args.rounds, args.budget) for task in tasks]
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1))
    return 0 if all(row["complete"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
