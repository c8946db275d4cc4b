"""Counting and timing the layers of ONNX models."""

import math
import random
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from support import command
from support.command import data, mistake, run

store_folder = command.store_folder

onnx = pytest.importorskip("onnx")
parser = pytest.importorskip("onnx.parser")

SAMPLES = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))


@pytest.fixture
def model(tmp_path):
    def save(inputs, body, opset=17, functions="", external=False, **weights):
        """`weights` are shapes, or (shape, type) pairs."""
        header = f'<ir_version: 8, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
        built = parser.parse_model(f"{header} g ({inputs}) => (float[?] unused) {{ {body} }} {functions}")
        for name, form in weights.items():
            shape, dtype = form if isinstance(form, tuple) else (form, "f")
            built.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, dtype), name))
        onnx.save(built, tmp_path / "m.onnx", save_as_external_data=external, location="w.bin", size_threshold=0)
        (tmp_path / "w.bin").unlink(missing_ok=True)
        return tmp_path / "m.onnx"

    return save


SCALES = {"s": [], "u": ([], "B"), "z": ([], "b")}
CASES = {
    "conv": (
        "float[1,4,9,8] x",
        "y = Conv<group=2, strides=[2,1], dilations=[1,2], pads=[1,0,0,2]>(x, w, b)",
        {"w": [6, 2, 3, 3], "b": [6]},
        "conv2d 1x4x9x8 6x2x3x3 --stride 2,1 --padding 1,0,0,2 --dilation 1,2 --groups 2 --bias --prepack",
        6 * 4 * 6 * 18,
    ),
    "conv same": (
        "float[1,1,6] x, float[1,1,4] w",
        'y = Conv<auto_pad="SAME_LOWER">(x, w)',
        {},
        "conv1d 1x1x6 1x1x4 --padding 2,1",
        24,
    ),
    "conv integer": (
        "uint8[1,2,4,4,4] x",
        "y = ConvInteger(x, w)",
        {"w": ([3, 2, 2, 2, 2], "b")},
        "conv3d 1x2x4x4x4 3x2x2x2x2 --quant --prepack --dtype uint8,int8",
        3 * 27 * 16,
    ),
    "conv quantized": (
        "uint8[1,2,4,4] x",
        "t = com.microsoft.QLinearAdd(x, s, u, x, s, u, s, u) y = QLinearConv(t, s, u, w, s, z, s, u, b)",
        {"w": ([3, 2, 1, 1], "b"), "b": ([3], "i"), **SCALES},
        "conv2d 1x2x4x4 3x2x1x1 --bias --quant --prepack --dtype uint8,int8,uint8",
        96,
    ),
    "conv transposed": (
        "float[1,4,5,5] x",
        "y = ConvTranspose<group=2, strides=[2,2]>(x, w)",
        {"w": [4, 3, 2, 2]},
        "conv_transpose2d 1x4x5x5 4x3x2x2 --stride 2 --groups 2 --prepack",
        100 * 3 * 4,
    ),
    "gemm": (
        "float[3,2] x, float[3,4] w",
        "y = Gemm<transA=1>(x, w, b)",
        {"b": [1, 4]},
        "dense 2x3 4x3 --bias --x-order 1,0 --w-order 1,0",
        24,
    ),
    "gemm quantized": (
        "uint8[2,3] x",
        "y = com.microsoft.QGemm<transB=1>(x, s, u, w, s, z)",
        {"w": ([4, 3], "b"), **SCALES},
        "dense 2x3 4x3 --quant --prepack --dtype uint8,int8,float32",
        24,
    ),
    "matmul": ("float[7,1,2,3] x, float[5,3,4] w", "y = MatMul(x, w)", {}, "matmul 7x1x2x3 5x3x4", 35 * 24),
    "matmul vector": ("double[2,3] x, double[3] w", "y = MatMul(x, w)", {}, "matmul 2x3 3x1 --dtype float64", 6),
    "matmul integer": (
        "uint8[7,1,2,3] x, uint8[5,3,4] w",
        "y = MatMulInteger(x, w)",
        {},
        "matmul 7x1x2x3 5x3x4 --dtype uint8,uint8,int32",
        35 * 24,
    ),
    "matmul quantized": (
        "uint8[7,5,2,3] x, int8[7,5,3,4] w",
        "y = QLinearMatMul(x, s, u, w, s, z, s, u)",
        SCALES,
        "batch_matmul 35x2x3 35x3x4 --quant --dtype uint8,int8,uint8",
        35 * 24,
    ),
    "dequantized weights": (
        "float[2,3] x",
        "v = DequantizeLinear(w, s, z) y = MatMul(x, v)",
        {"w": ([3, 4], "b"), **SCALES},
        "matmul 2x3 3x4 --prepack",
        24,
    ),
}


