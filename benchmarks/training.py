"""Transposed and complex convolutions, gradients and a training step, beside PyTorch.

Both get the same plain arrays, in both memory orders. A ratio is PyTorch's better time over our better time.
"""

import functools
import importlib
import runpy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import race
import scoring
from cases import first, last

TOLERANCE = 1e-4  # of the largest value
Shape = tuple[int, ...]


def normal(shape: Shape, dtype: str) -> np.ndarray:
    parts = np.random.default_rng(shape).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if dtype.startswith("complex") else parts[0]).astype(dtype)


def library(contestant: str, threads: int) -> tuple[Any, Any, Callable[[np.ndarray], Any]]:
    """Its forward functions, its gradients, and what gives it an array."""
    module = importlib.import_module(contestant)
    if contestant == "dispatch":
        return module, module.grad, np.asarray
    module.set_num_threads(threads)
    return module.nn.functional, module.nn.grad, module.from_numpy


class Layer(NamedTuple):
    """`x` and `w` are the forward call's."""

    suite: str
    name: str
    x: Shape
    w: Shape
    stride: int = 1
    padding: int = 0
    groups: int = 1

    def ways(self, contestant: str, threads: int) -> Iterator[race.Way]:
        functions, gradients, take = library(contestant, threads)
        rank, dtype = len(self.x) - 2, "complex64" if self.suite == "complex" else "float32"
        sizes = zip(self.x[2:], self.w[2:], strict=True)
        y = (self.x[0], self.w[0], *((size + 2 * self.padding - taps) // self.stride + 1 for size, taps in sizes))
        options = {"stride": self.stride, "padding": self.padding, "groups": self.groups}
        for variant, order in (("first", np.asarray), ("last", lambda array: first(last(array)))):
            x, w, dy = (take(order(normal(shape, dtype))) for shape in (self.x, self.w, y))
            function, arguments = {
                "transposed": (getattr(functions, f"conv_transpose{rank}d"), (x, w)),
                "input": (getattr(gradients, f"conv{rank}d_input"), (self.x, w, dy)),
                "weight": (getattr(gradients, f"conv{rank}d_weight"), (x, self.w, dy)),
                "complex": (getattr(functions, f"conv{rank}d"), (x, w)),
            }[self.suite]
            yield variant, functools.partial(function, *arguments, **options), np.array

    def wrong(self, answers: scoring.Answers) -> list[str]:
        return scoring.unlike(answers, "torch/first", TOLERANCE)


class Step(NamedTuple):
    """Of examples/train.py: both passes and the update. The weights after the first step are compared."""

    suite: str = "step"
    name: str = "digits"

    def ways(self, contestant: str, threads: int) -> Iterator[race.Way]:
        train, rng = runpy.run_path(str(Path(__file__).parents[1] / "examples/train.py")), np.random.default_rng(0)
        parameters = train["initial_parameters"](rng)
        images, labels = rng.random((train["BATCH"], 8, 8, 1), np.float32), rng.integers(0, 10, train["BATCH"])
        if contestant == "dispatch":
            arguments = (parameters, [np.zeros_like(each) for each in parameters], images, labels)
            yield "", functools.partial(train["step"], *arguments), lambda _: parameters[0].copy()
            return
        for variant in ("first", "last"):
            yield variant, *torch_step(train, threads, parameters, images, labels, variant == "last")

    wrong = Layer.wrong


def torch_step(
    train: dict[str, Any], threads: int, given: list[np.ndarray], images: np.ndarray, labels: np.ndarray, is_last: bool
) -> tuple[Callable[[], None], Callable[[Any], np.ndarray]]:
    import torch

    functions, _, take = library("torch", threads)
    order = torch.channels_last if is_last else torch.contiguous_format
    parameters = [take(each.copy()) for each in given]
    for index in (0, 2):
        parameters[index] = parameters[index].permute(3, 2, 0, 1).contiguous(memory_format=order)
    if not is_last:  # so that flattening the features copies nothing
        parameters[4] = parameters[4].reshape(16, -1, train["CLASSES"]).transpose(0, 1).reshape(-1, train["CLASSES"])
    w1, b1, w2, b2, w3, b3 = (each.requires_grad_() for each in parameters)
    optimizer = torch.optim.SGD(parameters, train["RATE"], train["MOMENTUM"], foreach=True)
    x, targets = take(images).permute(0, 3, 1, 2).contiguous(memory_format=order), take(labels)

    def step() -> None:
        hidden = functions.conv2d(functions.conv2d(x, w1, b1, padding=1).relu_(), w2, b2, padding=1).relu_()
        pooled = functions.max_pool2d(hidden, 2)
        features = (pooled.permute(0, 2, 3, 1) if is_last else pooled).flatten(1)
        optimizer.zero_grad()
        functions.cross_entropy(torch.addmm(b3, features, w3), targets).backward()
        optimizer.step()

    return step, lambda _: w1.detach().permute(2, 3, 1, 0).numpy().copy()


GRADIENTS = {
    "resnet-28": ((8, 128, 28, 28), (128, 128, 3, 3), 1, 1),
    "resnet-strided": ((8, 96, 35, 35), (160, 96, 3, 3), 2, 1),
    "bottleneck": ((8, 512, 14, 14), (128, 512, 1, 1)),
    "stem": ((8, 3, 128, 128), (48, 3, 7, 7), 2, 3),
    "depthwise": ((8, 144, 28, 28), (144, 1, 5, 5), 1, 2, 144),
    "volume": ((1, 24, 20, 28, 20), (24, 24, 3, 3, 3), 1, 1),
}
TASKS = [
    Layer("transposed", "unet", (1, 512, 14, 18), (512, 256, 2, 2), 2),
    Layer("transposed", "pix2pix", (2, 256, 16, 16), (256, 64, 4, 4), 2, 1),
    Layer("transposed", "cyclegan", (1, 256, 45, 45), (256, 128, 3, 3), 2, 1),
    Layer("transposed", "to-grey", (4, 32, 96, 96), (32, 1, 4, 4), 2, 1),
    Layer("transposed", "hifi-gan", (1, 128, 2000), (128, 64, 4), 2, 1),
    Layer("transposed", "nnunet", (1, 120, 10, 14, 10), (120, 60, 2, 2, 2), 2),
    *(Layer(suite, f"{suite}-{name}", *shape) for suite in ("input", "weight") for name, shape in GRADIENTS.items()),
    Layer("complex", "mri-5x5", (1, 8, 256, 256), (8, 8, 5, 5), 1, 2),
    Layer("complex", "mri-3x3", (1, 30, 160, 92), (30, 30, 3, 3), 1, 1),
    Layer("complex", "radio", (8, 12, 4000), (20, 12, 9), 1, 4),
    Step(),
]


def main() -> int:
    return scoring.run(__doc__, TASKS, ["torch"])
