"""NumPy's own matmul and correlate."""

from collections.abc import Iterator

import numpy as np

from cases import Case
from race import Way


def ways(case: Case, threads: int) -> Iterator[Way]:
    x, w, _ = case.inputs()
    if case.op == "matmul" and case.dtype in ("float32", "float64"):
        yield "", lambda: np.matmul(x, w), np.asarray
    elif case.op == "matmul" and case.flops < 3e8:  # larger ones take seconds
        dtype = np.int32 if case.dtype == "int8" else None
        yield "", lambda: np.matmul(x, w, dtype=dtype), np.asarray
    elif case.op == "correlate" and x.ndim == 1:
        yield "", lambda: np.correlate(x, w), np.asarray