@pytest.mark.parametrize(("inputs", "body", "weights", "line", "macs"), CASES.values(), ids=CASES)
def test_an_operator_is_counted(model, inputs, body, weights, line, macs):
    report = data("flops", model(inputs, body, **weights))
    sizes = [form[0] if isinstance(form, tuple) else form for name, form in weights.items() if name in "wb"]
    assert [row["problem"] for row in report["rows"]] == [line]
    assert (report["macs"], report["parameters"], report["uncounted"]) == (macs, sum(map(math.prod, sizes)), [])


def test_weights_in_an_absent_file_are_not_needed_and_shared_ones_count_once(model):
    path = model("float[2,3] x", "t = Transpose(w) h = MatMul(x, w) y = MatMul(h, t)", external=True, w=[3, 40])
    report = data("flops", path)
    assert (report["macs"], report["parameters"]) == (480, 120)


def test_dynamic_inputs_and_shapes_computed_from_them(model):
    body = """
        s = Shape(x) zero = Constant<value = int64 {0}>() rest = Constant<value = int64[2] {-1, 2}>()
        n = Gather(s, zero) m = Unsqueeze<axes=[0]>(n) t = Concat<axis=0>(m, rest)
        sum = Add(x, other) r = Reshape(sum, t) y = MatMul(r, w)
    """
    path = model("float[N,6] x, float[N,6] other", body, opset=11, w=[2, 5])
    assert "'x' has the dynamic shape N x 6: set it with --shape x=" in mistake("flops", path)
    assert data("flops", path, "--shape", "x=4X6")["macs"] == 4 * 3 * 2 * 5
    assert "the inputs are 'x', 'other'" in mistake("flops", path, "--shape", "y=4x6")
    assert "3 axes, but it has 2" in mistake("flops", path, "--shape", "x=4x6x1")
    assert "name and its shape" in mistake("flops", path, "--shape", "4x6")


@pytest.mark.parametrize(
    ("body", "shape", "cause"),
    [
        ("y = Conv(x, w)", "1x5x8x8", "Conv y: x has 5 channels, but w takes 2"),
        ("y = ConvTranspose(x, w)", "1x5x8x8", "ConvTranspose y: x has 5 channels, but w takes 2"),
        ("y = Conv(x, w)", "1x2x2x2", "Conv y: the kernel spans"),
        ("p = MaxPool<kernel_shape=[4,4]>(x) y = Conv(p, w)", "1x2x1x1", "MaxPool p: 1x2x1x1 is smaller"),
        ("p = Flatten(x) y = MatMul(p, m)", "1x2x9x9", "MatMul y: Incompatible dimensions"),
        ("s = Constant<value=int64[2] {1, 128}>() p = Reshape(x, s) y = MatMul(p, m)", "4x2x8x8", "become 1x128"),
    ],
)
def test_a_shape_that_the_model_cannot_take_is_a_mistake(model, body, shape, cause):
    for inputs in ("float[N,C,H,W] x", "float[1,2,8,8] x"):
        path = model(inputs, body, w=[2, 2, 3, 3], m=[128, 3])
        assert cause in mistake("flops", path, "--shape", f"x={shape}")
        assert data("flops", path, "--shape", "x=1x2x8x8")["macs"] > 0


