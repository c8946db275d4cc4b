"""OpenCV's filter2D."""

from collections.abc import Iterator

import cv2

from cases import Case
from race import Way


def ways(case: Case, threads: int) -> Iterator[Way]:
    if case.op == "correlate" and len(case.x) == 2:
        cv2.setNumThreads(threads)
        x, w, _ = case.inputs()
        rows, columns = case.out_shape
        options = {"anchor": (-1, -1) if case.reflect else (0, 0), "borderType": cv2.BORDER_REFLECT}
        yield "", lambda: cv2.filter2D(x, -1, w, **options), lambda y: y[:rows, :columns]
