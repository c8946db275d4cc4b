"""XNNPACK through LiteRT, input already in place."""

from collections.abc import Iterator

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as fb
from ai_edge_litert.interpreter import Interpreter

from cases import OUT_ZERO, X_ZERO, Case, first, last
from race import Way


def ways(case: Case, threads: int) -> Iterator[Way]:
    if case.op != "conv" or case.rank != 2 or case.plain:
        return
    x, w, bias = case.inputs()
    quantized = case.dtype == "int8"
    if quantized:
        x = (x.astype(np.int16) - X_ZERO).astype(np.int8)
    # The format has no explicit padding, so the border is added before the clock starts.
    x = last(np.pad(x, [(0, 0)] * 2 + [(case.padding, case.padding)] * 2))
    depthwise = case.groups > 1 and case.w[1] == 1
    w = np.ascontiguousarray(w.transpose(1, 2, 3, 0)) if depthwise else last(w)
    y = last(np.empty(case.out_shape, x.dtype))

    model, graph, op, code = fb.ModelT(), fb.SubGraphT(), fb.OperatorT(), fb.OperatorCodeT()
    model.version, model.buffers, graph.tensors = 3, [fb.BufferT()], []
    for array, scale in ((x, 1.0), (w, 1.0), (bias, 1.0), (y, 1 / case.scale)):
        tensor, buffer = fb.TensorT(), fb.BufferT()
        tensor.shape, tensor.buffer = list(array.shape), len(model.buffers)
        tensor.type = getattr(fb.TensorType, array.dtype.name.upper())
        if array is w or array is bias:
            buffer.data = array.view(np.uint8).ravel()
        if quantized:
            tensor.quantization = fb.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [scale], [0]
        model.buffers.append(buffer)
        graph.tensors.append(tensor)
    kind, name = ("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions") if depthwise else ("CONV_2D", "Conv2DOptions")
    options = getattr(fb, name + "T")()
    options.padding, options.depthMultiplier = fb.Padding.VALID, case.w[0] // case.groups
    options.strideH = options.strideW = case.stride
    options.dilationHFactor = options.dilationWFactor = case.dilation
    options.fusedActivationFunction = 0 if quantized else fb.ActivationFunctionType.RELU
    op.inputs, op.outputs = [0, 1, 2], [3]
    op.builtinOptionsType, op.builtinOptions = getattr(fb.BuiltinOptions, name), options
    code.builtinCode = code.deprecatedBuiltinCode = getattr(fb.BuiltinOperator, kind)
    graph.inputs, graph.outputs, graph.operators = [0], [3], [op]
    model.operatorCodes, model.subgraphs = [code], [graph]
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")

    interpreter = Interpreter(model_content=bytes(builder.Output()), num_threads=threads)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    shift = OUT_ZERO if quantized else 0
    yield "", interpreter.invoke, lambda _: first(interpreter.get_tensor(3)).astype(np.float64) + shift
