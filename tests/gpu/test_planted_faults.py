"""The stand-in notices the faults that it is there to find. This needs the sanitizer that run.sh preloads."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import sys
from on_host import device

device.install()
import cupy, numpy as np, dispatch
from dispatch.cuda import compiler

right, wrong = sys.argv[1:]
text = compiler._text("tiled.cu")
assert right in text
compiler._text = lambda file: text.replace(right, wrong)
a = np.random.default_rng(0).integers(-3, 4, (35, 35)).astype(np.float32)
result = dispatch.matmul(cupy.asarray(a), cupy.asarray(a), impl="cuda").get()
print(*device.faults, "right" if np.array_equal(result, a @ a) else "a wrong answer")
"""


@pytest.mark.parametrize(
    ("right", "wrong", "symptom"),
    [
        ("share(side ^ 1);\n        __syncthreads();", "share(side ^ 1);", "a wrong answer"),
        ("lesser<index_t>(XSlice::line(i), last_row)", "XSlice::line(i)", "heap-buffer-overflow"),
        ("if (part) __syncthreads();", "if (thread) __syncthreads();", "a barrier that only some threads reach"),
    ],
    ids=["missing barrier", "read past the end", "divergent barrier"],
)
def test_it_is_caught(right, wrong, symptom):
    here = Path(__file__).parent
    program = f"import sys; sys.path += {[str(here), str(here.parents[1])]}\n{PROGRAM}"
    done = subprocess.run([sys.executable, "-c", program, right, wrong], capture_output=True, text=True)
    assert symptom in done.stdout + done.stderr
