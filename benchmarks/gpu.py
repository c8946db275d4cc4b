"""Times dispatch on a GPU, beside PyTorch and `cupy.matmul`, with TF32 off for all and then on for all.

    python benchmarks gpu [--only resnet unet others products own host] [--batches 1 64]

Every contestant gets the same memory and queues on the default stream. A time is the median of several interleaved
rounds of back-to-back calls between two CUDA events, so the host's time counts wherever the GPU has to wait for it.
"""

import functools
import itertools
import math
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1]))  # so that a bare checkout serves

import dispatch
from commands import cannot_run_here, command_line
from dispatch.bindings.cupy import gpu_absence
from dispatch.devices import numbered

if reason := gpu_absence():
    cannot_run_here(f"This benchmark needs a GPU. {reason}")

import cupy
import torch

F = torch.nn.functional
ROUNDS, ROUND_SECONDS = 5, 0.003
HOST_CALLS = 200  # few enough to fit the driver's queue, so that the host never waits for the GPU
MODES = {"float16": ("float16", "default"), "float32": ("float32", "default"), "TF32": ("float32", "fast")}
# Layers of other networks, which get a bias and a ReLU: x, w, stride, dilation.
OTHER_LAYERS = [
    ((16, 96, 61, 45), (160, 96, 3, 3), 1, 1),
    ((2, 320, 64, 64), (320, 320, 3, 3), 1, 1),
    ((1, 192, 20, 20), (192, 192, 3, 3), 1, 1),
    ((8, 24, 150, 150), (144, 24, 1, 1), 1, 1),
    ((32, 768, 17, 17), (192, 768, 1, 1), 1, 1),
    ((32, 3, 299, 299), (32, 3, 3, 3), 2, 1),
    ((16, 48, 35, 35), (64, 48, 5, 5), 1, 1),
    ((4, 256, 65, 65), (256, 256, 3, 3), 1, 6),
    ((32, 256, 28, 28), (256, 8, 3, 3), 1, 1),
    ((32, 144, 56, 56), (144, 1, 3, 3), 1, 1),
    ((32, 192, 28, 28), (192, 1, 7, 7), 1, 1),
    ((32, 240, 28, 28), (240, 1, 5, 5), 2, 1),
    ((8, 384, 3000), (384, 384, 3), 2, 1),
    ((2, 40, 24, 48, 48), (80, 40, 3, 3, 3), 1, 1),
]

summary = []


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
    in_memory = (shape[0], *shape[2:], shape[1]) if channels_last else shape
    array = cupy.from_dlpack((torch.randn(in_memory, device="cuda") * spread).to(getattr(torch, dtype)))
    return cupy.moveaxis(array, -1, 1) if channels_last else array


def spelled(shape):
    return "×".join(map(str, shape))


def on_gpu(call, repeats):
    start, stop = cupy.cuda.Event(), cupy.cuda.Event()
    start.record()
    for _ in range(repeats):
        call()
    stop.record()
    stop.synchronize()
    return cupy.cuda.get_elapsed_time(start, stop) / 1e3 / repeats


