"""The tests that ship inside NumPy and SciPy pass on our functions. `pytest -s` shows what ran their calls."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

SIGNAL = ("Convolve", "Convolve2d", "Correlate", "CorrelateReal", "CorrelateComplex", "Correlate2d")
TARGETS = [
    "numpy._core.tests.test_multiarray::TestMatmul",  # which inherits MatmulCommon
    "numpy._core.tests.test_numeric::TestCorrelate",
    "numpy._core.tests.test_numeric::TestConvolve",
    *(f"scipy.signal.tests.test_signaltools::Test{name}" for name in SIGNAL),
    "scipy.ndimage.tests.test_filters",
]


@pytest.mark.slow
def test_their_tests_pass():
    plugins = ["-p", "tests.dropin.substitute", "-p", "no:cacheprovider"]
    keywords = "(matmul or correlate or convolve or test_extend) and not large_array"  # that one takes over 4 GB
    selection = ["--pyargs", *TARGETS, "-k", keywords]
    command = [sys.executable, "-m", "pytest", "-q", "--assert=plain", *plugins, *selection]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr[-2000:]
    counts = json.loads(re.search(r"^calls: (.*)", run.stdout, re.MULTILINE)[1])
    print(run.stdout.splitlines()[-1], counts)
    assert counts.keys() == {"matmul", "numpy", "signal", "ndimage"}
    for ran in counts.values():
        assert sum(ran.get(family, 0) for family in ("native", "scipy", "mkl", "cblas")) > sum(ran.values()) / 3
