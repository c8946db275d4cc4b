"""The shape of every tensor of an ONNX model, without its weights and without running it.

The `onnx` package infers one node at a time here, and evaluates the small integer tensors on the way. Its whole-graph
inference loses a shape that a model computes from another one, as transformers do before every Reshape.
Pools and transposed convolutions follow the executor's rules instead.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from dispatch.cli.onnx_nodes import attributes, branch_taken, in_running_order, subgraphs
from dispatch.cli.onnx_windows import WINDOWED, result_shape
from dispatch.core.arrays import Array, Shape
from dispatch.onnx.loading import is_standard, name_of
from dispatch.problems.notation import shape_text

_MAX_VALUES = 64  # in a tensor that is worth evaluating because a shape may depend on it

# Evaluating these takes no longer than their small operands suggest.
_SHAPE_ARITHMETIC = {
    *("Abs", "Add", "And", "Cast", "Ceil", "Clip", "Concat", "ConstantOfShape", "Div", "Equal", "Expand", "Flatten"),
    *("Floor", "Gather", "Greater", "Identity", "Less", "Max", "Min", "Mod", "Mul", "Neg", "Not", "Or", "Pow", "Range"),
    *("Reciprocal", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum", "Reshape", "Round", "Slice", "Split", "Sqrt"),
    *("Squeeze", "Sub", "Tile", "Transpose", "Unsqueeze", "Where"),
}

# ONNX Runtime's quantizer writes these. Each has the shape of a standard operator on some of its inputs.
_LIKE_STANDARD = {
    "QGemm": ("Gemm", slice(0, 4, 3)),
    "QLinearAdd": ("Add", slice(0, 4, 3)),
    "QLinearMul": ("Mul", slice(0, 4, 3)),
    "QLinearConcat": ("Concat", slice(2, None, 3)),
    **{
        f"QLinear{op}": (op, slice(1)) for op in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
    },
}


def _dimensions(kind: TypeProto) -> list[int | str] | None:
    if not kind.tensor_type.HasField("shape"):
        return None
    axes = kind.tensor_type.shape.dim
    return [axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else axis.dim_param for axis in axes]


def _static(kind: TypeProto, symbols: Mapping[str, int]) -> Shape | None:
    dimensions = _dimensions(kind)
    sizes = tuple(symbols.get(each, -1) if isinstance(each, str) else each for each in dimensions or ())
    return None if dimensions is None or -1 in sizes else sizes


class Tensors:
    """What is known of each tensor of a model's main graph, and of the branches that it is known to take."""

    def __init__(self, model: ModelProto, given: Mapping[str, Shape], observed: Mapping[str, Array]) -> None:
        """`observed` holds values from a run."""
        graph, self._observed = model.graph, observed
        self.nodes: list[NodeProto] = []  # as they run
        self.opset = max((each.version for each in model.opset_import if is_standard(each)), default=0)
        self.shapes: dict[str, Shape] = {}
        self.types: dict[str, int] = {}
        self.origins: dict[str, str] = {}  # of each constant: the stored tensor that it is made from
        self.failures: dict[str, str] = {}  # why a tensor has no shape
        self.misfits: dict[tuple[str, ...], str] = {}  # by a node's outputs: how its inputs' shapes contradict it
        self._values: dict[str, TensorProto] = {}
        self._waiting: list[NodeProto] = []  # to evaluate, once a shape turns out to depend on values
        self._symbols: dict[str, int] = {}
        self._declared = {each.name: each.type for each in (*graph.value_info, *graph.output)}
        self._set_initializers(graph)
        self._set_inputs({each.name: each.type for each in graph.input if each.name not in self.origins}, given)
        for name in given:
            self._observe(name)
        self._walk(graph)

    def _set_initializers(self, graph: GraphProto) -> None:
        for tensor in graph.initializer:
            self._set_constant(tensor.name, tensor)
        for sparse in graph.sparse_initializer:
            self._set_constant(sparse.values.name, TensorProto(dims=sparse.dims, data_type=sparse.values.data_type))

    def _observe(self, name: str) -> None:
        if (value := self._observed.get(name)) is not None:
            self.shapes[name], self.types[name] = value.shape, helper.np_dtype_to_tensor_dtype(value.dtype)
            if value.size <= _MAX_VALUES:
                self._values[name] = numpy_helper.from_array(value, name)

    def _walk(self, graph: GraphProto) -> None:
        for node in in_running_order(graph):
            if is_standard(node) and node.op_type == "If":
                self._evaluate_waiting()
                if (condition := self._values.get(node.input[0])) is not None:
                    self._set_initializers(branch := branch_taken(node, bool(numpy_helper.to_array(condition).any())))
                    self._walk(branch)
                    for name in node.output:
                        self._observe(name)
                    continue
            self.nodes.append(node)
            self._visit(node)

    def _set_constant(self, name: str, tensor: TensorProto) -> None:
        self.shapes[name], self.types[name], self.origins[name] = tuple(tensor.dims), tensor.data_type, name
        if math.prod(tensor.dims) <= _MAX_VALUES and tensor.data_location != TensorProto.EXTERNAL:
            self._values[name] = tensor

    def _set_inputs(self, inputs: dict[str, TypeProto], given: Mapping[str, Shape]) -> None:
        """One `--shape` also settles the other inputs that share its named axes."""
        for name, shape in given.items():
            if name not in inputs:
                raise ValueError(f"--shape names {name!r}, but the inputs are {', '.join(map(repr, inputs))}")
            dimensions = _dimensions(inputs[name])
            if dimensions is not None and len(dimensions) != len(shape):
                raise ValueError(f"--shape gives {name!r} {len(shape)} axes, but it has {len(dimensions)}")
            pairs = list(zip(dimensions or (), shape, strict=False))
            self._symbols |= {each: size for each, size in pairs if each and isinstance(each, str)}
            if any(isinstance(each, int) and each != size for each, size in pairs):
                self._declared = {}  # they are the shapes for another input
        for name, kind in inputs.items():
            known = given[name] if name in given else _static(kind, self._symbols)
            if known is not None:
                self.shapes[name], self.types[name] = known, kind.tensor_type.elem_type
            elif kind.HasField("tensor_type"):
                form = " x ".join(str(each) if each != "" else "?" for each in _dimensions(kind) or "?")
                raise ValueError(f"the input {name!r} has the dynamic shape {form}: set it with --shape {name}=SHAPE")

    def _visit(self, node: NodeProto) -> None:
        inputs, outputs = [name for name in node.input if name], [name for name in node.output if name]
        if missing := [name for name in inputs if name not in self.shapes]:
            failure = self.failures.get(missing[0], f"the shape of {missing[0]} is unknown")
        else:
            failure = f"the shape of {node.op_type} {name_of(node)}'s result is unknown"
            try:
                self._infer(node)
                if self._waiting and not all(name in self.shapes for name in outputs):
                    self._evaluate_waiting()
                    self._infer(node)
            except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
                cause = " ".join(str(error).split())
                failure = f"{failure}: {cause}"
                if "[ShapeInferenceError]" in cause and not any(subgraphs(node)):  # a branch not taken need not fit
                    self.misfits[tuple(node.output)] = cause.replace("[ShapeInferenceError] ", "")
            except onnx.defs.SchemaError:
                pass
        for name in outputs:
            self._observe(name)
            if name not in self.shapes and name in self._declared:
                self._learn(name, self._declared[name])
            if name not in self.shapes:
                self.failures[name] = failure
            if all(each in self.origins for each in inputs) and not any(subgraphs(node)):
                sizes = {math.prod(self.shapes.get(each, ())) for each in (name, *inputs[:1])}
                same_values = inputs and len(sizes) == 1 and node.op_type != "ConstantOfShape"
                self.origins[name] = self.origins[inputs[0]] if same_values else name
        if is_standard(node) and not missing and outputs and all(name in self.shapes for name in outputs):
            self._note_values(node, inputs, outputs)

    def _learn(self, name: str, kind: TypeProto) -> None:
        if (shape := _static(kind, self._symbols)) is not None:
            self.shapes[name], self.types[name] = shape, kind.tensor_type.elem_type

    def _infer(self, node: NodeProto) -> None:
        if node.domain == "com.microsoft" and node.op_type in _LIKE_STANDARD:
            return self._infer_quantized(node)
        if is_standard(node):
            schema = onnx.defs.get_schema(node.op_type, self.opset)
            names = self.shapes if any(subgraphs(node)) else filter(None, node.input)  # a branch may use any tensor
            types = {name: helper.make_tensor_type_proto(self.types[name], self.shapes[name]) for name in names}
            values = {name: self._values[name] for name in node.input if name in self._values}
            imports = [helper.make_opsetid("", self.opset)]
            for name, kind in onnx.shape_inference.infer_node_outputs(
                schema, node, types, values, None, imports
            ).items():
                self._learn(name, kind)
                if cause := self._contradiction(node, name, kind):
                    self.misfits[tuple(node.output)] = cause
            if node.op_type in WINDOWED:
                self._correct_window(node)

    def _correct_window(self, node: NodeProto) -> None:
        try:
            shape = result_shape(node.op_type, attributes(node), [self.shapes[name] for name in node.input[:2]])
        except (ValueError, ZeroDivisionError) as error:
            self.misfits.setdefault(tuple(node.output), str(error))
            return
        for name in node.output:
            if name in self.shapes:
                if self.shapes[name] != shape:
                    self._declared = {}  # they come from the same wrong inference
                self.shapes[name] = shape

    def _contradiction(self, node: NodeProto, name: str, kind: TypeProto) -> str | None:
        """One that ONNX's inference lets through."""
        x = self.shapes.get("".join(node.input[:1]), ())
        if node.op_type == "Reshape" and math.prod(self.shapes.get(name, x)) != math.prod(x):
            return f"{shape_text(x)} cannot become {self.text(name)}"
        if node.op_type == "ConvTranspose" and x[1] != (channels := self.shapes[node.input[1]][0]):
            return f"x has {x[1]} channels, but w takes {channels}"
        if "Conv" in node.op_type or "Pool" in node.op_type:
            too_small = any(axis.dim_value < 0 for axis in kind.tensor_type.shape.dim)
            return f"{shape_text(x)} is smaller than its kernel" if too_small else None
        return None

    def _infer_quantized(self, node: NodeProto) -> None:
        op, taken = _LIKE_STANDARD[node.op_type]
        options, inputs, schema = attributes(node), node.input[taken], onnx.defs.get_schema(op, 13)
        if not options.get("channels_last"):
            options = {name: value for name, value in options.items() if name in schema.attributes}
            types = {name: helper.make_tensor_type_proto(TensorProto.FLOAT, self.shapes[name]) for name in inputs}
            standard = helper.make_node(op, inputs, node.output, **options)
            for name, kind in onnx.shape_inference.infer_node_outputs(schema, standard, types).items():
                self._learn(name, kind)
                is_float = op == "Gemm" and not any(node.input[7:])  # it has no output scale
                self.types[name] = TensorProto.FLOAT if is_float else self.types[inputs[0]]

    def _note_values(self, node: NodeProto, inputs: list[str], outputs: list[str]) -> None:
        if any(math.prod(self.shapes[name]) > _MAX_VALUES for name in outputs):
            return
        options = attributes(node)
        if node.op_type == "Constant" and "value" in options:
            self._set_constant(outputs[0], options["value"])
        elif node.op_type in ("Shape", "Size"):
            shape = self.shapes[inputs[0]][options.get("start") : options.get("end")]
            value = np.array(shape if node.op_type == "Shape" else math.prod(shape), np.int64)
            self._values[outputs[0]] = numpy_helper.from_array(value, outputs[0])
        elif node.op_type == "Constant" or node.op_type in _SHAPE_ARITHMETIC:
            self._waiting.append(node)

    def _evaluate_waiting(self) -> None:
        from onnx.reference import ReferenceEvaluator  # slow to import, and most models need none

        for node in self._waiting:
            # Whatever goes wrong, the value stays unknown, and a layer that needed it is listed as not counted.
            with contextlib.suppress(Exception), np.errstate(all="ignore"):
                feeds = {name: numpy_helper.to_array(self._values[name]) for name in node.input if name}
                # A bare node would be run as the newest operator set defines it.
                graph = helper.make_graph([node], "", [], list(map(helper.make_empty_tensor_value_info, node.output)))
                results = ReferenceEvaluator(graph, opsets={"": self.opset}).run(None, feeds)
                for name, result in zip(node.output, results, strict=True):
                    self._values[name] = numpy_helper.from_array(np.asarray(result), name)
        self._waiting.clear()

    def text(self, name: str) -> str:
        return shape_text(self.shapes[name])

    def dtype(self, name: str) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self.types[name])
