"""A network as a list of steps with seeded weights, which each library lowers in its own best way."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

# Weights are drawn so that a layer's output has about the spread of its input.
_GAINS = {None: 1.0, "relu": 1.41, "silu": 1.68, "gelu": 1.5, "sigmoid": 1.0}


class Step(NamedTuple):
    op: str
    inputs: tuple[int, ...]  # value 0 is the network's input, and step i makes value i + 1
    options: dict[str, Any]


class Graph:
    """Shapes are channels first here. Batch norms count as already folded into the convolutions."""

    def __init__(self, *shape: int) -> None:
        self.rng = np.random.default_rng(0)
        self.input = self.rng.standard_normal(shape, np.float32)
        self.shapes, self.steps, self.flops = [shape], [], 0

    def _add(self, op: str, inputs: Sequence[int | None], shape: Sequence[int], **options: Any) -> int:
        self.steps.append(Step(op, tuple(value for value in inputs if value is not None), options))
        self.shapes.append(tuple(shape))
        return len(self.steps)

    def _normal(self, spread: float, *shape: int) -> np.ndarray:
        return self.rng.standard_normal(shape, np.float32) * np.float32(spread)

    def _product(self, op, inputs, shape, w_shape, activation, gain, **options) -> int:
        depth = math.prod(w_shape[1:])
        self.flops += 2 * math.prod(shape) * depth
        w, bias = self._normal(gain * _GAINS[activation] / math.sqrt(depth), *w_shape), self._normal(0.05, w_shape[0])
        return self._add(op, inputs, shape, w=w, bias=bias, activation=activation, **options)

    def conv(self, x, outputs, kernel, stride=1, activation="relu", groups=1, residual=None, gain=1.0) -> int:
        batch, channels, *sizes = self.shapes[x]
        shape = (batch, outputs, *(-(-size // stride) for size in sizes))
        w_shape = (outputs, channels // groups, *[kernel] * len(sizes))
        geometry = {"stride": stride, "padding": kernel // 2, "groups": groups}
        return self._product("conv", (x, residual), shape, w_shape, activation, gain, **geometry)

    def dense(self, x, outputs, activation=None, residual=None) -> int:
        *rows, depth = self.shapes[x]
        return self._product("dense", (x, residual), (*rows, outputs), (outputs, depth), activation, 1.0)

    def max_pool(self, x, kernel) -> int:
        shape = (*self.shapes[x][:2], *(size // 2 for size in self.shapes[x][2:]))
        return self._add("max_pool", (x,), shape, kernel=kernel, stride=2, padding=(kernel - 1) // 2)

    def mean(self, x) -> int:
        return self._add("mean", (x,), (*self.shapes[x][:2], 1, 1))

    def flatten(self, x) -> int:
        return self._add("flatten", (x,), self.shapes[x][:2])

    def multiply(self, x, gate) -> int:
        return self._add("multiply", (x, gate), self.shapes[x])

    def upsample_and_join(self, x, skip) -> int:
        """Double `x` along each spatial axis by repetition, and append the channels of `skip`."""
        batch, channels, *sizes = self.shapes[skip]
        return self._add("upsample_and_join", (x, skip), (batch, self.shapes[x][1] + channels, *sizes))

    def attention(self, qkv, heads) -> int:
        batch, tokens, width = self.shapes[qkv]
        self.flops += 4 * batch * tokens * tokens * (width // 3)
        return self._add("attention", (qkv,), (batch, tokens, width // 3), heads=heads)

    def layer_norm(self, x) -> int:
        gain, shift = 1 + self._normal(0.1, self.shapes[x][-1]), self._normal(0.1, self.shapes[x][-1])
        return self._add("layer_norm", (x,), self.shapes[x], gain=gain, shift=shift, epsilon=1e-12)

    def chain(self, functions: Sequence[Callable[..., Any]]) -> Callable[[Any], Any]:
        """Run one function per step, letting go of each value after its last use as ordinary code would."""
        last_use = {value: index for index, step in enumerate(self.steps) for value in step.inputs}
        program = [
            (function, step.inputs, [value for value in set(step.inputs) if last_use[value] == index])
            for index, (function, step) in enumerate(zip(functions, self.steps, strict=True))
        ]

        def run(x: Any) -> Any:
            values = [x]
            for function, inputs, finished in program:
                values.append(function(*[values[value] for value in inputs]))
                for value in finished:
                    values[value] = None
            return values[-1]

        return run
