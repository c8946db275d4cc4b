"""Time each drop-in function beside its original, over sizes, kernel sizes and types.

The limit is 1.2 times the original's time plus 3 µs, for a repeated call and for a new size in a known class. The first
call of a class may take 200 µs more. Arguments pick cases by substring.
"""

import functools
import itertools
import math
import operator
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

import dispatch
from commands import command_line
from dispatch.bindings.entry import entry
from dispatch.calling.operators import OPERATORS
from dispatch.choice import selection
from dispatch.dropin import einsum, separable
from dispatch.lowering import overlap_save

TYPES = ("float32", "float64", "uint8", "int64", "complex128")
MOST_MACS = 3e7  # keeps the slowest originals under half a second
Shape = tuple[int, ...]


class Case(NamedTuple):
    op: str
    x: Shape
    w: Shape | None
    dtype: str
    options: dict[str, Any]
    arguments: str = "x, w"  # the positional ones

    def __str__(self) -> str:
        shapes = ("x".join(map(str, shape)) for shape in (self.x, self.w) if shape)
        options = (f"{name}={value}" for name, value in self.options.items())
        return " ".join([self.op, *shapes, self.dtype, *[self.arguments] * (self.arguments != "x, w"), *options])


def separable_cases(dtype: str) -> Iterator[Case]:
    for x in [(5,), (3000,), (4, 4), (40, 40), (300, 300), (20_000, 3), (20, 20, 20), (100, 100, 3)]:
        for name, arguments in [
            *(("gaussian_filter", f"x, {sigma}") for sigma in (1, 8)),
            *(("uniform_filter", f"x, {size}") for size in (3, 51)),
            ("gaussian_filter1d", "x, 2"),
            ("uniform_filter1d", "x, 5, 0"),
            *((name, "x") for name in ("sobel", "prewitt", "laplace")),
            *((name, "x, 1") for name in ("gaussian_laplace", "gaussian_gradient_magnitude")),
        ]:
            yield Case(f"ndimage.{name}", x, None, dtype, {}, arguments)


def signal_cases(dtype: str) -> Iterator[Case]:
    for x in [(20,), (700,), (100_000,), (200, 500), (20_000, 12)]:
        for taps in (3, 101):
            yield Case("signal.lfilter", x, (taps,), dtype, {}, "w, 1.0, x")
            yield Case("signal.upfirdn", x, (taps,), dtype, {}, "w, x, 3, 2")
            if x[-1] > 3 * taps:
                yield Case("signal.filtfilt", x, (taps,), dtype, {}, "w, 1.0, x")
            for mode in ("interp", "mirror") if x[-1] > taps and dtype != "complex128" else ():
                yield Case("signal.savgol_filter", x, None, dtype, {"mode": mode}, f"x, {taps}, 2")
        yield Case("signal.lfilter", x, (3,), dtype, {}, "w, [1, 0.5], x")
        yield Case("signal.decimate", x, None, dtype, {"ftype": "fir"}, "x, 4")
        for ratio in ("2, 1", "160, 441"):
            yield Case("signal.resample_poly", x, None, dtype, {}, f"x, {ratio}")
    sizes = [((100,), (5,)), ((3000,), (100,)), ((3000,), (2900,)), ((100_000,), (100,)), ((100_000,), (9000,))]
    sizes += [((16, 16), (3, 3)), ((100, 100), (9, 9)), ((100, 100), (100, 100)), ((500, 500), (45, 45))]
    for (x, w), name in itertools.product(sizes, ("fftconvolve", "oaconvolve")):
        yield Case(f"signal.{name}", x, w, dtype, {})


def contraction_cases(dtype: str) -> Iterator[Case]:
    for n in (2, 8, 32, 128, 300):
        square, long, cube = (n, n), (n * n,), (n, n, 4)
        for x, w in [(square, square), (long, long), (square, (n,)), ((4, n, n), square), ((n * n, 3), (3, 3))]:
            yield Case("dot", x, w, dtype, {})
        yield Case("inner", square, square, dtype, {})
        yield Case("tensordot", cube, cube, dtype, {"axes": ([0, 2], [1, 2])})
        yield Case("tensordot", square, square, dtype, {})
        for subscripts, x, w in [
            *((each, square, square) for each in ("ij,jk", "ij,ij->i", "ij,ij->j", "ij,ij->ij", "ij,ji", "ii,ij->j")),
            ("nij,nj->ni", (n * n, 3, 3), (n * n, 3)),
            ("ijn,jn->in", (3, 3, n * n), (3, n * n)),
            ("ijc,c->ij", cube, (4,)),
            ("ij,i->j", square, (n,)),
        ]:
            yield Case("einsum", x, w, dtype, {}, f"{subscripts!r}, x, w")
        yield Case("einsum", square, square, dtype, {"optimize": True}, "'ij,jk', x, w")
        yield Case("einsum", square, (n,), dtype, {}, "'i,ij,j', w, x, w")


