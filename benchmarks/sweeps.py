"""Our own kernels, with no peer.

peaks    the rate of the easiest product there is, and the share of it that a large one reaches
cliffs   speed at every channel count from 1 to 130 and every width from 5 to 70, against the size before
scaling  time against pixels and against threads
memory   what a 160-cubed volume needs beyond its input and output
errors   each algorithm's largest error, relative to the largest output
"""

import functools
import resource
import time

import numpy as np

import dispatch
from commands import run_chosen
from dispatch.calling.operators import describe
from dispatch.report import limits

RNG = np.random.default_rng(0)


def layer(channels, outputs, size, kernel=3, depthwise=False, dtype=np.float32):
    """A channels-last layer with prepacked weights, bias and ReLU, as a function of no arguments."""
    x = RNG.standard_normal((1, *size, channels), np.float32).astype(dtype, copy=False)
    w = RNG.standard_normal((outputs, 1 if depthwise else channels, *[kernel] * len(size))).astype(dtype)
    axes = "DHW"[-len(size) :]
    options = {"layout": f"N{axes}C", "kernel_layout": f"OI{axes}", "activation": "relu", "padding": kernel // 2}
    conv = getattr(dispatch, f"conv{len(size)}d")
    bias = np.ones(outputs, dtype)
    return functools.partial(conv, x, dispatch.prepack(w), bias, groups=channels if depthwise else 1, **options)


def best_seconds(runs, rounds, repeats=3):
    """Rounds are interleaved, so that a slow spell of the machine reaches every run alike."""
    best = np.full(len(runs), np.inf)
    for _ in range(rounds):
        for i, run in enumerate(runs):
            for _ in range(repeats):
                start = time.perf_counter()
                run()
                best[i] = min(best[i], time.perf_counter() - start)
    return best


def peaks():
    for x_type, w_type, dtype in ((np.float32, np.float32, None), (np.uint8, np.int8, np.int32)):
        x, w = (RNG.integers(0, 100, (2048, 2048)).astype(each) for each in (x_type, w_type))
        w = dispatch.prepack(w)
        problem = describe(dispatch.matmul, x, w, dtype=dtype).binding.problem
        peak = limits.peak(problem)
        (seconds,) = best_seconds([functools.partial(dispatch.matmul, x, w, dtype=dtype)], rounds=5)
        share = 2 * problem.macs / seconds / peak.flops
        print(f"{peak.label}: the peak is {peak.flops / 1e9:.0f} G/s, and a product of side 2,048 reaches {share:.0%}")


def cliffs():
    """A cliff is a size that takes much longer than a larger one."""
    for name, kernel, depthwise in (("3x3", 3, False), ("1x1", 1, False), ("depthwise", 3, True)):
        for axis, sizes in (("channels", range(1, 131)), ("width", range(5, 71))):
            shapes = [(n, n, (40, 40)) if axis == "channels" else (64, 64, (n, n)) for n in sizes]
            seconds = best_seconds([layer(*shape, kernel, depthwise) for shape in shapes], rounds=8)
            excess = seconds / np.minimum.accumulate(seconds[::-1])[::-1]
            worst = ", ".join(f"{excess[i]:.2f}x at {sizes[i]}" for i in np.argsort(-excess)[:4])
            print(f"{name} by {axis}: time over the fastest larger size is at most {worst}")


def scaling():
    for name, channels, kernel in (("3x3", 128, 3), ("1x1", 512, 1), ("7x7", 48, 7)):
        small, large = (layer(channels, channels, (height, 60), kernel) for height in (48, 480))

        def alone(run=small):
            with dispatch.config(threads=1):
                run()

        def paired(run=small):
            with dispatch.config(threads=2):
                run()

        base, tenfold, one, two = best_seconds([small, large, alone, paired], rounds=20)
        print(
            f"{name}, {base * 1e3:.1f} ms: 10x the pixels take {tenfold / base:.1f}x; 2 threads give {one / two:.2f}x"
        )


def memory():
    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    x, w = np.ones((1, 16, 160, 160, 160), np.float32), np.ones((16, 16, 3, 3, 3), np.float32)
    before = peak()
    y = dispatch.conv3d(x, w, padding=1)
    print(f"16 channels of 160^3: {(peak() - before - y.nbytes) / 1e6:.1f} MB beyond input and output")


def errors():
    for dtype, exact in ((np.float32, np.float64), (np.float64, np.longdouble)):
        for channels, kernel in ((64, 3), (256, 3), (1536, 3), (256, 5)):
            x = RNG.standard_normal((1, channels, 16, 16)).astype(dtype)
            w = RNG.standard_normal((8, channels, kernel, kernel)).astype(dtype)
            want = dispatch.conv2d(x.astype(exact), w.astype(exact), impl="reference")
            accepted = (c.name for c in dispatch.explain(dispatch.conv2d, x, w).candidates if c.refusal is None)
            found = {name: abs(dispatch.conv2d(x, w, impl=name) - want).max() for name in sorted(accepted)}
            cells = ", ".join(f"{name} {float(error / abs(want).max()):.0e}" for name, error in found.items())
            print(f"{dtype.__name__}, {channels} channels, {kernel}x{kernel}: {cells}")


def main():
    return run_chosen(__doc__, [memory, peaks, cliffs, scaling, errors])  # memory reads the process's high-water mark
