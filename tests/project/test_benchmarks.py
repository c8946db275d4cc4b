"""The comparisons run, and judge answers as they claim to. Nothing here looks at a time."""

import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the harness stops idle contestants, as on Linux")


def run(part, *arguments, tmp_path):
    quickly = ("--rounds", "1", "--budget", "0", "--threads", "1", "--json", tmp_path / "rows.json")
    subprocess.run([sys.executable, BENCHMARKS, part, *arguments, *quickly], check=True, timeout=900)
    return json.loads((tmp_path / "rows.json").read_text())


@pytest.fixture
def scoring(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("scoring")


def test_only_right_answers_make_a_ratio(scoring):
    seconds = {"torch/first": 6.0, "torch/last": 1.0, "dispatch/first": 2.0, "dispatch/last": 3.0}
    assert scoring.speedup(seconds, []) == 0.5
    assert scoring.speedup(seconds, ["torch/last"]) == 3.0
    assert scoring.speedup(seconds, ["dispatch/last"]) is None
    assert scoring.speedup({"torch": 1.0}, []) is None


def test_nan_and_wrapping_differences_are_wrong(scoring):
    answers = {"scipy": np.uint8([1, 200]), "near": np.uint8([0, 200]), "far": np.uint8([255, 200])}
    assert scoring.unlike(answers | {"nan": np.array([np.nan, 200])}, "scipy", 0.01) == ["far", "nan"]


def test_layers_of_both_files_are_checked_and_timed(tmp_path):
    rows = run("layers", "tiny-matmul", "tiny-matmul-f64", "--peers", "numpy", tmp_path=tmp_path)
    assert [row["suite"] for row in rows] == ["tiny", "other-tiny"]
    assert [(set(row["seconds"]), row["wrong"]) for row in rows] == [({"numpy", "dispatch"}, [])] * 2


@pytest.mark.slow
def test_attention_and_norms_agree_with_pytorch(tmp_path):
    pytest.importorskip("torch")
    rows = run("functions", "decoding", "pixels", tmp_path=tmp_path)
    assert [(set(row["seconds"]), row["wrong"]) for row in rows] == [({"torch", "dispatch"}, [])] * 2


@pytest.mark.slow
def test_whole_networks_agree_with_onnx_runtime(tmp_path):
    pytest.importorskip("onnxruntime")
    rows = run("networks", "minilm", "minilm-int8", "--peers", "onnxruntime", tmp_path=tmp_path)
    assert [(set(row["seconds"]), row["wrong"]) for row in rows] == [({"onnxruntime", "dispatch"}, [])] * 2


@pytest.mark.slow
def test_a_training_step_and_the_adjoints_agree_with_pytorch(tmp_path):
    pytest.importorskip("torch")
    rows = run("training", "to-grey", "input-stem", "weight-stem", "radio", "digits", tmp_path=tmp_path)
    assert [(len(row["seconds"]) >= 3, row["wrong"]) for row in rows] == [(True, [])] * 5


@pytest.mark.slow
def test_the_training_example_reaches_its_stated_accuracy():
    pytest.importorskip("sklearn")
    said = subprocess.check_output([sys.executable, BENCHMARKS.parent / "examples/train.py"], text=True, timeout=900)
    assert float(re.search(r"test accuracy ([\d.]+)%", said)[1]) >= 97.5


@pytest.mark.slow
def test_the_drop_ins_agree_with_their_originals(tmp_path):
    rows = run("dropins", "colour", "audio", "tucker", "ssim", "--peers", "scipy", tmp_path=tmp_path)
    assert [(set(row["seconds"]), row["wrong"]) for row in rows] == [({"scipy", "dispatch"}, [])] * 4
