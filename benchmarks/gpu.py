"""Times dispatch on a GPU, beside PyTorch and `cupy.matmul`, with TF32 off for all and then on for all.

    python benchmarks/gpu.py [--only resnet unet products own host] [--batches 1 64]

Every contestant gets the same memory and queues on the default stream. A time is the median of several rounds of
back-to-back calls between two CUDA events, so the host's time counts wherever the GPU has to wait for it.
"""

import argparse
import functools
import itertools
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1]))  # so that a bare checkout serves

import dispatch
from dispatch.core.devices import device_name, gpu_absence

if reason := gpu_absence():
    sys.exit(f"This benchmark needs a GPU. {reason}")

import cupy
import torch

ROUNDS, ROUND_SECONDS = 5, 0.02
HOST_CALLS = 200  # few enough to fit the driver's queue, so that the host never waits for the GPU
PRECISIONS = {"default": "TF32 off", "fast": "TF32 on"}


def resnet_layers():
    """Each distinct convolution of ResNet-50: inputs, outputs, input size, kernel and stride."""
    layers, inputs, size = [(3, 64, 224, 7, 2)], 64, 56
    for width, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
        small = size // stride
        layers += [(inputs, width, size, 1, 1), (width, width, size, 3, stride), (inputs, 4 * width, size, 1, stride)]
        layers += [(width, 4 * width, small, 1, 1), (4 * width, width, small, 1, 1), (width, width, small, 3, 1)]
        inputs, size = 4 * width, small
    return list(dict.fromkeys(layers))


