"""Products and 3×3 convolutions on the first OpenCL device, against CLBlast's product, and its im2col and product."""

import ctypes
import ctypes.util
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl.array

import dispatch
import race
import scoring
from commands import cannot_run_here
from dispatch.bindings.opencl import devices, opencl_absence

TOLERANCE = 1e-4
ROW_MAJOR, AS_IT_IS, TRANSPOSED, CROSS_CORRELATION = map(ctypes.c_int, (101, 111, 112, 151))


@functools.cache
def place() -> tuple[cl.Context, cl.CommandQueue]:
    context = cl.Context(devices()[:1])
    return context, cl.CommandQueue(context)


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(ctypes.util.find_library("clblast"))


def clblast(routine: str, *arguments: Any) -> None:
    """Sizes are ints, and an array stands for its buffer."""

    def for_c(value: Any) -> Any:
        if isinstance(value, cl.array.Array):
            return ctypes.c_void_p(value.base_data.int_ptr)
        return {int: ctypes.c_size_t, float: ctypes.c_float}.get(type(value), lambda same: same)(value)

    queue = ctypes.c_void_p(place()[1].int_ptr)
    if status := library()[f"CLBlastS{routine}"](*map(for_c, arguments), ctypes.byref(queue), None):
        raise RuntimeError(f"CLBlast's {routine} fails with {status}")


def random_arrays(*shapes: tuple[int, ...]) -> list[cl.array.Array]:
    rng = np.random.default_rng(0)
    return [cl.array.to_device(place()[1], rng.standard_normal(shape, np.float32)) for shape in shapes]


def way(variant: str, call: Callable[[], object], out: cl.array.Array) -> race.Way:
    return variant, lambda: (call(), out.queue.finish()), lambda _: out.get()


class Product(NamedTuple):
    name: str
    m: int
    n: int
    k: int
    is_transposed: bool = False  # the second operand, as in a dense layer
    suite: str = "products"

    def ways(self, contestant: str, threads: int) -> Iterator[race.Way]:
        m, n, k = self.m, self.n, self.k
        a, b, out = random_arrays((m, k), (n, k) if self.is_transposed else (k, n), (m, n))
        if contestant == "dispatch":
            yield way("", functools.partial(dispatch.matmul, a, b.T if self.is_transposed else b, out), out)
            return
        forms = (ROW_MAJOR, AS_IT_IS, TRANSPOSED if self.is_transposed else AS_IT_IS)
        operands = (a, 0, k, b, 0, b.shape[1], 0.0, out, 0, n)
        yield way("", functools.partial(clblast, "gemm", *forms, m, n, k, 1.0, *operands), out)

    def wrong(self, answers: scoring.Answers) -> list[str]:
        return scoring.unlike(answers, "clblast", TOLERANCE)


class Convolution(NamedTuple):
    """With channels first, the only order that CLBlast has."""

    name: str
    x: tuple[int, int, int, int]
    outputs: int
    stride: int = 1
    suite: str = "conv3x3"

    def ways(self, contestant: str, threads: int) -> Iterator[race.Way]:
        (images, inputs, *size), outputs = self.x, self.outputs
        extent = [-(-each // self.stride) for each in size]
        x, w, out = random_arrays(self.x, (outputs, inputs, 3, 3), (images, outputs, *extent))
        if contestant == "dispatch":
            yield way("", functools.partial(dispatch.conv2d, x, w, stride=self.stride, padding=1, out=out), out)
            return
        depth, pixels = 9 * inputs, math.prod(extent)
        (windows,), window = random_arrays((depth, pixels)), (inputs, *size, 3, 3, 1, 1, self.stride, self.stride, 1, 1)

        def convolve() -> None:
            for image in range(images):
                clblast("im2col", CROSS_CORRELATION, *window, x, image * x.size // images, windows, 0)
                operands = (w, 0, depth, windows, 0, pixels, 0.0, out, image * outputs * pixels, pixels)
                clblast("gemm", ROW_MAJOR, AS_IT_IS, AS_IT_IS, outputs, pixels, depth, 1.0, *operands)

        yield way("", convolve, out)

    wrong = Product.wrong


TASKS = [
    Product("square-256", 256, 256, 256),
    Product("square-1024", 1024, 1024, 1024),
    Product("odd", 777, 1001, 555),
    Product("dense", 128, 3072, 768, True),
    Product("tall", 12544, 64, 147),
    Product("deep", 196, 256, 4608),
    Product("one-row", 1, 2048, 2048, True),
    Convolution("56x56", (1, 64, 56, 56), 64),
    Convolution("28x28", (4, 128, 28, 28), 128),
    Convolution("7x7", (1, 512, 7, 7), 512),
    Convolution("strided", (1, 48, 75, 75), 96, 2),
    Convolution("stem", (1, 3, 224, 224), 32, 2),
]


def main() -> int:
    if not ctypes.util.find_library("clblast"):
        cannot_run_here("This part needs CLBlast, which is libclblast1 in Debian.")
    if reason := opencl_absence():
        cannot_run_here(reason)
    return scoring.run(__doc__, TASKS, ["clblast"])
