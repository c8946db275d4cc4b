"""Benchmark cases, their seeded inputs, and a float64 spot check of any answer."""

from __future__ import annotations

import importlib
import math
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from race import Way
from scoring import Answers, is_ours

X_ZERO, OUT_ZERO = 128, 128  # zero points of the quantized convolutions
SAMPLES = 512


def last(a: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(a, 1, -1))


def first(a: np.ndarray) -> np.ndarray:
    return np.moveaxis(a, -1, 1)


@dataclass(frozen=True)
class Case:
    """One problem. Convolution shapes are channels-first: x is N,C,*S and w is O,I,*K.

    `plain` cases pass ordinary arrays on every call. In the others `w` is a constant
    that each contestant may prepare once, and each uses the data layout it likes best.
    """

    suite: str
    name: str
    op: str  # conv | matmul | correlate
    x: list[int]
    w: list[int]
    dtype: str = "float32"  # "int8" means uint8 data with int8 weights
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    groups: int = 1
    plain: bool = False
    reflect: bool = False  # correlate: same-size output over a mirrored border, not "valid"

    @property
    def rank(self) -> int:
        return len(self.x) - 2

    @property
    def out_shape(self) -> tuple[int, ...]:
        if self.op == "matmul":
            return (*np.broadcast_shapes(self.x[:-2], self.w[:-2]), self.x[-2], self.w[-1])
        if self.op == "correlate":
            return tuple(s if self.reflect else s - k + 1 for s, k in zip(self.x, self.w, strict=True))
        spatial = [
            (s + 2 * self.padding - self.dilation * (k - 1) - 1) // self.stride + 1
            for s, k in zip(self.x[2:], self.w[2:], strict=True)
        ]
        return (self.x[0], self.w[0], *spatial)

    @property
    def depth(self) -> int:
        """Products summed into one output element."""
        if self.op == "matmul":
            return self.x[-1]
        return math.prod(self.w if self.op == "correlate" else self.w[1:])

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.out_shape) * self.depth

    @property
    def scale(self) -> float:
        """A requantization scale that spreads the outputs over the uint8 range."""
        return float(np.float32(40 / (74 * 74 * math.sqrt(self.depth))))

    def inputs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        if self.dtype == "int8":
            return (
                rng.integers(0, 256, self.x, dtype=np.uint8),
                rng.integers(-127, 128, self.w, dtype=np.int8),
                rng.integers(-999, 999, self.w[0], dtype=np.int32),
            )
        x, w, bias = (rng.standard_normal(s) for s in (self.x, self.w, self.w[0]))
        if self.dtype.startswith("int"):  # the whole range, so sums wrap
            limit = np.iinfo(self.dtype).max
            x, w = (rng.integers(-limit, limit, s) for s in (self.x, self.w))
        return x.astype(self.dtype), w.astype(self.dtype), bias.astype(self.dtype)

    def ways(self, contestant: str, threads: int) -> Iterator[Way]:
        for variant, run, result in importlib.import_module(f"contestants.with_{contestant}").ways(self, threads):
            yield variant, run, lambda y, result=result: np.asarray(result(y))[spots(self)]

    def wrong(self, answers: Answers) -> list[str]:
        want = expected(self)
        return [label for label, got in answers.items() if not is_right(self, got, want, is_ours(label))]


def load(path: Path) -> list[Case]:
    cases = []
    for suite, table in tomllib.loads(path.read_text()).items():
        rows = table.pop("cases")
        cases += [Case(suite=suite, name=name, **(table | row)) for name, row in rows.items()]
    return cases


def spots(case: Case) -> tuple[np.ndarray, ...]:
    """Indices of the output elements that get checked, both corners included."""
    size = math.prod(case.out_shape)
    flat = np.r_[0, size - 1, np.random.default_rng(1).integers(0, size, SAMPLES)]
    return np.unravel_index(flat, case.out_shape)


def expected(case: Case) -> np.ndarray:
    """The right values at `spots`. Prepared float convolutions end in bias and ReLU."""
    wraps = case.dtype in ("int32", "int64")
    x, w, bias = (a if wraps else a.astype(np.float64) for a in case.inputs())
    where = list(zip(*spots(case), strict=True))
    if case.op == "matmul":
        batch = case.out_shape[:-2]
        x, w = (np.broadcast_to(a, batch + a.shape[-2:]) for a in (x, w))
        return np.array([x[(*b, i)] @ w[(*b, slice(None), j)] for *b, i, j in where])
    if case.op == "correlate":
        if case.reflect:
            x = np.pad(x, [(k // 2, (k - 1) // 2) for k in case.w], "symmetric")
        windows = np.lib.stride_tricks.sliding_window_view(x, w.shape)
        return np.array([(windows[at] * w).sum() for at in where])
    if case.dtype == "int8":
        x -= X_ZERO
    x = np.pad(x, [(0, 0)] * 2 + [(case.padding, case.padding)] * case.rank)
    values = []
    for n, o, *at in where:
        first = o // (case.w[0] // case.groups) * case.w[1]
        window = [
            slice(p * case.stride, p * case.stride + case.dilation * (k - 1) + 1, case.dilation)
            for p, k in zip(at, case.w[2:], strict=True)
        ]
        values.append((x[(n, slice(first, first + case.w[1]), *window)] * w[o]).sum() + bias[o])
    if case.dtype == "int8":
        return np.clip(np.rint(np.array(values, np.float32) * np.float32(case.scale)) + OUT_ZERO, 0, 255)
    return np.array(values) if case.plain else np.maximum(values, 0)


def is_right(case: Case, got: np.ndarray, want: np.ndarray, ours: bool) -> bool:
    """Peers may round differently; we are held to our own promises."""
    if case.dtype.startswith("int") and (ours or case.op != "conv"):
        return bool((got == want).all())
    error = np.abs(got - want).max()
    if case.dtype == "int8":
        return bool(error <= 1)
    tolerance = {"float16": 1e-3, "float32": 1e-5, "float64": 1e-13}[case.dtype] * (1 if ours else 10)
    return bool(error <= tolerance * np.abs(want).max())
