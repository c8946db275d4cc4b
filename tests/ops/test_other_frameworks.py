"""The functions of docs/quantization.md, beside the frameworks whose parameters they read."""

import numpy as np
import pytest

from support.manual import ROOT, run_examples

RNG = np.random.default_rng(0)
W_SCALES = np.linspace(0.001, 0.003, 6, dtype=np.float32)


@pytest.fixture(scope="module")
def documented():
    return run_examples(ROOT / "docs/quantization.md")


def full_range(dtype, *shape):
    return RNG.integers(max(np.iinfo(dtype).min, -127), np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_within_rounding(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert len(np.unique(theirs)) > 50, "the scales must spread the results"
    assert abs(ours.astype(int) - theirs).max() <= 1
    assert (ours != theirs).mean() < 0.01


def test_onnx(documented):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    # uint8 weights, since ONNX Runtime's int8 ones saturate without VNNI.
    values = [full_range(np.uint8, 1, 8, 9, 9), np.float32(0.02), np.uint8(120)]
    values += [full_range(np.uint8, 6, 8, 3, 3), W_SCALES, np.uint8(131)]
    values += [np.float32(0.05), np.uint8(100), RNG.integers(-9999, 9999, 6, np.int32)]
    constants = [onnx.numpy_helper.from_array(np.asarray(value), f"input{i}") for i, value in enumerate(values)]
    node = onnx.helper.make_node("QLinearConv", [each.name for each in constants], ["y"], pads=[0, 1, 2, 3])
    output = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.UINT8, None)
    graph = onnx.helper.make_graph([node], "layer", [], [output], constants)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=9)
    (theirs,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})
    assert_within_rounding(documented["qlinear_conv"](*values, padding=[0, 1, 2, 3]), theirs)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
def test_pytorch(documented):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    # 7-bit data, since PyTorch's sums saturate without VNNI.
    x = torch.quantize_per_tensor(torch.rand(1, 8, 9, 9) * 2.5 - 1.2, 0.02, 60, torch.quint8)
    zero_points = torch.zeros(6, dtype=torch.long)
    w = torch.quantize_per_channel(torch.randn(6, 8, 3, 3) / 10, torch.tensor(W_SCALES), zero_points, 0, torch.qint8)
    layer = torch.ao.nn.quantized.Conv2d(8, 6, 3, padding=1)
    layer.set_weight_bias(w, torch.randn(6))
    layer.scale, layer.zero_point = 0.03, 100
    assert_within_rounding(documented["pytorch_conv"](x, layer), layer(x).int_repr().numpy())


def tflite_model(operator, options, tensors):
    """One operator. Each tensor is an array, its scales, their axis and its zero point; the last is the output."""
    schema, flatbuffers = pytest.importorskip("ai_edge_litert.schema_py_generated"), pytest.importorskip("flatbuffers")
    count, described, buffers = len(tensors), [], [schema.BufferT()]
    for index, (array, scales, axis, zero_point) in enumerate(tensors):
        quantization = schema.QuantizationParametersT(
            scale=scales, zeroPoint=[zero_point] * len(scales), quantizedDimension=axis
        )
        kind = getattr(schema.TensorType, array.dtype.name.upper())
        described.append(schema.TensorT(array.shape, kind, len(buffers), f"tensor{index}", quantization))
        buffers.append(schema.BufferT(array.view(np.uint8).ravel() if 0 < index < count - 1 else None))
    name, fields = options
    step = schema.OperatorT(
        0,
        list(range(count - 1)),
        [count - 1],
        getattr(schema.BuiltinOptions, name),
        getattr(schema, f"{name}T")(**fields),
    )
    code = getattr(schema.BuiltinOperator, operator)
    graph = schema.SubGraphT(described, [0], [count - 1], [step])
    model = schema.ModelT(3, [schema.OperatorCodeT(code, builtinCode=code)], [graph], buffers=buffers)
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = pytest.importorskip("ai_edge_litert.interpreter").Interpreter(model_content=bytes(builder.Output()))
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, tensors[0][0])
    interpreter.invoke()
    return interpreter


@pytest.mark.parametrize("depthwise", [False, True])
def test_tflite(documented, depthwise):
    x, y = full_range(np.int8, 1, 16, 16, 3), np.empty((1, 8, 8, 6), np.int8)
    w, bias = full_range(np.int8, *((1, 3, 3, 6) if depthwise else (6, 3, 3, 3))), RNG.integers(-999, 999, 6, np.int32)
    tensors = [(x, [0.02], 0, -7), (w, W_SCALES, 3 * depthwise, 0), (bias, 0.02 * W_SCALES, 0, 0), (y, [0.02], 0, 5)]
    same = {"padding": 0, "strideH": 2, "strideW": 2}
    if depthwise:
        model = tflite_model("DEPTHWISE_CONV_2D", ("DepthwiseConv2DOptions", same | {"depthMultiplier": 2}), tensors)
    else:
        model = tflite_model("CONV_2D", ("Conv2DOptions", same), tensors)
    details = [model.get_tensor_details()[index] for index in (0, 1, 3)]
    options = {"kernel_layout": "IHWO", "groups": 3} if depthwise else {}
    ours = documented["tflite_conv"](x, w, bias, details, padding="same", stride=2, **options)
    assert_within_rounding(ours, model.get_tensor(3))


def test_tflite_rounds_tied_means_away_from_zero():
    x, y = np.int8([0, 1, 2, 3, -2, -3]).reshape(1, 1, 6, 1), np.empty((1, 1, 3, 1), np.int8)
    window = {"padding": 1, "strideH": 1, "strideW": 2, "filterHeight": 1, "filterWidth": 2}
    model = tflite_model("AVERAGE_POOL_2D", ("Pool2DOptions", window), [(x, [1.0], 0, 0), (y, [1.0], 0, 0)])
    assert model.get_tensor(1).ravel().tolist() == [1, 3, -3]