def cases() -> Iterator[Case]:
    lines = [((n,), (k,)) for n in (5, 100, 700, 3000, 100_000) for k in (2, 5, 16, 100, 2900) if k <= n]
    images = [((n, n), (k, k)) for n in (3, 16, 100, 500) for k in (1, 3, 9, 45) if k <= n]
    others = [((20, 20, 20), (3, 3, 3)), ((200, 200, 3), (3, 3, 1)), ((20_000, 2), (5, 2)), ((6,) * 4, (2,) * 4)]
    for dtype in TYPES:
        yield from itertools.chain(separable_cases(dtype), signal_cases(dtype), contraction_cases(dtype))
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
    operator.attrgetter(case.op)(dispatch)  # which loads it
    if case.w is None or OPERATORS[case.op]._traits.has_recipe:
        return True
    if case.op == "matmul":
        return case.dtype != "object" or math.prod(case.x) < 2000
    return case.op in ("signal.correlate", "signal.convolve") or math.prod(case.x + case.w) < MOST_MACS


def forget_sizes() -> None:
    entry.calls.clear()
    selection._selections.clear()
    for cached in (overlap_save.choose_blocks, separable._cut_into_sweeps, einsum._pairs):
        cached.cache_clear()


def forget_classes() -> None:
    forget_sizes()
    entry.routes.clear()


# What is forgotten before each call, and the time that this may add.
SITUATIONS = {"repeated": (int, 0), "new size": (forget_sizes, 0), "new class": (forget_classes, 200e-6)}


def best_times(calls: list[tuple[Callable[[], object], Callable[[], object]]], rounds: int) -> list[float]:
    """Each call follows its untimed preparation. The rounds alternate, so that a passing disturbance meets all."""
    best = [math.inf] * len(calls)
    for _, (at, (prepare, call)) in itertools.product(range(rounds), enumerate(calls)):
        if 0.01 < best[at] < math.inf:
            continue
        times: list[float] = []
        while sum(times) < 2e-4:
            prepare()
            began = time.perf_counter()
            call()
            times.append(time.perf_counter() - began)
        best[at] = min(best[at], statistics.median(times))
    return best


def measure(case: Case) -> tuple[list[float], float]:
    """Our time in each situation, and the original's."""
    rng = np.random.default_rng(0)
    x, w = (np.asarray(rng.random(shape or ()) * 9 + 1).astype(case.dtype) for shape in (case.x, case.w))
    modules = (dispatch, scipy if "." in case.op else np)
    functions, args = map(operator.attrgetter(case.op), modules), eval(f"[{case.arguments}]", {"x": x, "w": w})
    ours, theirs = (functools.partial(each, *args, **case.options) for each in functions)
    calls = [(forget, ours) for forget, _ in SITUATIONS.values()]
    ours()
    *times, original = best_times([*calls, (int, theirs)], rounds=4)
    if situations_over(times, original):
        time.sleep(0.12)  # NumPy's BLAS threads spin this long after a call
        times, original = best_times(calls, rounds=15), min(original, *best_times([(int, theirs)], rounds=5))
    return times, original


def situations_over(times: list[float], original: float) -> list[str]:
    pairs = zip(SITUATIONS.items(), times, strict=True)
    return [name for (name, (_, allowance)), seconds in pairs if seconds > 1.2 * original + 3e-6 + allowance]


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("only", nargs="*", help="run the cases that contain any of these")
    parser.add_argument("--all", action="store_true", help="print every case, not only those over the limit")
    given = parser.parse_args()
    np.seterr(over="ignore")  # long float16 sums
    speedups, over = defaultdict(list), defaultdict[str, Counter[str]](Counter)
    for case in filter(is_affordable, cases()):
        if given.only and not any(part in str(case) for part in given.only):
            continue
        times, original = measure(case)
        speedups[case.op].append(original / times[0])
        over[case.op].update(missed := situations_over(times, original))
        if given.all or missed:
            ours = "".join(f"{seconds * 1e6:9.1f}" for seconds in times)
            print(f"{case!s:68}{ours} µs, original {original * 1e6:9.1f}", *missed, sep="  ", flush=True)
    for op, ratios in sorted(speedups.items()):
        counts = ", ".join(f"{over[op][name]} {name}" for name in SITUATIONS)
        print(f"{op:36} {len(ratios):4} cases, speed-up {statistics.geometric_mean(ratios):4.1f}; over: {counts}")
    return 0
