"""Pools large enough for every way that the driver cuts and turns them."""

import itertools
import random

import numpy as np
import pytest

import dispatch


def random_pool(rng):
    rank = rng.choice([1, 1, 2, 2, 2, 3])
    sizes = [rng.choice([1, 2, 7, rng.randint(1, 40 // rank)]) for _ in range(rank)]
    sizes[rng.choice([-1, -1, 0])] = rng.choice([1, 9, rng.randint(1, 700), rng.randint(1, 9000 // rank**3)])
    kind = rng.choice(["max", "avg"])
    if rng.random() < 0.3:
        outputs = [rng.choice([1, 1, size, max(1, size // 2), rng.randint(1, size + 2)]) for size in sizes]
        return getattr(dispatch, f"adaptive_{kind}_pool{rank}d"), sizes, {"output_size": outputs}
    kernel = [min(size, rng.choice([1, 2, 2, 3, 3, 5, 70, size])) for size in sizes]
    options = {
        "kernel_size": kernel,
        "stride": [rng.choice([1, 2, 3, taps]) if taps < 100 else taps for taps in kernel],
        "padding": [rng.choice([0, min(taps // 2, 9)]) for taps in kernel],
        "ceil_mode": rng.random() < 0.3,
    }
    if kind == "avg":
        options["count_include_pad"] = rng.random() < 0.5
    else:
        options["dilation"] = [rng.choice([1, 1, 3]) if 3 * k <= n else 1 for k, n in zip(kernel, sizes, strict=True)]
    return getattr(dispatch, f"{kind}_pool{rank}d"), sizes, options


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "u1", "i1"])
def test_random_pools_agree_with_the_reference(dtype):
    rng = random.Random(dtype)
    for seed in range(120):
        pool, sizes, options = random_pool(rng)
        images, channels = rng.choice([(1, 1), (1, 3), (2, 5), (3, 13)])
        x = np.random.default_rng(seed).uniform(0, 120, (images, channels + 1, *sizes)).astype(dtype)
        if x.dtype.kind == "f":
            x.flat[rng.randrange(x.size)] = rng.choice([np.nan, np.inf])
        if rng.random() < 0.3:
            x = np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1)
        x = x[:, 1:] if rng.random() < 0.3 else x[:, 1:].copy("K")
        expected = pool(x, **options, impl="reference")  # it takes running values where the windows are long
        tolerance = {"f4": 3e-6, "f8": 1e-13, "f2": 1e-3}.get(dtype, 0) * ("avg" in pool.__name__)
        results = []
        for threads in (1, 3):
            with dispatch.config(threads=threads):
                results.append(pool(x, **options, impl="native"))
        np.testing.assert_allclose(results[0], expected, rtol=tolerance, err_msg=f"{pool} {x.shape} {options}")
        np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("pool", [dispatch.max_pool1d, dispatch.avg_pool1d])
def test_running_values_give_each_window_its_own_result(pool):
    for size, kernel, stride, padding in itertools.product((20, 64, 65, 200), (32, 33, 40), (1, 2), (10, 16)):
        x = np.random.default_rng(size).standard_normal((2, 3, size))
        x[0, 0, size // 2], x[0, 1, 0] = np.nan, np.inf
        for options in ({}, {"ceil_mode": True}):
            expected = pool(x, kernel, stride, padding, **options, impl="native")
            np.testing.assert_allclose(pool(x, kernel, stride, padding, **options, impl="numpy"), expected, atol=1e-14)


def test_a_huge_window_is_given_to_running_values():
    x = np.empty((1, 2000, 2000, 3), np.float32)
    assert dispatch.explain(dispatch.max_pool2d, x, 1000, 1, layout="NHWC").chosen == "numpy.running"
