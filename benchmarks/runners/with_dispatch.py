"""Through the public interface: channels last, prepacked weights, fused epilogues, and NumPy for the rest."""

import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import dispatch
from cases import first, last
from graph import Graph
from race import Way

sys.path.append(str(Path(__file__).parents[2] / "examples"))
from quantization import Grid, quantize_layer

Functions = list[Callable[..., np.ndarray]]


def _conv(w: np.ndarray, bias: np.ndarray, **options: Any) -> Callable[..., np.ndarray]:
    axes, packed = "DHW"[2 - w.ndim :], dispatch.prepack(w)
    conv = partial(getattr(dispatch, f"conv{len(axes)}d"), layout=f"N{axes}C", kernel_layout=f"OI{axes}", **options)
    return lambda x, residual=None: conv(x, packed, bias, residual=residual)


def _dense(w: np.ndarray, bias: np.ndarray, activation: str | None) -> Callable[..., np.ndarray]:
    packed = dispatch.prepack(w)
    return lambda x, residual=None: dispatch.dense(x, packed, bias, activation=activation, residual=residual)


def _max_pool(x: np.ndarray, kernel: int, stride: int, padding: int) -> np.ndarray:
    pool, layout = (dispatch.max_pool2d, "NHWC") if x.ndim == 4 else (dispatch.max_pool3d, "NDHWC")
    return pool(x, kernel, stride, padding, layout=layout)


def _upsample_and_join(x: np.ndarray, skip: np.ndarray) -> np.ndarray:
    batch, depth, height, width, channels = x.shape
    joined = np.empty((*skip.shape[:-1], channels + skip.shape[-1]), x.dtype)
    joined.reshape(batch, depth, 2, height, 2, width, 2, -1)[..., :channels] = x[:, :, None, :, None, :, None]
    joined[..., channels:] = skip
    return joined


def _attention(qkv: np.ndarray, heads: int) -> np.ndarray:
    q, k, v = qkv.reshape(*qkv.shape[:2], 3, heads, -1).transpose(2, 0, 3, 1, 4)
    scores = dispatch.matmul(q * (1 / math.sqrt(q.shape[-1])), k.swapaxes(-1, -2))
    return dispatch.matmul(dispatch.softmax(scores), v).swapaxes(1, 2).reshape(*qkv.shape[:2], -1)


def _layer_norm(x: np.ndarray, gain: np.ndarray, shift: np.ndarray, epsilon: float) -> np.ndarray:
    y = x - x.mean(-1, keepdims=True)
    y *= (np.einsum("...i,...i", y, y)[..., None] / y.shape[-1] + epsilon) ** -0.5
    y *= gain
    y += shift
    return y


_WITH_WEIGHTS = {"conv": _conv, "dense": _dense}
_OTHERS = {
    "max_pool": _max_pool,
    "mean": partial(dispatch.adaptive_avg_pool2d, output_size=1, layout="NHWC"),
    "flatten": lambda x: x.reshape(len(x), -1),
    "multiply": np.multiply,
    "upsample_and_join": _upsample_and_join,
    "attention": _attention,
    "layer_norm": _layer_norm,
}


def network_input(graph: Graph) -> np.ndarray:
    return last(graph.input) if graph.input.ndim > 3 else graph.input


def float_steps(graph: Graph) -> Functions:
    return [
        _WITH_WEIGHTS[op](**options) if op in _WITH_WEIGHTS else partial(_OTHERS[op], **options)
        for op, _, options in graph.steps
    ]


def int8_steps(graph: Graph) -> Functions:
    """As the example does it: uint8 from the input, whose encoding is timed, to the last convolution."""
    functions, values = float_steps(graph), [network_input(graph)[:1]]
    grids = [Grid.fitted_to(values[0])]
    final = max(index for index, step in enumerate(graph.steps) if step.op == "conv")
    for index, (op, inputs, options) in enumerate(graph.steps[: final + 1]):
        values.append(functions[index](*(values[value] for value in inputs)))
        if op != "conv":
            grids.append(grids[inputs[0]])
            continue
        grids.append(None if index == final else Grid.fitted_to(values[-1]))
        x_grid, *residual_grid = (grids[value] for value in inputs)
        w, bias, quantized = quantize_layer(options["w"], options["bias"], x_grid, grids[-1], *residual_grid)
        functions[index] = _conv(**options | quantized | {"w": w, "bias": bias})
    stem, encode = functions[0], grids[0].encode
    return [lambda x: stem(encode(x)), *functions[1:]]


def variants(graph: Graph, int8: bool) -> dict[str, Functions]:
    return {"": float_steps(graph)} | ({"int8": int8_steps(graph)} if int8 else {})


def ways(graph: Graph, threads: int, int8: bool) -> Iterator[Way]:
    for variant, functions in variants(graph, int8).items():
        yield (
            variant,
            partial(graph.chain(functions), network_input(graph)),
            first if len(graph.shapes[-1]) > 3 else np.asarray,
        )