def unet_layers():
    """Those of a 3-D U-Net on 64³ voxels, with widths 16 to 128."""
    levels = [(16 << level, 64 >> level) for level in range(4)]
    down = [(inputs, width, size) for width, size in levels for inputs in (1 if size == 64 else width // 2, width)]
    up = [(3 * width, width, size) for width, size in levels[:-1]]
    return [(*layer, 3, 1) for layer in down + up]


def normal(shape, dtype, channels_last=False, spread=1.0):
    array = cupy.from_dlpack(torch.randn(shape, device="cuda") * spread).astype(dtype)
    return cupy.moveaxis(cupy.ascontiguousarray(cupy.moveaxis(array, 1, -1)), -1, 1) if channels_last else array


def on_gpu(call, repeats):
    start, stop = cupy.cuda.Event(), cupy.cuda.Event()
    start.record()
    for _ in range(repeats):
        call()
    stop.record()
    stop.synchronize()
    return cupy.cuda.get_elapsed_time(start, stop) / 1e3 / repeats


def seconds(call):
    on_gpu(call, 3)  # plans, compiles, and lets PyTorch search
    repeats = max(int(ROUND_SECONDS / on_gpu(call, 3)), 3)
    return statistics.median(on_gpu(call, repeats) for _ in range(ROUNDS))


def check(ours, theirs, precision):
    theirs = cupy.from_dlpack(theirs) if isinstance(theirs, torch.Tensor) else theirs
    error = float(abs(ours.astype(np.float32) - theirs).max() / abs(theirs).max())
    if not error <= (1e-4 if ours.dtype == np.float32 and precision == "default" else 2e-2):
        sys.exit(f"The results differ by {error:.1e} of the largest.")


def set_precision(precision):
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "fast"
    dispatch.configure(precision=precision)


def race(label, precision, peer, function, *args, **options):
    """Prints a row, and gives our untuned and tuned speeds as multiples of the peer's."""
    ours, theirs, row, ratios = functools.partial(function, *args, **options), seconds(peer), "", []
    for choose in (dispatch.explain, dispatch.tune):
        name = choose(function, *args, **options).chosen
        check(ours(), peer(), precision)
        ratios.append(theirs / (own := seconds(ours)))
        row += f"  {own * 1e6:9.1f} {ratios[-1]:5.2f}× {name:27}"
    print(f"{label:44}{theirs * 1e6:9.1f}{row}", flush=True)
    return ratios


def heading(title, peer):
    print(f"\n{title}\n{'µs':44}{peer:>9}  {'untuned':>9}{'':35}  {'best':>9}")


def convolutions(title, layers, rank, batches):
    function, peer = getattr(dispatch, f"conv{rank}d"), getattr(torch.nn.functional, f"conv{rank}d")
    for precision, dtype, last in itertools.product(PRECISIONS, ("float16", "float32"), (False, True)):
        set_precision(precision)
        heading(f"{title}, {dtype}, channels {'last' if last else 'first'}, {PRECISIONS[precision]}", "PyTorch")
        rows = []
        for batch, (inputs, outputs, size, kernel, stride) in itertools.product(batches, layers):
            x = normal((batch, inputs, *[size] * rank), dtype, last)
            w = normal((outputs, inputs, *[kernel] * rank), dtype, last, (inputs * kernel**rank) ** -0.5)
            options = {"stride": stride, "padding": kernel // 2}
            theirs = functools.partial(peer, torch.from_dlpack(x), torch.from_dlpack(w), **options)
            label = f"{'×'.join(map(str, x.shape))} to {outputs}, kernel {kernel}/{stride}"
            rows.append(race(label, precision, theirs, function, x, w, **options))
        for name, ratios in zip(("untuned", "best"), zip(*rows, strict=True), strict=True):
            print(f"{name}: geomean {statistics.geometric_mean(ratios):.2f}×, least {min(ratios):.2f}×")
        print("target for the best: geomean 1.00×, least 0.85×")


def products():
    set_precision("default")
    heading("float16 products (target 3×)", "CuPy")
    for shapes in (((64, 1024, 1024), (64, 1024, 1024)), ((96, 512, 64), (96, 64, 512))):
        a, b = (normal(shape, np.float16) for shape in shapes)
        label = " by ".join("×".join(map(str, shape)) for shape in shapes)
        race(label, "default", functools.partial(cupy.matmul, a, b), dispatch.matmul, a, b)


def own_kernel():
    set_precision("default")
    attributes, capability = cupy.cuda.Device().attributes, cupy.cuda.Device().compute_capability
    lanes = 64 if capability in ("60", "70", "72", "75", "80") else 128
    peak = 2 * lanes * attributes["MultiProcessorCount"] * attributes["ClockRate"] * 1e3
    print(f"\ncuda.direct, 5×128×82×102 by 128×128×3×3, bias and ReLU (target 50% of {peak / 1e12:.1f} TFLOP/s)")
    for last in (False, True):
        arrays = normal((5, 128, 82, 102), "f4", last), normal((128, 128, 3, 3), "f4", last), normal((128,), "f4")
        ours = functools.partial(dispatch.conv2d, *arrays, activation="relu", impl="cuda.direct")
        check(ours(), torch.nn.functional.conv2d(*map(torch.from_dlpack, arrays)).relu(), "default")
        rate = dispatch.explain(dispatch.conv2d, *arrays).flops / seconds(ours)
        print(f"channels {'last' if last else 'first'}: {rate / 1e12:.1f} TFLOP/s, {rate / peak:.0%} of the peak")


def host_time():
    def on_host(call):
        on_gpu(call, 3)
        start = time.perf_counter()
        for _ in range(HOST_CALLS):
            call()
        return (time.perf_counter() - start) / HOST_CALLS

    set_precision("default")
    print("\nHost time of a repeated call (target: at most 1.5× PyTorch's)")
    x, w, bias = normal((1, 16, 8, 8), "f4"), normal((16, 16, 3, 3), "f4"), normal((16,), "f4")
    conv2d = (dispatch.conv2d, torch.nn.functional.conv2d)
    for label, (function, peer), arrays in (
        ("conv2d", conv2d, (x, w)),
        ("conv2d with a bias", conv2d, (x, w, bias)),
        ("matmul", (dispatch.matmul, torch.matmul), (x[0], x[0])),
    ):
        calls = functools.partial(function, *arrays), functools.partial(peer, *map(torch.from_dlpack, arrays))
        ours, theirs = (statistics.median(on_host(call) for _ in range(ROUNDS)) for call in calls)
        print(f"{label}: {ours * 1e6:.1f} µs, PyTorch {theirs * 1e6:.1f} µs, {ours / theirs:.2f}×")


def main():
    parts = {
        "resnet": lambda: convolutions("ResNet-50", resnet_layers(), 2, options.batches),
        "unet": lambda: convolutions("3-D U-Net", unet_layers(), 3, [1]),
        "products": products,
        "own": own_kernel,
        "host": host_time,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 64], help="of ResNet-50")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a PyTorch that is built for CUDA.")
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}, CuPy {cupy.__version__}"
    print(f"{device_name('cuda:0')}; {versions}")
    with tempfile.TemporaryDirectory() as store:  # earlier tuning must not pass for the untuned choice
        os.environ["DISPATCH_CACHE_DIR"] = store
        for part in options.only:
            parts[part]()


if __name__ == "__main__":
    main()
