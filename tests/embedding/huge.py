"""`python -m embedding.huge` reads and writes 8-bit arrays of over 2**31 elements. It needs 5 GB of memory."""

import numpy as np

import dispatch

CHANNELS, WIDTH, LINES = 32, 4099, 16_400
SAME = dispatch.Quant(scale=1.0)
LAST = {"layout": "NHWC", "kernel_layout": "OIHW", "quant": SAME, "dtype": np.uint8}


def calls(x):
    """Each gives `x` back, so that every element can be checked."""
    identity = np.eye(CHANNELS, dtype=np.int8)
    centre = np.array([[0, 1, 0]], np.int8)
    window, taps = identity[:, :, None, None] * centre, np.broadcast_to(centre, (CHANNELS, 1, 1, 3))
    lines, pixels = x.reshape(LINES, -1), x.reshape(-1, CHANNELS)
    yield "native.gemm", dispatch.dense, (pixels, identity), {"quant": SAME, "dtype": np.uint8}
    yield "native.few_rows", dispatch.matmul, (np.eye(1, dtype=np.uint8), x.reshape(1, -1)), {}
    yield "native.direct", dispatch.conv2d, (x, identity[:, :, None, None]), LAST
    yield "native.winograd_f4", dispatch.conv2d, (x, window), LAST | {"padding": "same"}
    yield "native.depthwise", dispatch.conv2d, (x, taps), LAST | {"padding": "same", "groups": CHANNELS}
    yield "native.planar", dispatch.signal.correlate2d, (lines, centre.astype(np.uint8), "same"), {}
    yield "native.pool", dispatch.max_pool2d, (x, 1), {"layout": "NHWC"}


if __name__ == "__main__":
    x = np.resize(np.random.default_rng(0).integers(1, 256, 1_000_003, np.uint8), (1, LINES, WIDTH, CHANNELS))
    assert x.size > 2**31
    for name, function, args, options in calls(x):
        result = function(*args, **options, impl=name).reshape(LINES, -1)
        assert all(map(np.array_equal, result, x.reshape(LINES, -1))), name
        del result
        print(f"{name}: {x.size:,} elements are right", flush=True)
