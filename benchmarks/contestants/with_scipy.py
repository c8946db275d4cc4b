"""SciPy's direct, FFT and overlap-add filters."""

from collections.abc import Iterator

import numpy as np
from scipy import fft, ndimage, signal

from cases import Case
from race import Way


def ways(case: Case, threads: int) -> Iterator[Way]:
    if case.op != "correlate":
        return
    x, w, _ = case.inputs()
    if case.reflect:
        yield "ndimage", lambda: ndimage.correlate(x, w), np.asarray
        return

    def overlap_add() -> np.ndarray:
        with fft.set_workers(threads):
            return signal.oaconvolve(x, np.flip(w), mode="valid")

    yield "auto", lambda: signal.correlate(x, w, mode="valid"), np.asarray
    yield "oa", overlap_add, np.asarray
    if w.size <= 256:
        valid = tuple(slice(k // 2, k // 2 + s) for k, s in zip(w.shape, case.out_shape, strict=True))
        yield "ndimage", lambda: ndimage.correlate(x, w), lambda y: y[valid]
