"""An ONNX model's layers, and what it holds that cannot be counted."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx
from onnx import ModelProto, NodeProto

from dispatch.cli import words
from dispatch.cli.lines import read_words
from dispatch.cli.onnx_lines import PRODUCTS, LayerNode
from dispatch.cli.onnx_nodes import reads, subgraphs
from dispatch.cli.onnx_runs import read_feed, time_model, values_in_a_run
from dispatch.cli.onnx_shapes import Tensors
from dispatch.cli.workload import Layer, Workload, layer
from dispatch.core.arrays import Array, Shape
from dispatch.onnx.loading import is_standard, name_of, parse
from dispatch.report.model import Uncounted

_WITHOUT_MACS = ("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "Softmax")
_OTHER_SUMS_OF_PRODUCTS = {
    *("AffineGrid", "Attention", "CausalConvWithState", "DeformConv", "Det", "DFT", "Einsum", "GroupedMatMul", "GRU"),
    *("LinearAttention", "LSTM", "RNN", "STFT"),
}
_ELEMENTWISE_OF_OTHERS = {
    *("QLinearAdd", "QLinearAveragePool", "QLinearConcat", "QLinearGlobalAveragePool", "QLinearLeakyRelu"),
    *("QLinearMul", "QLinearSigmoid", "QLinearSoftmax", "QuantizeLinear", "DequantizeLinear"),
}


def _why_not_counted(node: NodeProto) -> str | None:
    if not is_standard(node):
        known = node.domain == "com.microsoft" and node.op_type in {*_ELEMENTWISE_OF_OTHERS, "QGemm"}
        return None if known else f"it belongs to {node.domain}, and may multiply"
    if not onnx.defs.has(node.op_type):
        return "this version of onnx does not know it"
    return "dispatch has no count for it" if node.op_type in _OTHER_SUMS_OF_PRODUCTS else None


def _inside(node: NodeProto) -> Iterator[Uncounted]:
    for inner in (each for graph in subgraphs(node) for each in graph.node):
        if inner.op_type in PRODUCTS or _why_not_counted(inner):
            yield Uncounted(
                name_of(inner), str(inner.op_type), f"it is inside {node.op_type}, so how often it runs is unknown"
            )
        yield from _inside(inner)


def _layer(node: NodeProto, tensors: Tensors, seen: set[str], defaults: Mapping[str, Any], place: str) -> Layer:
    """`seen` holds the weights met so far: those that layers share are counted once."""
    each, name = LayerNode(node, tensors), name_of(node)
    for tensor in filter(None, (each.x, each.w, each.bias, each.out)):
        if tensor not in tensors.shapes:
            raise ValueError(tensors.failures.get(tensor, f"nothing gives its input {tensor}"))
    operands = (each.x, each.w, each.bias) if each.w else ()
    fresh = {tensors.origins[tensor]: tensor for tensor in operands if tensors.origins.get(tensor, "") not in seen}
    parameters = sum(math.prod(each.shape(tensor)) for tensor in fresh.values())
    seen.update(fresh)
    if each.has_no_line():
        return each.only_counted(name, parameters)
    line = words.split(each.line())  # what fails here is a type that we lack, and below it is a shape
    try:
        return layer(name, read_words(line, defaults), f"{place}: {name}: ", parameters)
    except ValueError as error:
        if each.w:
            tensors.misfits[tuple(node.output)] = str(error)
        raise


def _given_shapes(options: list[str]) -> dict[str, Shape]:
    pairs = [option.rpartition("=") for option in options]
    for name, _, text in pairs:
        if not name:
            raise ValueError(f"--shape takes an input's name and its shape, as in input=1x3x224x224, not {text!r}")
    return {name.strip(): words.shape(text) for name, _, text in pairs}


def _tensors(model: ModelProto, path: Path, given: dict[str, Shape], feed: dict[str, Array]) -> Tensors:
    """A run shows the operands of the layers and branches, since to keep every value could fill the memory."""
    if not feed:
        return Tensors(model, given, {})
    if given:
        raise ValueError("--input gives the shape of every input, so it cannot go with --shape")
    nodes = [node for node in model.graph.node if node.op_type in (*PRODUCTS, *_WITHOUT_MACS, "If")]
    operands = {name for node in nodes for name in (*reads(node), *node.output)}
    names = (name for node in model.graph.node for name in node.output if name and name in operands)
    observed = values_in_a_run(model, path, feed, names) | feed
    stored = {each.name for each in model.graph.initializer}
    return Tensors(model, {name: each.shape for name, each in feed.items() if name not in stored}, observed)


def from_model(path: Path, shapes: list[str], inputs: list[str], defaults: Mapping[str, Any]) -> Workload:
    given, feed, model = _given_shapes(shapes), read_feed(inputs), parse(path)
    workload, others, seen = Workload(str(path), []), Counter[str](), {""}
    try:
        tensors = _tensors(model, path, given, feed)
        workload.whole_runs.append(functools.partial(time_model, path, tensors, feed, defaults))
        for node in tensors.nodes:
            workload.uncounted += _inside(node)
            reason = _why_not_counted(node)
            if reason is None and node.op_type in (*PRODUCTS, *_WITHOUT_MACS):
                try:
                    workload.layers.append(_layer(node, tensors, seen, defaults, str(path)))
                    continue
                except ValueError as error:
                    reason = None if node.op_type in _WITHOUT_MACS else str(error)
            if reason is not None:
                workload.uncounted.append(Uncounted(name_of(node), str(node.op_type), reason))
            elif not all(name in tensors.origins for name in node.output):
                others[node.op_type] += 1
        for node in tensors.nodes if given else ():
            if cause := tensors.misfits.get(tuple(node.output)):
                raise ValueError(f"--shape does not fit {node.op_type} {name_of(node)}: {cause}")
    except (LookupError, TypeError, AttributeError, OverflowError, RuntimeError, UnicodeError) as error:
        # What protobuf accepts can still lack any field, or hold one of the wrong kind.
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if others:
        listed = ", ".join(f"{op} ×{count}" for op, count in others.most_common())
        workload.notes.append(f"Left out, as they have no MACs (some multiply element by element): {listed}.")
    return workload
