"""ONNX Runtime: the whole network in one session, with all its graph optimisations, which are its default."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import helper

from contestants.with_onnxruntime import runner
from graph import Graph
from race import Way


class _Builder:
    """One method per kind of step, from its inputs' names to its output's."""

    def __init__(self, fused_attention: bool) -> None:
        self.nodes, self.constants, self.fused_attention = [], {}, fused_attention

    def name(self, value: str | np.ndarray) -> str:
        if isinstance(value, str):
            return value
        self.constants[name := f"constant{len(self.constants)}"] = value
        return name

    def node(self, op: str, *inputs: str | np.ndarray, count: int = 1, **attributes: Any) -> Any:
        outputs = [f"value{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(helper.make_node(op, list(map(self.name, inputs)), outputs, **attributes))
        return outputs[0] if count == 1 else outputs

    def finish(self, y, residual, activation):
        y = self.node("Add", y, residual) if residual else y
        if activation == "silu":
            return self.node("Mul", y, self.node("Sigmoid", y))
        return self.node(activation.capitalize(), y) if activation else y

    def conv(self, x, residual=None, *, shape, w, bias, activation, stride, padding, groups):
        rank = len(shape) - 2
        y = self.node("Conv", x, w, bias, strides=[stride] * rank, pads=[padding] * 2 * rank, group=groups)
        return self.finish(y, residual, activation)

    def dense(self, x, residual=None, *, shape, w, bias, activation):
        return self.finish(self.node("Add", self.node("MatMul", x, w.T.copy()), bias), residual, activation)

    def max_pool(self, x, shape, kernel, stride, padding):
        rank = len(shape) - 2
        return self.node("MaxPool", x, kernel_shape=[kernel] * rank, strides=[stride] * rank, pads=[padding] * 2 * rank)

    def mean(self, x, shape):
        return self.node("GlobalAveragePool", x)

    def flatten(self, x, shape):
        return self.node("Flatten", x)

    def multiply(self, x, gate, shape):
        return self.node("Mul", x, gate)

    def upsample_and_join(self, x, skip, shape):
        nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.node("Concat", self.node("Resize", x, "", np.float32([1, 1, 2, 2, 2]), **nearest), skip, axis=1)

    def attention(self, qkv, shape, heads):
        parts = self.node("Split", qkv, count=3, axis=2, num_outputs=3)
        if self.fused_attention:
            return self.node("MultiHeadAttention", *parts, domain="com.microsoft", num_heads=heads)
        q, k, v = (
            self.node("Transpose", self.node("Reshape", part, np.int64([*shape[:2], heads, -1])), perm=order)
            for part, order in zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
        )
        scores = self.node("Mul", self.node("MatMul", q, k), np.float32((shape[2] // heads) ** -0.5))
        context = self.node("Transpose", self.node("MatMul", self.node("Softmax", scores), v), perm=[0, 2, 1, 3])
        return self.node("Reshape", context, np.int64(shape))

    def layer_norm(self, x, shape, gain, shift, epsilon):
        return self.node("LayerNormalization", x, gain, shift, epsilon=epsilon)


def ways(graph: Graph, threads: int, int8: bool) -> Iterator[Way]:
    has_attention = any(step.op == "attention" for step in graph.steps)
    for variant in ("", "fused-attention") if has_attention else ("",):
        builder, names = _Builder(fused_attention=bool(variant)), ["x"]
        for (op, inputs, options), shape in zip(graph.steps, graph.shapes[1:], strict=True):
            names.append(getattr(builder, op)(*(names[value] for value in inputs), shape=shape, **options))
        builder.nodes[-1].output[0] = "y"
        run = runner(builder.nodes, {"x": graph.input}, builder.constants, np.float32, threads, opset=20)
        yield variant, run, np.asarray
