"""The example, on the real weights."""

import re

import numpy as np
import pytest

classify = pytest.importorskip("classify", reason="the example's packages are not installed")

# None of them is used for calibration.
PHOTOGRAPHS = (
    *("chelsea.png", "camera.png", "clock_motion.png", "coins.png", "brick.png", "grass.png", "gravel.png"),
    *("hubble_deep_field.jpg", "ihc.png", "moon.png", "page.png", "retina.jpg"),
)

pytestmark = pytest.mark.slow  # it downloads a network


@pytest.fixture(scope="module")
def weights():
    try:
        return classify.load_weights("resnet18")
    except OSError as error:
        pytest.skip(f"the weights cannot be downloaded: {error}")


def pytorch_logits(weights, images):
    """The unfolded network, written apart from the example's."""
    torch = pytest.importorskip("torch")
    functional, state = torch.nn.functional, {name: torch.tensor(values) for name, values in weights.items()}

    def unit(x, conv, norm, stride):
        w = state[f"{conv}.weight"]
        statistics = (state[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(functional.conv2d(x, w, None, stride, w.shape[-1] // 2), *statistics)

    x = functional.max_pool2d(unit(torch.tensor(images).permute(0, 3, 1, 2), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in sorted({name[:8] for name in state if name.startswith("layer")}):
        y, stride = x, 2 if block in ("layer2.0", "layer3.0", "layer4.0") else 1
        count = 2 + (f"{block}.conv3.weight" in state)
        for i in range(1, count + 1):
            y = unit(y.relu(), f"{block}.conv{i}", f"{block}.bn{i}", stride if i == count - 1 else 1)
        if f"{block}.downsample.0.weight" in state:
            x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).relu()
    return functional.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"]).numpy()


def test_logits_are_pytorchs(weights):
    images = classify.load_image(classify.sample("chelsea.png"))[None]
    expected = pytorch_logits(weights, images)
    np.testing.assert_allclose(classify.ResNet(weights)(images), expected, rtol=0, atol=1e-4 * abs(expected).max())


def test_it_sees_a_cat(weights, capsys):
    classify.main([])
    assert re.match(r"chelsea.png: .* ms in float32\n.*% .*cat\n(.*%.*\n){4}$", capsys.readouterr().out)


def test_int8_keeps_the_float_answer_in_its_top_three(weights, capsys):
    classify.main(["--int8", *(str(classify.sample(name)) for name in PHOTOGRAPHS)])
    assert capsys.readouterr().out.endswith("of 12, and in its top three on 12\n")


@pytest.mark.parametrize("arguments", [["missing.png"], [__file__], ["--weights", __file__]])
def test_a_wrong_file_is_named_in_one_line(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        classify.main(arguments)
    (line,) = capsys.readouterr().err.splitlines()
    assert arguments[-1] in line
