"""Tuning, profiles, the command, the drop-in modules and the manual, on CuPy arrays."""

import json

import cupy
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from test_on_cupy import on_cpu, whole_numbers

import dispatch
import dispatch.ndimage
import dispatch.signal
from dispatch.cli.main import main
from support.manual import ROOT, run_examples


def test_the_manual():
    names = run_examples(ROOT / "docs" / "gpu.md")
    assert isinstance(names["y"], cupy.ndarray)


def test_a_tuned_choice_is_stored_and_right(tmp_path, monkeypatch):
    monkeypatch.setenv("DISPATCH_CACHE_DIR", str(tmp_path))
    x, w, bias = (whole_numbers(*shape, dtype="f2") for shape in ((1, 8, 6, 6), (8, 8, 3, 3), (8,)))
    arrays = cupy.asarray(x), dispatch.prepack(cupy.asarray(w)), cupy.asarray(bias)
    tuned = dispatch.tune(dispatch.conv2d, *arrays)
    timed = {each.name for each in tuned.candidates if each.refusal is None and each.seconds > 0}
    assert {"cudnn.auto", "cudnn.graph", "cuda.direct"} <= timed
    again = dispatch.explain(dispatch.conv2d, *arrays)
    assert (again.chosen, again.source) == (tuned.chosen, "stored")
    assert np.array_equal(dispatch.conv2d(*arrays).get(), on_cpu(dispatch.conv2d, x, w, bias))


def test_a_profile_counts_and_times():
    a = cupy.asarray(whole_numbers(4, 8))
    with dispatch.profile() as profile:
        dispatch.softmax(dispatch.matmul(a, a.T))
    assert [(call.impl, call.macs) for call in profile.calls] == [("cublas.gemm", 128), ("cuda.softmax", 0)]
    assert all(call.seconds > 0 for call in profile.calls)


def test_info_names_the_gpu_and_the_libraries(capsys):
    assert not main(["info"])
    text = capsys.readouterr().out
    assert all(word in text for word in ("sm_", "cuDNN 9.", "cuBLAS 1", "NVRTC 1"))


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("conv2d 1x8x6x6 8x8x3x3 --bias --activation relu", {"cudnn.auto", "cudnn.graph", "cuda.direct"}),
        ("dense 4x16 8x16 --dtype int8 --quant --prepack", {"cuda.gemm"}),
    ],
)
def test_bench_checks_and_times_each_candidate(capsys, line, names):
    assert not main(["bench", *line.split(), "--device", "cuda", "--format", "json"])
    (row,) = json.loads(capsys.readouterr().out)["rows"]
    assert names <= {each["name"] for each in row["candidates"] if each["refusal"] is None and each["seconds"] > 0}
    refusals = {each["name"]: each["refusal"] for each in row["candidates"]}
    assert "cudnn.direct" not in refusals or refusals["cudnn.direct"].startswith("cuDNN answers")


@pytest.mark.parametrize(
    ("ours", "original", "x", "w", "options"),
    [
        (dispatch.signal.convolve2d, scipy.signal.convolve2d, (9, 8), (3, 2), {"mode": "same"}),
        (dispatch.signal.correlate2d, scipy.signal.correlate2d, (9, 8), (2, 3), {"mode": "full"}),
        (dispatch.signal.convolve, scipy.signal.convolve, (5, 6, 7), (2, 3, 2), {"mode": "valid"}),
        (dispatch.signal.correlate, scipy.signal.correlate, (9, 8), (2, 3), {"mode": "same"}),
        (dispatch.correlate, np.correlate, (20,), (4,), {}),
        (dispatch.ndimage.convolve, scipy.ndimage.convolve, (9, 8), (3, 2), {"mode": "reflect"}),
    ],
)
def test_the_drop_in_filters(ours, original, x, w, options):
    x, w = whole_numbers(*x), whole_numbers(*w)
    result, expected = ours(cupy.asarray(x), cupy.asarray(w), **options), original(x, w, **options)
    assert result.dtype == expected.dtype
    assert np.array_equal(result.get(), expected)
