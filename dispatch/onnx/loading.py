"""From a file to a graph. Whatever is wrong with the model raises `ValueError`, with the cause."""

from __future__ import annotations

import heapq
import math
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto, helper, numpy_helper

from dispatch.core.arrays import Array
from dispatch.core.errors import UnsupportedError
from dispatch.host.system import SYSTEM
from dispatch.onnx.graph import Graph, Node

MAX_MODEL_BYTES = 2**31 - 1  # protobuf's own limit; larger models keep their weights in other files
_PARSING_ERRORS = (DecodeError, RuntimeError, onnx.checker.ValidationError)


def is_standard(proto: NodeProto | onnx.OperatorSetIdProto) -> bool:
    return proto.domain in ("", "ai.onnx")


def name_of(node: NodeProto) -> str:
    """Protobuf gives bytes for text that is not UTF-8."""
    return str(node.name or "".join(node.output[:1]))


def parse(source: str | os.PathLike[str] | bytes) -> ModelProto:
    """With its local functions inlined, and without its external data."""
    called = "the model" if isinstance(source, bytes) else source
    if (len(source) if isinstance(source, bytes) else os.stat(source).st_size) > MAX_MODEL_BYTES:
        raise ValueError(f"{called} is over 2 GiB, which no ONNX file can be")
    try:
        model = (
            onnx.load_model_from_string(source) if isinstance(source, bytes) else onnx.load(source, "protobuf", False)
        )
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
    except _PARSING_ERRORS as error:
        raise ValueError(f"{called} is damaged, or is not an ONNX model: {error}") from None
    if not (model.graph.output or model.graph.node) or not model.opset_import:
        raise ValueError(f"{called} is damaged, or is not an ONNX model: it has no operators or no operator set")
    return model


def in_order(reads: Sequence[Sequence[str]], writes: Sequence[Sequence[str]], names: Sequence[str]) -> list[int]:
    """The nodes' numbers, each after those that it reads from, and otherwise as they are listed."""
    writers = {name: at for at, outputs in enumerate(writes) for name in outputs if name}
    waiting = [{writers[name] for name in inputs if name in writers} for inputs in reads]
    followers = defaultdict(list)
    for at, before in enumerate(waiting):
        for each in before:
            followers[each].append(at)
    ready, order = [at for at, before in enumerate(waiting) if not before], []
    while ready:
        order.append(at := heapq.heappop(ready))
        for follower in followers[at]:
            waiting[follower].remove(at)
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    if len(order) < len(reads):
        at, seen = next(at for at, before in enumerate(waiting) if before), set()
        while at not in seen:
            seen.add(at)
            at = min(waiting[at])
        raise ValueError(f"the graph has a cycle, through the node {names[at]!r}")
    return order


def _checked_size(called: str, shape: Sequence[int], dtype: np.dtype[Any]) -> int:
    size = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or SYSTEM.lacks_memory_for(size):
        raise ValueError(f"{called} claims the shape {tuple(shape)}, which is {size:,} bytes and more than there is")
    return size


