"""Questions about the nodes of an ONNX file, as protobuf holds them."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

from onnx import GraphProto, NodeProto, helper

from dispatch.onnx.loading import in_order, name_of


def attributes(node: NodeProto) -> dict[str, Any]:
    values = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    return {name: each.decode(errors="replace") if isinstance(each, bytes) else each for name, each in values.items()}


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for each in node.attribute:
        yield from [each.g] if each.HasField("g") else each.graphs


def _with_inner_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for each in subgraphs(node):
            yield from _with_inner_graphs(each)


def reads(node: NodeProto) -> list[str]:
    """Its inputs, and every name that is read inside it."""
    names = list(node.input)
    for graph in (each for body in subgraphs(node) for each in _with_inner_graphs(body)):
        names += [name for inner in graph.node for name in inner.input] + [each.name for each in graph.output]
    return names


def in_running_order(graph: GraphProto) -> list[NodeProto]:
    nodes = graph.node
    order = in_order(list(map(reads, nodes)), [node.output for node in nodes], list(map(name_of, nodes)))
    return [nodes[at] for at in order]


def branch_taken(node: NodeProto, condition: bool) -> GraphProto:
    """A copy that writes the If's outputs. Its own values get new names, since another branch may use the same."""
    branch: GraphProto = copy.deepcopy(attributes(node)["then_branch" if condition else "else_branch"])
    own = [each.name for each in branch.initializer] + [name for inner in branch.node for name in inner.output if name]
    names = {name: f"{node.output[0]}/{name}" for name in own}
    for graph in _with_inner_graphs(branch):
        for named in (*graph.initializer, *graph.output):
            named.name = names.get(named.name, named.name)
        for inner in graph.node:
            inner.name = name_of(inner)
            inner.input[:], inner.output[:] = ([names.get(n, n) for n in side] for side in (inner.input, inner.output))
    pairs = zip(branch.output, node.output, strict=True)
    branch.node.extend(helper.make_node("Identity", [inner.name], [outer]) for inner, outer in pairs)
    return branch
