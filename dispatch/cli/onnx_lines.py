"""The problem line of one node of an ONNX model."""

from __future__ import annotations

import math
from typing import Any

from onnx import NodeProto

from dispatch.cli.onnx_nodes import attributes
from dispatch.cli.onnx_shapes import Tensors
from dispatch.cli.workload import Layer
from dispatch.core.arrays import Shape
from dispatch.core.dtypes import INT32
from dispatch.onnx.operators.products import AUTO_PADS
from dispatch.problems.notation import list_text, shape_text
from dispatch.report.model import Row

# Where each product has its weights and its bias among its inputs.
PRODUCTS: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(("Conv", "ConvTranspose", "Gemm"), (1, 2)),
    **dict.fromkeys(("ConvInteger", "MatMul", "MatMulInteger"), (1, None)),
    "QLinearConv": (3, 8),
    "QLinearMatMul": (3, None),
    "QGemm": (3, 6),
}


def _window(options: dict[str, Any]) -> str:
    padding = AUTO_PADS.get(options.get("auto_pad", ""), list_text(options.get("pads", [0])))
    stride = list_text(options.get("strides", [1]))
    dilation = f" --dilation {list_text(options['dilations'])}" if set(options.get("dilations", ())) - {1} else ""
    return f"--stride {stride} --padding {padding}{dilation}"


class LayerNode:
    """A node that becomes a layer."""

    def __init__(self, node: NodeProto, tensors: Tensors) -> None:
        self.op, self.options, self.tensors = node.op_type, attributes(node), tensors
        w_at, bias_at = PRODUCTS.get(self.op, (None, None))
        inputs = dict[int | None, str](enumerate(node.input))
        self.x, self.out = node.input[0], node.output[0]
        self.w, self.bias = inputs.get(w_at, ""), inputs.get(bias_at, "")
        self.rank = len(tensors.shapes.get(self.x, ())) - 2

    def shape(self, name: str) -> Shape:
        return self.tensors.shapes[name]

    def _product(self, op: str, x: Shape, w: Shape, options: str, bias: bool = False, prepack: bool = True) -> str:
        types = [self.tensors.dtype(name) for name in (self.x, self.w, self.out)]
        flags = {
            "bias": bias,
            "prepack": prepack and self.w in self.tensors.origins,
            "quant": op != "matmul" and (self.op.startswith("Q") or self.op.endswith("Integer")),
        }
        if op == "matmul":  # it has no `quant`, so 8-bit products stop at their sums
            types[2:] = [INT32] if types[0].itemsize == 1 else []
        options += "".join(f" --{name}" for name, given in flags.items() if given)
        return f"{op} {shape_text(x)} {shape_text(w)} {options} --dtype {list_text(types)}"

    def conv(self) -> str:
        options = f"{_window(self.options)} --groups {self.options.get('group', 1)}"
        op = f"conv_transpose{self.rank}d" if self.op == "ConvTranspose" else f"conv{self.rank}d"
        if any(self.options.get("output_padding", ())):
            options += f" --output-padding {list_text(self.options['output_padding'])}"
        return self._product(op, self.shape(self.x), self.shape(self.w), options, bool(self.bias))

    def has_no_line(self) -> bool:
        """A convolution with more axes than ours, or a transposed one whose cropping follows from its result."""
        is_same = str(self.options.get("auto_pad")).startswith("SAME")
        is_cropped = "output_shape" in self.options or (is_same and any(self.options.get("output_padding", ())))
        return "Conv" in self.op and (self.rank > 3 or is_cropped)

    def _transposed_weights(self) -> str:
        """`dense` takes N x K weights, and prepacking makes their order immaterial."""
        return "" if self.w in self.tensors.origins else " --w-order F"

    def gemm(self) -> str:
        x, w, options = self.shape(self.x), self.shape(self.w), ""
        if self.options.get("transA"):
            x, options = x[::-1], "--x-order F"
        if not self.options.get("transB"):
            w, options = w[::-1], options + self._transposed_weights()
        if self.bias and math.prod(self.shape(self.bias)[:-1]) > 1:
            return self._product("dense", x, w, f"{options} --residual")
        return self._product("dense", x, w, options, bool(self.bias))

    def matmul(self) -> str:
        x, w = self.shape(self.x), self.shape(self.w)
        # NumPy's matmul lacks zero points, and this type.
        if self.op != "MatMul" or self.tensors.dtype(self.x).name == "bfloat16":
            if len(w) == 2:
                return self._product("dense", x, w[::-1], self._transposed_weights())
            if len(x) > 1 and len(w) > 2 and (x[:-2] == w[:-2] or 1 in (math.prod(x[:-2]), math.prod(w[:-2]))):
                return self._product("batch_matmul", (math.prod(x[:-2]), *x[-2:]), (math.prod(w[:-2]), *w[-2:]), "")
        return self._product("matmul", x, w, "")

    def pool(self) -> str:
        op = f"{'max' if 'Max' in self.op else 'avg'}_pool{self.rank}d {self.tensors.text(self.x)}"
        op += f" --dtype {self.tensors.dtype(self.x)}"
        if self.op.startswith("Global"):
            return f"adaptive_{op} --output-size 1"
        flags = " --ceil-mode" if self.options.get("ceil_mode") else ""
        if self.op == "AveragePool" and not self.options.get("count_include_pad"):
            flags += " --no-count-include-pad"
        return f"{op} --kernel-size {list_text(self.options['kernel_shape'])} {_window(self.options)}{flags}"

    def softmax(self) -> str:
        shape, axis = self.shape(self.x), self.options.get("axis", -1)
        if self.tensors.opset < 13:  # it then acted on all the axes from `axis` on
            axis = self.options.get("axis", 1)
            shape, axis = (*shape[:axis], math.prod(shape[axis:])), -1
        return f"softmax {shape_text(shape)} --axis {axis} --dtype {self.tensors.dtype(self.x)}"

    def line(self) -> str:
        writers = {"Conv": self.conv, "Gemm": self.gemm, "MatMul": self.matmul, "Pool": self.pool}
        return next((write for part, write in writers.items() if part in self.op), self.softmax)()

    def only_counted(self, name: str, parameters: int) -> Layer:
        counted_side = self.x if self.op == "ConvTranspose" else self.out
        macs = math.prod(self.shape(counted_side)) * math.prod(self.shape(self.w)[1:])
        arrays = filter(None, (self.x, self.w, self.bias, self.out))
        size = sum(math.prod(self.shape(each)) * self.tensors.dtype(each).itemsize for each in arrays)
        text = f"{self.op} {self.tensors.text(self.x)} {self.tensors.text(self.w)} to {self.tensors.text(self.out)}"
        return Layer(Row(name, text, macs, size, parameters), None)
