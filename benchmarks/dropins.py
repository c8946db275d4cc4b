"""Filters and contractions beside their originals, OpenCV and PyTorch, and scikit-image with `patched()`.

Every answer is compared with the original's.
"""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import race
import scoring

TOLERANCE = 1e-4  # of the largest value; integers must be exact
THIRD_PARTIES = {"filters": "opencv", "contractions": "torch"}


class Job(NamedTuple):
    """`code` is an expression over arrays a, b and c. `theirs` is the same for OpenCV or PyTorch."""

    suite: str
    name: str
    code: str
    shapes: list[tuple[int, ...]]
    dtype: str = "float32"
    theirs: str = ""

    def _names(self, contestant: str, threads: int) -> dict[str, Any]:
        peak = 255 if np.dtype(self.dtype).kind == "u" else 1
        arrays = [np.random.default_rng(seed).random(shape) * peak for seed, shape in enumerate(self.shapes)]
        names: dict[str, Any] = dict(zip("abc", (each.astype(self.dtype) for each in arrays), strict=False))
        if contestant == "torch":
            (torch := importlib.import_module("torch")).set_num_threads(threads)
            return {name: torch.from_numpy(each) for name, each in names.items()} | {"np": torch}
        if contestant == "opencv":
            (cv2 := importlib.import_module("cv2")).setNumThreads(threads)
            return names | {"cv2": cv2, "edge": {"borderType": cv2.BORDER_REFLECT}}
        names |= {name: importlib.import_module(f"{contestant}.{name}") for name in ("signal", "ndimage")}
        return names | {"np": sys.modules.get("dispatch", np), "skimage": importlib.import_module("skimage")}

    def ways(self, contestant: str, threads: int) -> Iterator[race.Way]:
        if contestant in ("scipy", "dispatch"):
            code = self.code
        elif self.theirs and contestant == THIRD_PARTIES[self.suite]:
            code = self.theirs
        else:
            return
        names, compiled = self._names(contestant, threads), compile(code, self.name, "eval")
        if self.suite == "patched" and contestant == "dispatch":
            _PATCHED.enter_context(sys.modules["dispatch"].patched())
        yield "", lambda: eval(compiled, names), np.asarray

    def wrong(self, answers: scoring.Answers) -> list[str]:
        return scoring.unlike(answers, "scipy", TOLERANCE if answers["scipy"].dtype.kind == "f" else 0)


def _filter(name: str, code: str, *shapes: tuple[int, ...], **options: str) -> Job:
    return Job("filters", name, code, list(shapes), **options)


def _einsum(name: str, subscripts: str, *shapes: tuple[int, ...], dtype: str = "float32") -> Job:
    call = f"np.einsum({subscripts!r}, {', '.join('abc'[: len(shapes)])}"
    return Job("contractions", name, f"{call}, optimize=True)", list(shapes), dtype, f"{call})")


def _patched(name: str, code: str, *shapes: tuple[int, ...]) -> Job:
    return Job("patched", name, f"skimage.{code}", list(shapes), "float64")


_PATCHED = contextlib.ExitStack()  # its suite comes last, and stays inside
PHOTO, TENSORDOT = (1200, 1600), "np.tensordot(a, b, ([0, 2], [1, 0]))"
JOBS = [
    _filter("gaussian", "ndimage.gaussian_filter(a, 1.5)", PHOTO, theirs="cv2.GaussianBlur(a, (13, 13), 1.5, **edge)"),
    _filter("wide-gaussian", "ndimage.gaussian_filter(a, 8)", PHOTO, theirs="cv2.GaussianBlur(a, (65, 65), 8, **edge)"),
    _filter("box", "ndimage.uniform_filter(a, 5)", PHOTO, theirs="cv2.blur(a, (5, 5), **edge)"),
    _filter("wide-box", "ndimage.uniform_filter(a, 61)", PHOTO, theirs="cv2.blur(a, (61, 61), **edge)"),
    _filter("sobel", "ndimage.sobel(a, 0)", PHOTO, theirs="cv2.Sobel(a, -1, 0, 1, **edge)"),
    _filter("colour", "ndimage.gaussian_filter(a, (2, 2, 0))", (*PHOTO, 3), dtype="uint8"),
    _filter("volume", "ndimage.gaussian_laplace(a, 2)", (90, 130, 150)),
    _filter("audio", "signal.resample_poly(a, 147, 160)", (960_000, 2)),
    _filter("eeg", "signal.filtfilt(b, 1.0, a)", (64, 30_000), (65,), dtype="float64"),
    _filter("spectra", "signal.savgol_filter(a, 21, 3)", (500, 3000), dtype="float64"),
    _filter("room", "signal.oaconvolve(a, b)", (1_000_000,), (8000,)),
    _einsum("values", "bhqk,bkhd->bqhd", (4, 8, 200, 200), (4, 200, 8, 48)),
    _einsum("transforms", "nij,njk->nik", (100_000, 4, 4), (100_000, 4, 4), dtype="float64"),
    _einsum("tucker", "abc,ia,jb->ijc", (40, 50, 70), (150, 40), (120, 50)),
    _einsum("quadratic", "ni,ij,nj->n", (20_000, 64), (64, 64), (20_000, 64), dtype="float64"),
    Job("contractions", "outer-axes", TENSORDOT, [(30, 500, 20), (20, 30, 70)], theirs=TENSORDOT),
    _patched("canny", "feature.canny(a, 2)", (900, 1100)),
    _patched("ssim", "metrics.structural_similarity(a, b, data_range=1)", (900, 1100), (900, 1100)),
    _patched("deconvolve", "restoration.richardson_lucy(a, b / b.sum(), 10)", (600, 800), (7, 7)),
    _patched("spots", "filters.difference_of_gaussians(a, 1.5)", (60, 160, 160)),
]


def main() -> int:
    return scoring.run(__doc__, JOBS, ["scipy", "opencv", "torch"])