def test_a_fixed_shape_gives_way_to_one_that_the_model_can_take(model):
    path = model("float[1,2,8,8] x", 'y = Conv(x, w) e = Einsum<equation="abcd->a">(y)', w=[3, 2, 3, 3])
    assert data("flops", path, "--shape", "x=4x2x9x9")["macs"] == 4 * 3 * 49 * 18


def test_local_functions_are_counted(model):
    function = '<domain: "local", opset_import: ["": 17]> Square (a) => (b) { b = MatMul(a, a) }'
    assert data("flops", model("float[3,3] x", "y = local.Square(x)", functions=function))["macs"] == 27


def test_what_multiplies_and_is_not_counted_is_named(model):
    body = """
        e = Einsum<equation="ij,jk->ik">(x, x) m = Mul(e, e) counted = MatMul(m, x)
        f = com.microsoft.FusedMatMul(x, x) after = MatMul(f, x)
        y = If(c) <then_branch = a () => (float[3,3] inner) { inner = MatMul(x, x) },
                   else_branch = b () => (float[3,3] same) { same = Identity(x) }>
    """
    path = model("float[3,3] x, bool c", body)
    report = data("flops", path)
    assert report["macs"] == 27
    assert [each["name"] for each in report["uncounted"]] == ["e", "f", "after", "inner"]
    assert "Mul ×1" in report["notes"][-1]
    for form in ("table", "csv"):
        assert all(op in run("flops", path, "--format", form).out for op in ("Einsum", "FusedMatMul"))


@pytest.mark.parametrize(("options", "is_skipped"), [("", False), ("<output_shape=[11]>", True)])
def test_bench_skips_a_transposed_convolution_only_if_it_has_no_line(model, options, is_skipped):
    body = f"t = ConvTranspose{options}(x, w) p = MaxPool<kernel_shape=[2]>(t) a = Conv(p, w) b = Conv(p, w)"
    report = data("bench", model("float[1,2,9] x", body, w=[2, 2, 3]))
    assert [(row["count"], bool(row["skipped"])) for row in report["rows"]] == [(1, is_skipped), (1, False), (2, False)]
    assert report["macs"] == 2 * (2 * 8 * 6) + (0 if is_skipped else 2 * 9 * 6)


