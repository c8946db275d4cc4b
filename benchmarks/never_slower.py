"""Time each drop-in function beside its original, over sizes, kernel sizes and types.

The limit is 1.1 times the original's time plus 5 µs. Arguments pick cases by substring. It exits 1 if any is over.
"""

import argparse
import functools
import itertools
import math
import operator
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

import dispatch

TYPES = ("float32", "float64", "uint8", "int64", "complex128")
MOST_MACS = 3e7  # keeps the slowest originals under half a second
Shape = tuple[int, ...]


class Case(NamedTuple):
    op: str
    x: Shape
    w: Shape
    dtype: str
    options: dict[str, Any]

    def __str__(self) -> str:
        shapes = ("x".join(map(str, shape)) for shape in (self.x, self.w))
        return " ".join([self.op, *shapes, self.dtype, *(f"{name}={value}" for name, value in self.options.items())])


def cases() -> Iterator[Case]:
    lines = [((n,), (k,)) for n in (5, 100, 700, 3000, 100_000) for k in (2, 5, 16, 100, 2900) if k <= n]
    images = [((n, n), (k, k)) for n in (3, 16, 100, 500) for k in (1, 3, 9, 45) if k <= n]
    others = [((20, 20, 20), (3, 3, 3)), ((200, 200, 3), (3, 3, 1)), ((20_000, 2), (5, 2)), ((6,) * 4, (2,) * 4)]
    for dtype in TYPES:
        for (x, w), (op, mode) in itertools.product(lines, [("convolve", "full"), ("correlate", "valid")]):
            yield Case(op, x, w, dtype, {"mode": mode})
        for x, w in lines + images + others:
            yield Case("signal.correlate", x, w, dtype, {"mode": "same"})
            yield (
                Case("ndimage.convolve", x, w, dtype, {})
                if math.prod(w) < 2000
                else Case("convolve", w[:1], x[:1], dtype, {})
            )
        for x, w in [
            ((100,), (5,)),
            ((3000,), (2900,)),
            ((100_000,), (100,)),
            ((100, 100), (9, 9)),
            ((100, 100), (100, 100)),
        ]:
            yield Case("signal.convolve", x, w, dtype, {"method": "fft"})
        for x, w in images:
            yield Case("signal.convolve2d", x, w, dtype, {"boundary": "symm"})
        for x, taps, axis in itertools.product([(4, 4), (300, 300), (20_000, 3)], (3, 21), (0, 1)):
            yield Case("ndimage.correlate1d", x, (taps,), dtype, {"axis": axis})
    for dtype, n in itertools.product((*TYPES, "float16", "bool", "object"), (2, 8, 32, 128)):
        for x, w in [((n, n), (n, n)), ((n * n,), (n * n,)), ((n, n), (n,)), ((n * n, 3, 3), (3, 3))]:
            yield Case("matmul", x, w, dtype, {})


def is_affordable(case: Case) -> bool:
    if case.op == "matmul":
        return case.dtype != "object" or math.prod(case.x) < 2000
    return case.op in ("signal.correlate", "signal.convolve") or math.prod(case.x + case.w) < MOST_MACS


def best_times(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    """The rounds alternate, so that a passing disturbance meets both."""
    best, repeats = [math.inf] * len(calls), [1] * len(calls)
    for _, (at, call) in itertools.product(range(rounds), enumerate(calls)):
        if best[at] == math.inf or best[at] < 0.01:
            began = time.perf_counter()
            for _ in range(repeats[at]):
                call()
            best[at] = min(best[at], (time.perf_counter() - began) / repeats[at])
            repeats[at] = math.ceil(2e-4 / best[at])
    return best


def measure(case: Case) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    x, w = ((rng.random(shape) * 9 + 1).astype(case.dtype) for shape in (case.x, case.w))
    find = operator.attrgetter(case.op)
    calls: list[Callable[[], object]] = [
        functools.partial(find(module), x, w, **case.options) for module in (dispatch, scipy if "." in case.op else np)
    ]
    calls[0]()
    ours, theirs = best_times(calls, rounds=4)
    if ours > limit(theirs):
        time.sleep(0.12)  # NumPy's BLAS threads spin this long after a call
        ours, theirs = best_times(calls[:1], rounds=25)[0], min(theirs, *best_times(calls[1:], rounds=5))
    return ours, theirs


def limit(original: float) -> float:
    return 1.1 * original + 5e-6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases that contain any of these")
    parser.add_argument("--all", action="store_true", help="print every case, not only those over the limit")
    given = parser.parse_args()
    np.seterr(over="ignore")  # long float16 sums
    speedups, over = defaultdict(list), defaultdict[str, int](int)
    for case in filter(is_affordable, cases()):
        if given.only and not any(part in str(case) for part in given.only):
            continue
        ours, theirs = measure(case)
        speedups[case.op].append(theirs / ours)
        over[case.op] += (is_over := ours > limit(theirs))
        if given.all or is_over:
            print(f"{case!s:72} {ours * 1e6:9.1f} µs, original {theirs * 1e6:9.1f}", "OVER" * is_over, flush=True)
    for op, ratios in speedups.items():
        mean = statistics.geometric_mean(ratios)
        print(f"{op:20} {len(ratios):4} cases, {over[op]} over the limit, speed-up {mean:.1f} (most {max(ratios):.0f})")
    return int(any(over.values()))


if __name__ == "__main__":
    sys.exit(main())