class _Reader:
    def __init__(self, model: ModelProto, path: str | None) -> None:
        self._path = path
        self._opsets = {"" if each.domain == "ai.onnx" else each.domain: each.version for each in model.opset_import}

    def _external_bytes(self, tensor: TensorProto, called: str, size: int) -> bytes:
        where = {entry.key: entry.value for entry in tensor.external_data}
        location = where.get("location", "")
        if self._path is None:
            raise ValueError(f"{called} lies in the file {location!r}, so the model must be given by its path")
        folder = os.path.dirname(self._path)
        path = os.path.realpath(os.path.join(folder, location))
        # In a model hub's cache every file is a link, into the folder where the model's own link leads.
        homes = (os.path.realpath(folder), os.path.dirname(os.path.realpath(self._path)))
        if os.path.isabs(location) or not path.startswith(tuple(os.path.join(home, "") for home in homes)):
            raise ValueError(f"{called} lies in {location!r}, outside the model's folder")
        if not os.path.isfile(path):
            raise ValueError(f"{called} lies in the file {location!r}, which is missing from {folder}")
        offset, length = int(where.get("offset", 0)), int(where.get("length", size))
        if not 0 <= offset <= offset + length <= os.path.getsize(path):
            raise ValueError(f"{called} needs {length:,} bytes from {offset:,} on, but {location!r} is shorter")
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(length)

    def tensor(self, tensor: TensorProto) -> Array:
        called = f"the tensor {tensor.name!r}"
        if tensor.data_type not in helper.get_all_tensor_dtypes():
            raise ValueError(f"{called} has the unknown type {tensor.data_type}")
        size = _checked_size(called, tensor.dims, helper.tensor_dtype_to_np_dtype(tensor.data_type))
        if tensor.data_location == TensorProto.EXTERNAL:
            data = self._external_bytes(tensor, called, size)
            tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
        try:
            array = numpy_helper.to_array(tensor)
        except ValueError as error:
            raise ValueError(f"{called} has other data than its shape claims: {error}") from None
        array.flags.writeable = False
        return array

    def _sparse(self, sparse: SparseTensorProto) -> Array:
        values, places = self.tensor(sparse.values), self.tensor(sparse.indices)
        _checked_size(f"the tensor {sparse.values.name!r}", sparse.dims, values.dtype)
        dense = np.zeros(sparse.dims, values.dtype)
        dense.flat[places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), dense.shape)] = values
        dense.flags.writeable = False
        return dense

    def _attribute(self, attribute: AttributeProto) -> Any:
        value = helper.get_attribute_value(attribute)
        readers: dict[int, Any] = {
            AttributeProto.STRING: lambda text: text.decode(errors="replace"),
            AttributeProto.STRINGS: lambda texts: [text.decode(errors="replace") for text in texts],
            AttributeProto.TENSOR: self.tensor,
            AttributeProto.SPARSE_TENSOR: self._sparse,
            AttributeProto.GRAPH: self.graph,
        }
        return readers[attribute.type](value) if attribute.type in readers else value

    def _node(self, proto: NodeProto) -> Node:
        op = proto.op_type if is_standard(proto) else f"{proto.domain}.{proto.op_type}"
        attributes = {each.name: self._attribute(each) for each in proto.attribute}
        if attributes.get("broadcast") and "axis" in attributes:
            raise UnsupportedError(f"{op} broadcasts along an axis, as before operator set 7: convert the model")
        node = Node(op, list(proto.input), list(proto.output), attributes, name_of(proto))
        subgraphs = (each for each in attributes.values() if isinstance(each, Graph))
        node.captured = list(dict.fromkeys(name for each in subgraphs for name in outer_names(each)))
        node.stored = None if op in ("Constant", "If", "Loop") else proto.SerializeToString()
        return node

    def graph(self, proto: GraphProto) -> Graph:
        constants = {each.name: self.tensor(each) for each in proto.initializer}
        constants |= {each.values.name: self._sparse(each) for each in proto.sparse_initializer}
        listed = [self._node(each) for each in proto.node]
        order = in_order(*([getattr(node, part) for node in listed] for part in ("reads", "outputs", "name")))
        inputs = [each.name for each in proto.input if each.name not in constants]
        known = {*inputs, *constants}
        for place, at in enumerate(order):
            listed[at].place = place
            for name in filter(None, listed[at].outputs):
                if name in known:
                    raise ValueError(f"the value {name!r} is written twice")
                known.add(name)
        graph = Graph(listed, inputs, [each.name for each in proto.output], constants, self._opsets)
        for kind in (each.type.tensor_type for each in proto.output):
            dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type or TensorProto.FLOAT)
            graph.output_types.append((dtype, [max(axis.dim_value, 0) for axis in kind.shape.dim]))
        return graph


def outer_names(graph: Graph) -> list[str]:
    """The values that it reads and does not have."""
    read = (*(name for node in graph.nodes() for name in node.reads), *graph.outputs)
    own = {*graph.inputs, *graph.constants}
    return [name for name in dict.fromkeys(read) if name not in own and graph.writer(name) is None]


def read_graph(model: ModelProto, path: str | None, fed: Sequence[str] = ()) -> Graph:
    """External data lies beside `path`. The initializers in `fed` become inputs."""
    graph = _Reader(model, path).graph(model.graph)
    for name in fed:
        del graph.constants[name]
        graph.inputs.append(name)
    if missing := outer_names(graph):
        raise ValueError(f"nothing in the graph gives the value {missing[0]!r}")
    return graph