def test_a_damaged_model_gets_one_line_or_a_count(model):
    path = model(*CASES["conv quantized"][:2], **CASES["conv quantized"][2])
    whole, pick = path.read_bytes(), random.Random(0)
    for text in (b"", whole[:99], b"not a model"):
        path.write_bytes(text)
        assert "damaged" in mistake("flops", path)
    for _ in range(300):
        at = pick.randrange(len(whole))
        path.write_bytes(whole[:at] + pick.randbytes(1) + whole[at + 1 :])
        result = run("flops", path, "--format", "json")
        assert (result.status, len(result.err.splitlines())) in ((0, 0), (2, 1))


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_the_sample_networks_agree_with_whole_graph_inference(path):
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), data_prop=True).graph
    tensors = (*graph.input, *graph.value_info, *graph.output)
    shapes = {each.name: [axis.dim_value for axis in each.type.tensor_type.shape.dim] for each in tensors}
    products = [node for node in graph.node if node.op_type in ("Conv", "Gemm")]
    macs = sum(math.prod(shapes[n.output[0]] + shapes[n.input[1]]) // shapes[n.output[0]][1] for n in products)
    report = data("flops", path)
    assert (report["macs"], report["uncounted"]) == (macs, [])
    assert "resnet50" not in path.name or macs == 4_089_184_256


def test_a_transformer():
    hub = pytest.importorskip("huggingface_hub")
    try:
        path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    report = data("flops", path, "--shape", "input_ids=2x128")
    weights = 4 * 384 * 384 + 2 * 384 * 1536
    assert report["macs"] == 6 * 2 * (128 * weights + 2 * 128 * 128 * 384)
    assert (report["parameters"], report["uncounted"]) == (6 * weights, [])


SQUEEZE = """
    s = Shape<start=1, end=2>(x) one = Constant<value_ints=[1]>() c = Equal(s, one)
    t = If(c) <then_branch = a () => (float[?,?] v) { v = Squeeze(x, one) },
               else_branch = b () => (float[?,?,?] v) { v = Identity(x) }>
    y = MatMul(t, w)"""
TWO_IFS = """
    c = Constant<value = bool {1}>()
    t = If(c) <then_branch = a () => (float[?,?] v) { v = MatMul(x, w) }, else_branch = b () => (float[?,?] x) {}>
    y = If(c) <then_branch = a () => (float[?,?] v) { v = MatMul(t, u) }, else_branch = b () => (float[?,?] t) {}>"""
POOL = "p = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x) y = Conv(p, w)"
SPREAD = 't = ConvTranspose<strides=[3], auto_pad="SAME_UPPER", output_padding=[1]>(x, w) y = Conv(t, w)'


@pytest.mark.parametrize(
    ("inputs", "body", "weights", "macs"),
    [
        ("float[1,2,5,5] x", POOL, {"w": [4, 2, 1, 1]}, 72),
        ("float[1,1,5] x", SPREAD, {"w": [1, 1, 3]}, 5 * 3 + 13 * 3),
        ("float[2,3] x", "y = MatMul(r, u) r = Relu(m) m = MatMul(x, w)", {"w": [3, 4], "u": [4, 5]}, 64),
        ("float[2,1,3] x", SQUEEZE, {"w": [3, 4]}, 24),
        ("float[2,3] x", TWO_IFS, {"w": [3, 4], "u": [4, 5]}, 64),
    ],
    ids=["ceil mode", "same transposed", "out of order", "squeeze as If", "branches that share a name"],
)
def test_counts_that_onnxs_inference_gets_wrong(model, inputs, body, weights, macs):
    report = data("flops", model(inputs, body, **weights))
    assert (report["macs"], report["uncounted"]) == (macs, [])


def test_data_settles_the_shapes_that_depend_on_it(model, tmp_path):
    path = model("float[n] x", "i = NonZero(x) f = Cast<to=1>(i) unused = MatMul(w, f)", w=[5, 1])
    np.save(file := tmp_path / "x.npy", np.float32([0, 2, 3, 0, 4]))
    assert [each["name"] for each in data("flops", path, "--shape", "x=5")["uncounted"]] == ["unused"]
    assert data("flops", path, "--input", f"x={file}")["macs"] == 15
    assert "'z'" in mistake("flops", path, "--input", f"x={file}", "--input", f"z={file}")
    assert "numpy.save" in mistake("flops", path, "--input", f"x={path}")
    assert "gone.npy" in mistake("flops", path, "--input", f"x={tmp_path / 'gone.npy'}")
    assert "name and a file" in mistake("flops", path, "--input", file)


def test_bench_times_the_whole_model_or_says_why_not(model):
    case = ("float[2,3] x", "unused = MatMul(x, w)")
    notes = data("bench", model(*case, w=[3, 4]), "--threads", "1,2")["notes"]
    assert [note.partition(" ms ")[2] for note in notes] == ["on the CPU with 1 thread.", "on the CPU with 2 threads."]
    (note,) = data("bench", model(*case, external=True, w=[3, 4]))["notes"]
    assert "not timed" in note and "w.bin" in note


def test_an_interrupt_while_the_whole_model_is_timed_is_reported(model, monkeypatch):
    monkeypatch.setattr("dispatch.cli.onnx_runs.median_seconds", mock.Mock(side_effect=KeyboardInterrupt))
    result = run("bench", model("float[2,3] x", "unused = Softmax(x)"))
    assert result.status == 130 and "Interrupted after 1 of 1" in result.out