def seconds(*calls):
    """The time of each call."""
    for call in calls:
        on_gpu(call, 2)  # plans, compiles, and lets PyTorch search
    repeats = [max(int(ROUND_SECONDS / on_gpu(call, 3)), 5) for call in calls]
    rounds = [list(map(on_gpu, calls, repeats)) for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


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
    ours, row, ratios = functools.partial(function, *args, **options), "", []
    for choose in (dispatch.explain, dispatch.tune):
        name = choose(function, *args, **options).chosen
        check(ours(), peer(), precision)
        theirs, own = seconds(peer, ours)
        ratios.append(theirs / own)
        row += f"  {own * 1e6:9.1f} {ratios[-1]:5.2f}× {name:27}"
    print(f"{label:44}{theirs * 1e6:9.1f}{row}", flush=True)
    return ratios


def table(title, peer, races):
    print(f"\n{title}\n{'µs':44}{peer:>9}  {'untuned':>9}{'':35}  {'best':>9}")
    columns = zip(*races, strict=True)
    figures = (f"{statistics.geometric_mean(ratios):8.2f} /{min(ratios):5.2f}" for ratios in columns)
    summary.append(f"{title:44}{''.join(figures)}")


def convolution(x_shape, w_shape, stride, dilation, mode, channels_last, fused):
    (dtype, precision), name = MODES[mode], f"conv{len(x_shape) - 2}d"
    x = normal(x_shape, dtype, channels_last)
    arrays = [x, normal(w_shape, dtype, channels_last, math.prod(w_shape[1:]) ** -0.5)]
    options = {"stride": stride, "dilation": dilation, "padding": w_shape[-1] // 2 * dilation}
    options["groups"] = x_shape[1] // w_shape[1]
    if fused:
        arrays.append(normal(w_shape[:1], dtype))
    plain = functools.partial(getattr(F, name), *map(torch.from_dlpack, arrays), **options)
    peer, activation = (lambda: plain().relu_(), "relu") if fused else (plain, None)
    label = f"{spelled(x_shape)} by {spelled(w_shape)} /{stride}"
    return race(label, precision, peer, getattr(dispatch, name), *arrays, **options, activation=activation)


def convolutions(title, layers, fused=False):
    for mode, last in itertools.product(MODES, (False, True)):
        set_precision(MODES[mode][1])
        races = (convolution(*layer, mode, last, fused) for layer in layers)
        table(f"{title}, {mode}, channels {'last' if last else 'first'}", "PyTorch", races)


def network(title, layers, rank, batch):
    shapes = [
        ((batch, inputs, *[size] * rank), (outputs, inputs, *[kernel] * rank), stride, 1)
        for inputs, outputs, size, kernel, stride in layers
    ]
    convolutions(title, shapes)


def resnet(batches):
    for batch in batches:
        network(f"ResNet-50 at {batch}", resnet_layers(), 2, batch)


def reductions(dtype):
    def reduction(name, shape, last, *arguments):
        x = normal(shape, dtype, last)
        peer = functools.partial(getattr(F, name), torch.from_dlpack(x), *arguments)
        label = f"{name} {spelled(shape)}{', last' * last}"
        return race(label, "default", peer, getattr(dispatch, name), x, *arguments)

    for last in (False, True):
        yield reduction("max_pool2d", (64, 64, 112, 112), last, 3, 2, 1)
        yield reduction("avg_pool2d", (32, 256, 56, 56), last, 2)
        yield reduction("adaptive_avg_pool2d", (64, 2048, 7, 7), last, 1)
    for shape, axis in (((96, 512, 512), -1), ((256, 50257), -1), ((8, 21, 256, 256), 1)):
        yield reduction("softmax", shape, False, axis)


def others():
    convolutions("Other layers", OTHER_LAYERS, fused=True)
    set_precision("default")
    for dtype in ("float16", "float32"):
        table(f"Pools and softmax, {dtype}", "PyTorch", reductions(dtype))


def products():
    def product(shapes, peer, convert):
        a, b = (normal(shape, "float16") for shape in shapes)
        theirs = functools.partial(peer, convert(a), convert(b))
        return race(" by ".join(map(spelled, shapes)), "default", theirs, dispatch.matmul, a, b)

    set_precision("default")
    pairs = (((64, 1024, 1024), (64, 1024, 1024)), ((96, 512, 64), (96, 64, 512)))
    for name, *peer in (("CuPy", cupy.matmul, cupy.asarray), ("PyTorch", torch.matmul, torch.from_dlpack)):
        table(f"float16 products, over {name}", name, (product(shapes, *peer) for shapes in pairs))


def own_kernel():
    set_precision("default")
    attributes, capability = cupy.cuda.Device().attributes, cupy.cuda.Device().compute_capability
    lanes = 64 if capability in ("60", "70", "72", "75", "80") else 128
    peak = 2 * lanes * attributes["MultiProcessorCount"] * attributes["ClockRate"] * 1e3
    for last in (False, True):
        x, w = normal((5, 128, 82, 102), "float32", last), normal((128, 128, 3, 3), "float32", last)
        arrays = x, w, normal((128,), "float32")
        ours = functools.partial(dispatch.conv2d, *arrays, activation="relu", impl="cuda.direct")
        check(ours(), F.conv2d(*map(torch.from_dlpack, arrays)).relu(), "default")
        rate = dispatch.explain(dispatch.conv2d, *arrays).flops / seconds(ours)[0]
        title = f"cuda.direct, channels {'last' if last else 'first'}"
        summary.append(f"{title}: {rate / 1e12:.1f} TFLOP/s, {rate / peak:.0%} of the FMA peak of {peak / 1e12:.1f}")


def host_time():
    def on_host(call):
        on_gpu(call, 3)
        start = time.perf_counter()
        for _ in range(HOST_CALLS):
            call()
        return (time.perf_counter() - start) / HOST_CALLS

    set_precision("default")
    x, w, bias = (normal(shape, "float32") for shape in ((1, 16, 8, 8), (16, 16, 3, 3), (16,)))
    conv2d = (dispatch.conv2d, F.conv2d)
    for label, (function, peer), arrays in (
        ("conv2d", conv2d, (x, w)),
        ("conv2d with a bias", conv2d, (x, w, bias)),
        ("matmul", (dispatch.matmul, torch.matmul), (x[0], x[0])),
    ):
        calls = functools.partial(function, *arrays), functools.partial(peer, *map(torch.from_dlpack, arrays))
        rounds = [list(map(on_host, calls)) for _ in range(ROUNDS)]
        ours, theirs = (1e6 * statistics.median(times) for times in zip(*rounds, strict=True))
        summary.append(f"Host time of {label}: {ours:.1f} µs, PyTorch {theirs:.1f} µs, {ours / theirs:.2f}×")


def main():
    parts = {
        "resnet": lambda: resnet(options.batches),
        "unet": lambda: network("3-D U-Net", unet_layers(), 3, 1),
        "others": others,
        "products": products,
        "own": own_kernel,
        "host": host_time,
    }
    parser = command_line(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 64], help="of ResNet-50")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a PyTorch that is built for CUDA.")
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}, CuPy {cupy.__version__}"
    print(f"{numbered('cuda', 0).model()}; {versions}")
    with tempfile.TemporaryDirectory() as store:  # earlier tuning must not pass for the untuned choice
        os.environ["DISPATCH_CACHE_DIR"] = store
        for part in options.only:
            parts[part]()
    print(f"\n{'geomean / least':44}{'untuned':>15}{'best':>15}", *summary, sep="\n")


if __name__ == "__main__":
    main()
