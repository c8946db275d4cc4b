"""Large kernels through `scipy.fft`. NaN and Inf land where a plain sum puts them, and integers stay exact."""

from __future__ import annotations

import importlib
import math
from typing import Any, TypeVar

import numpy as np

from dispatch.core.arrays import Array, Padding, Shape, magnitude
from dispatch.core.dtypes import FLOAT64, INT64, DType, is_integer
from dispatch.core.errors import Declined
from dispatch.lowering.epilogue import finish
from dispatch.lowering.outliers import Convolve, add_outliers, mark_non_finite
from dispatch.lowering.overlap_save import Shapes, choose_blocks, convolve
from dispatch.problems import ConvProblem, FilterProblem
from dispatch.problems.implementation import Arguments, Bid, Cost, Implementation, Parameters, Plan

Sliding = TypeVar("Sliding", ConvProblem, FilterProblem)

_EPSILON = float(np.finfo(np.float64).eps)
_MOST_SPECTRUM_BYTES = 1 << 28
_LEAST_LIMIT = 1e6  # below it the weights are what is huge, and ordinary inputs would count as outliers


def _exact_sums(x: Array, w: Array, in_double: Convolve, points: int) -> Array:
    """Sums of integers, modulo 2**64. Operands too large for one transform are split into halves that are not."""
    x_peak, w_peak = magnitude(x), magnitude(w)
    # The error is at most the two Euclidean norms times a few roundings per level.
    error = x_peak * w_peak * math.sqrt(points * w[0, 0].size) * w.shape[1] * 8 * _EPSILON * math.log2(2 * points)
    if error < 0.5:
        return np.rint(in_double(x, w)).astype(INT64)
    larger, shift = (x, x_peak.bit_length() // 2) if x_peak > w_peak else (w, w_peak.bit_length() // 2)
    if shift == 0:
        raise Declined("Rounding errors could change these integer sums.")
    high, low = (
        _exact_sums(*((part, w) if x_peak > w_peak else (x, part)), in_double, points)
        for part in (larger >> shift, larger & ((1 << shift) - 1))
    )
    return (high << shift) + low


def _finite_part(values: Array) -> tuple[Array, float]:
    """Real values with zeros for NaN and Inf, and their magnitude."""
    if math.isfinite(peak := magnitude(values)) or values.dtype.kind == "c":
        return values, peak
    return _finite_part(np.where(np.isfinite(values), values, 0))


class _Sums:
    """Dense sums for `x` of N, C, spatial and a reversed `w` of O, I, spatial."""

    def __init__(self, problem: Sliding, x: Shape, w: Shape, padding: Padding, edge: dict[str, Any] | None) -> None:
        """`edge` holds `numpy.pad`'s keywords, unless the padding is zeros."""
        self.threads, self.sum_type, self.outer, self.edge = problem.threads, problem.sum_type, None, edge or {}
        if edge or any(max(pair) >= taps for pair, taps in zip(padding, w[2:], strict=True)):
            self.outer = ((0, 0), (0, 0), *padding)
            x, padding = tuple(map(sum, zip(x, map(sum, self.outer), strict=True))), ((0, 0),) * len(padding)
        self.pads = isinstance(problem, ConvProblem) or problem.multiplies_padding
        self.shapes = Shapes(x, w, padding)
        self.blocks = choose_blocks(self.shapes, FLOAT64 if is_integer(self.sum_type) else self.sum_type, self.threads)

    @property
    def seconds(self) -> float:
        passes = 1 + (self.outer is not None) + 3 * is_integer(self.sum_type)
        return 8e-5 + self.blocks.seconds + passes * math.prod(self.shapes.x) * self.sum_type.itemsize * 1e-10

    def _convolve(self, x: Array, w: Array, dtype: DType = FLOAT64, out: Array = None) -> Array:
        if out is None or out.dtype != dtype or out.shape != self.shapes.out:
            out = np.empty(self.shapes.out, dtype)
        convolve(x, w, self.shapes.padding, self.blocks, out)
        return out

    def __call__(self, x: Array, w: Array, multiplied: Array, out: Array) -> Array:
        """The sums, in `out` if it fits. `multiplied` marks the weights that take part; None is all."""
        if is_integer(self.sum_type):
            x, w = (each if each.dtype.kind != "b" else each.view(np.uint8) for each in (x, w))
        else:
            x, w = (each if each.dtype.char in "fdFD" else each.astype(self.sum_type) for each in (x, w))
        if self.outer is not None:
            x = np.pad(x.astype(self.sum_type) if "constant_values" in self.edge else x, self.outer, **self.edge)
        if is_integer(self.sum_type):
            return _exact_sums(x, w, self._convolve, self.blocks.points).astype(self.sum_type, copy=False)
        return self._float_sums(x, w, np.broadcast_to(True, w.shape) if multiplied is None else multiplied, out)

    def _float_sums(self, x: Array, w: Array, multiplied: Array, out: Array) -> Array:
        finite_w, w_peak = _finite_part(w)
        # Up to this magnitude of x, no step of a transform can overflow. It is NaN for complex weights that are.
        limit = float(np.finfo(self.sum_type).max) / ((1 + w_peak) * self.blocks.points**2 * w[0].size) - 1
        if finite_w is w and magnitude(x) < limit:
            return self._convolve(x, w, self.sum_type, out)
        if finite_w is w and limit > _LEAST_LIMIT and self.sum_type.kind != "c":
            outliers = ~(abs(x) < min(limit, float(np.finfo(x.dtype).max)))
            sums = self._convolve(np.where(outliers, 0, x), w, self.sum_type, out)
            add_outliers(sums, x, outliers, w, multiplied, self.shapes, self.threads)
            return sums
        finite_x, x_peak = _finite_part(x)
        if not x_peak < limit:
            raise Declined("A transform could overflow on these values, or they are complex and not finite.")
        sums = self._convolve(finite_x, finite_w, self.sum_type, out)
        mark_non_finite(sums, x, w, multiplied, self.pads, self._convolve)
        return sums


def _least_cost(problem: ConvProblem | FilterProblem) -> Cost:
    """Two transforms, and for a layer one product of spectra for each pair of channels."""
    inputs = problem.w.shape[1] if isinstance(problem, ConvProblem) else 1
    return Cost(1.4e-4, per_output=(2e-9 + inputs * 1e-9) / problem.threads)


class _Fft(Implementation[Sliding]):
    name = "scipy.fft"

    def sums(self, problem: Sliding) -> _Sums:
        raise NotImplementedError

    def version(self) -> str:
        return f"SciPy {importlib.import_module('scipy').__version__}"

    def absence(self) -> str | None:
        try:
            importlib.import_module("scipy.fft")
        except (ImportError, RuntimeError) as error:  # the second, once the main thread has ended
            return f"SciPy's FFT cannot be imported: {error}."
        return None

    def refusal(self, problem: Sliding) -> str | None:
        return self.type_refusal(problem)

    def type_refusal(self, problem: Sliding) -> str | None:
        """One that holds at every size."""
        if problem.sum_type.char not in "fdFDbBhHiIlLqQ":
            return f"It has no transform for sums of {problem.sum_type}."
        if problem.precision == "strict" and not is_integer(problem.sum_type):
            return 'precision="strict" allows plain sums only.'
        return None

    def estimate(self, problem: Sliding) -> float:
        return max(self.sums(problem).seconds, _least_cost(problem).seconds(problem))

    def bid(self, problem: Sliding, parameters: Parameters) -> Bid | None:
        return None if self.type_refusal(problem) else Bid(_least_cost(problem))


class ConvFft(_Fft[ConvProblem]):
    problem_type = ConvProblem

    def sums(self, problem: ConvProblem) -> _Sums:
        spans = ((taps - 1) * gap + 1 for taps, gap in zip(problem.kernel, problem.dilation, strict=True))
        return _Sums(problem, problem.x.shape, (*problem.w.shape[:2], *spans), problem.padding, None)

    def type_refusal(self, problem: ConvProblem) -> str | None:
        if problem.epilogue.quant:
            return "It has no zero points or scales."
        if max(problem.kernel) == 1:
            return "A kernel of one tap leaves nothing to transform."
        return super().type_refusal(problem)

    def refusal(self, problem: ConvProblem) -> str | None:
        if (reason := self.type_refusal(problem)) or problem.is_empty:
            return reason
        if max(map(max, problem.padding)) * max(problem.stride + problem.dilation) > 1 << 24:
            return "It would fill in all the padding and the gaps, which are too wide."
        sums = self.sums(problem)
        pairs = problem.w.shape[0] * problem.w.shape[1]
        largest = max(pairs * sums.blocks.points, math.prod(sums.shapes.out)) * problem.sum_type.itemsize
        if largest > _MOST_SPECTRUM_BYTES + 4 * problem.bytes:
            return f"It would need {largest >> 20} MB for the spectra of the weights or the sums between strides."
        return None

    def plan(self, problem: ConvProblem, parameters: Parameters) -> Plan:
        sums, is_dilated = self.sums(problem), max(problem.dilation) > 1
        taps: Any = (..., *(slice(None, None, -gap) for gap in problem.dilation))
        kept = (..., *(slice(None, None, step) for step in problem.stride))
        multiplied = np.zeros(sums.shapes.w, bool) if is_dilated else None
        if multiplied is not None:
            multiplied[taps] = True

        def run(arguments: Arguments) -> None:
            w = np.zeros(sums.shapes.w, arguments.w.dtype)
            w[taps] = arguments.w
            with np.errstate(all="ignore"):
                dense = sums(arguments.x, w, multiplied, arguments.out)
            finish(problem, dense if dense is arguments.out else dense[kept], arguments)

        return run


class FilterFft(_Fft[FilterProblem]):
    problem_type = FilterProblem

    def sums(self, problem: FilterProblem) -> _Sums:
        filter = problem.filter
        edge: dict[str, Any] = {"mode": filter.pad_mode} if filter.pad_mode != "constant" else {}
        if filter.boundary == "constant" and filter.fill != 0:
            edge = {"constant_values": filter.fill}
        return _Sums(problem, (1, 1, *problem.x.shape), (1, 1, *filter.kernel), filter.padding, edge)

    def type_refusal(self, problem: FilterProblem) -> str | None:
        if problem.filter.is_ndimage and is_integer(problem.out.dtype):
            return "Its rounding errors would change which way ndimage's integer results are truncated."
        if problem.filter.sums_directly and problem.precision != "fast" and not is_integer(problem.sum_type):
            return 'The original sums directly, so this call does too below precision="fast".'
        return super().type_refusal(problem)

    def plan(self, problem: FilterProblem, parameters: Parameters) -> Plan:
        sums, filter = self.sums(problem), problem.filter

        def run(arguments: Arguments) -> None:
            w, out, multiplied = arguments.w.reshape(sums.shapes.w), arguments.out[None, None], None
            if not filter.flipped:
                w = np.flip(w.conj() if w.dtype.kind == "c" else w)
            with np.errstate(all="ignore"):
                if filter.skips_tiny_weights:
                    multiplied = abs(w.astype(problem.sum_type)) > _EPSILON
                    w = np.where(multiplied, w, 0)
                result = sums(arguments.x[None, None], w, multiplied, out)
                if result is not out:
                    out[...] = result

        return run


IMPLEMENTATIONS = (ConvFft(), FilterFft())
