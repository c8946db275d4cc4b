"""PyTorch: eager in both memory formats, and traced, frozen and optimised for inference, which fuses for oneDNN."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from graph import Graph
from race import Way

_IN_PLACE = {
    None: lambda x: x,
    "relu": torch.relu_,
    "sigmoid": torch.sigmoid_,
    "silu": partial(functional.silu, inplace=True),
    "gelu": functional.gelu,
}


def _finish(y, residual, activation):
    return _IN_PLACE[activation](y if residual is None else y.add_(residual))


def _conv(x, residual=None, *, w, bias, activation, **geometry):
    return _finish(getattr(functional, f"conv{w.ndim - 2}d")(x, w, bias, **geometry), residual, activation)


def _attention(qkv, heads):
    q, k, v = qkv.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind()
    return functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


_STEPS = {
    "conv": _conv,
    "dense": lambda x, residual=None, *, w, bias, activation: _finish(
        functional.linear(x, w, bias), residual, activation
    ),
    "max_pool": lambda x, kernel, **window: getattr(functional, f"max_pool{x.ndim - 2}d")(x, kernel, **window),
    "mean": partial(functional.adaptive_avg_pool2d, output_size=1),
    "flatten": partial(torch.flatten, start_dim=1),
    "multiply": torch.mul,
    "upsample_and_join": lambda x, skip: torch.cat([functional.interpolate(x, scale_factor=2), skip], 1),
    "attention": _attention,
    "layer_norm": lambda x, gain, shift, epsilon: functional.layer_norm(x, gain.shape, gain, shift, epsilon),
}


def _tensor(value: Any, channels_last: bool) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    formats = {4: torch.channels_last, 5: torch.channels_last_3d} if channels_last else {}
    return torch.from_numpy(value).to(memory_format=formats.get(value.ndim, torch.contiguous_format))


class _Network(torch.nn.Module):
    def __init__(self, graph: Graph, channels_last: bool) -> None:
        super().__init__()
        self.input = _tensor(graph.input, channels_last)
        options = (
            {name: _tensor(value, channels_last) for name, value in step.options.items()} for step in graph.steps
        )
        self.run = graph.chain([partial(_STEPS[s.op], **each) for s, each in zip(graph.steps, options, strict=True)])

    def forward(self, x):
        return self.run(x)


def ways(graph: Graph, threads: int, int8: bool) -> Iterator[Way]:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    plain = _Network(graph, channels_last=False).eval()
    yield "eager", partial(plain, plain.input), np.asarray
    if graph.input.ndim > 3:
        network = _Network(graph, channels_last=True).eval()
        yield "channels-last", partial(network, network.input), np.asarray
    frozen = torch.jit.optimize_for_inference(torch.jit.trace(plain, plain.input, check_trace=False))
    yield "frozen", partial(frozen, plain.input), np.asarray
