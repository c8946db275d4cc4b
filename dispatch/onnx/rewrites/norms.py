"""Finds normalizations that an exporter has spelled out, and gives those that go by channel their activations."""

from __future__ import annotations

from typing import Any

from dispatch.onnx.graph import Graph, Node
from dispatch.onnx.operators.norms import ACTIVATED
from dispatch.onnx.operators.registry import listed
from dispatch.onnx.rewrites.activations import activation_after, label_of
from dispatch.onnx.rewrites.epilogues import extend
from dispatch.onnx.rewrites.patterns import follow, fuse_with_fallback
from dispatch.onnx.steps import builder_for


def _mean_axis(graph: Graph, node: Node | None) -> int | None:
    if node is None or not node.attributes.get("keepdims", 1):
        return None
    axes: list[int] = listed(graph.constants.get(node.input(1), node.attributes.get("axes"))) or []
    return axes[0] if len(axes) == 1 else None


def _squares(graph: Graph, node: Node, name: str) -> bool:
    if node.op == "Pow":
        return node.inputs[0] == name and bool(graph.scalar(node.input(1)) == 2)
    return node.op == "Mul" and node.inputs == [name, name]


def _find_layer_norm(graph: Graph, mean: Node) -> None:
    x, centring = mean.input(0), graph.only_reader(mean.outputs[0], "Sub")
    if centring is None or centring.inputs != [x, mean.outputs[0]]:
        return
    centred = centring.outputs[0]
    square = next((each for each in graph.readers(centred) if _squares(graph, each, centred)), None)
    rest = None if square is None else follow(graph, square, "ReduceMean", "Add", "Sqrt", "Div")
    if rest is None or rest[-1].inputs != [centred, rest[-2].outputs[0]] or not graph.is_private_to(centred, rest):
        return
    axes, epsilon = (
        {_mean_axis(graph, mean), _mean_axis(graph, rest[1])},
        graph.scalar(rest[2].other_input(rest[1].outputs[0])),
    )
    if None in axes or epsilon is None or not epsilon >= 0:
        return
    parts, inputs = [mean, centring, *rest], [x]
    for op in ("Mul", "Add"):
        reader = graph.only_reader(parts[-1].outputs[0], op)
        row = "" if reader is None else reader.other_input(parts[-1].outputs[0])
        inputs.append(row if row in graph.constants else "")
        parts += [reader] if reader is not None and inputs[-1] else []
    attributes = {"axes": axes, "epsilon": float(epsilon)}
    new = Node(
        "LastAxisNormalization", inputs, parts[-1].outputs, attributes, parts[-1].name, fused=["LayerNormalization"]
    )
    fuse_with_fallback(graph, parts, new)


def _division_by(graph: Graph, root: Node, x: str) -> list[Node] | None:
    """The nodes that divide x by a root, or multiply it by the root's inverse."""
    name, reader = root.outputs[0], graph.only_reader(root.outputs[0], "Div", "Reciprocal")
    if reader is None:
        return None
    if reader.inputs == [x, name]:
        return [reader]
    inverts = reader.op == "Reciprocal" or (reader.inputs[1] == name and graph.scalar(reader.inputs[0]) == 1)
    found = follow(graph, reader, "Mul") if inverts else None
    return found if found and found[1].other_input(reader.outputs[0]) == x else None


def _find_rms_norm(graph: Graph, mean: Node) -> None:
    square, parts = graph.writer(mean.input(0), "Pow", "Mul"), follow(graph, mean, "Add", "Sqrt")
    if square is None or parts is None or not graph.only_reader(mean.inputs[0]):
        return
    x, axis, epsilon = square.inputs[0], _mean_axis(graph, mean), graph.scalar(parts[1].other_input(mean.outputs[0]))
    division = _division_by(graph, parts[2], x)
    if not _squares(graph, square, x) or division is None or axis is None or epsilon is None or not epsilon >= 0:
        return
    parts = [square, *parts, *division]
    scaling = graph.only_reader(parts[-1].outputs[0], "Mul")
    scale = "" if scaling is None else scaling.other_input(parts[-1].outputs[0])
    if scaling is not None and scale in graph.constants:
        parts.append(scaling)
    inputs, attributes = [x, scale if scale in graph.constants else ""], {"axes": {axis}, "epsilon": float(epsilon)}
    new = Node("LastAxisRMSNormalization", inputs, parts[-1].outputs, attributes, mean.name, fused=["RMSNormalization"])
    fuse_with_fallback(graph, parts, new)


def _activation(graph: Graph, node: Node) -> tuple[list[Node], Any]:
    found = activation_after(graph, node.outputs[0])
    return found if found is not None and found[1] in ACTIVATED else ([], None)


def _find_group_norm(graph: Graph, norm: Node) -> None:
    """PyTorch exports it as an instance norm of the groups, which does not scale, between two Reshapes."""
    grouping, parts = graph.writer(norm.input(0), "Reshape"), follow(graph, norm, "Reshape", "Mul", "Add")
    if (
        grouping is None
        or parts is None
        or not graph.only_reader(norm.inputs[0])
        or grouping.attributes.get("allowzero")
    ):
        return
    names = [grouping.input(1), *norm.inputs[1:], *(parts[at].other_input(parts[at - 1].outputs[0]) for at in (2, 3))]
    if len(names) != 5 or not all(name in graph.constants for name in names) or parts[1].inputs[0] != norm.outputs[0]:
        return
    shape, ones, zeros, scale, bias = (graph.constants[name] for name in names)
    if listed(shape) != [0, ones.size, -1] or (ones != 1).any() or zeros.any() or scale.shape != bias.shape:
        return
    taken, activation = _activation(graph, parts[-1])
    parts = [grouping, *parts, *taken]
    attributes = {"scale": scale, "bias": bias, "num_groups": ones.size, "activation": activation} | norm.attributes
    labels = ["GroupNormalization", label_of(activation)] if taken else ["GroupNormalization"]
    inputs = [grouping.inputs[0], parts[2].input(1)]
    fuse_with_fallback(
        graph, parts, Node("ReshapedNormalization", inputs, parts[-1].outputs, attributes, norm.name, fused=labels)
    )


def find(graph: Graph) -> None:
    for finder in (_find_layer_norm, _find_rms_norm):
        for node in graph.nodes("ReduceMean"):
            finder(graph, node)
    for node in graph.nodes("InstanceNormalization"):
        _find_group_norm(graph, node)


def take_activations(graph: Graph) -> None:
    for node in graph.nodes("BatchNormalization", "InstanceNormalization", "GroupNormalization"):
        taken, activation = _activation(graph, node)
        if taken and builder_for(node, graph):
            extend(graph, node, taken, label_of(activation), attributes=node.attributes | {"activation": activation})
