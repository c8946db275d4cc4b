"""ONNX Runtime (MLAS), one operator per session."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnxruntime as ort
from onnx import helper, numpy_helper

from cases import OUT_ZERO, X_ZERO, Case, first, last
from race import Way


def runner(
    nodes: list[Any], feed: dict[str, Any], constants: dict[str, Any], out: Any, threads: int, opset: int = 17
) -> Any:
    def info(name: str, dtype: Any, shape: Any = None) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    graph = helper.make_graph(
        nodes,
        "case",
        [info(name, a.dtype, a.shape) for name, a in feed.items()],
        [info("y", out)],
        [numpy_helper.from_array(np.asarray(a), name) for name, a in constants.items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, feed)[0]


def ways(case: Case, threads: int) -> Iterator[Way]:
    if case.op == "correlate" or case.dtype not in ("float32", "int8") or (case.plain and case.op == "conv"):
        return
    x, w, bias = case.inputs()
    # Without VNNI the u8s8 kernels saturate; the same weights stored as uint8 take the exact ones.
    weights = {"u8s8": (w, np.int8(0)), "u8u8": ((w.astype(np.int16) + 128).astype(np.uint8), np.uint8(128))}
    if case.op == "matmul":
        for variant, (b, zero) in (weights if case.dtype == "int8" else {"": (w, None)}).items():
            feed, constants = ({"x": x, "w": b}, {}) if case.plain else ({"x": x}, {"w": b})
            if zero is None:
                node, out = helper.make_node("MatMul", ["x", "w"], ["y"]), np.float32
            else:
                node, out = helper.make_node("MatMulInteger", ["x", "w", "", "wz"], ["y"]), np.int32
                constants["wz"] = zero
            yield variant, runner([node], feed, constants, out, threads), np.asarray
        return
    geometry = {
        "strides": [case.stride] * case.rank,
        "pads": [case.padding] * 2 * case.rank,
        "dilations": [case.dilation] * case.rank,
        "group": case.groups,
    }
    if case.dtype == "float32":
        nodes = [helper.make_node("Conv", ["x", "w", "b"], ["c"], **geometry), helper.make_node("Relu", ["c"], ["y"])]
        yield "", runner(nodes, {"x": x}, {"w": w, "b": bias}, np.float32, threads), np.asarray
        return
    for variant, (b, zero) in weights.items():
        one = np.float32(1)
        constants = {"xs": one, "xz": np.uint8(X_ZERO), "w": b, "ws": one, "wz": zero}
        constants |= {"ys": np.float32(1 / case.scale), "yz": np.uint8(OUT_ZERO), "b": bias}
        node = helper.make_node(
            "QLinearConv", ["x", *constants], ["y"], domain="com.microsoft", channels_last=1, **geometry
        )
        yield variant, runner([node], {"x": last(x)}, constants, np.uint8, threads), first
