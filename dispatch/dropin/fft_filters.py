"""`scipy.signal`'s fftconvolve and oaconvolve. They name a result, and our `convolve` chooses the method."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from dispatch.calling.operators import as_step, describe, operator
from dispatch.calling.requests import Elsewhere, Request
from dispatch.core import settings
from dispatch.core.arrays import Array, Shape, is_dask, magnitude, phantom
from dispatch.core.dtypes import FLOAT64, at_least_float32
from dispatch.dropin import signal_filters
from dispatch.dropin.recipes import NamedRecipe, request_filter_recipe
from dispatch.lowering import costs
from dispatch.problems import Problem
from dispatch.problems.recipes import UNSERVED

_convolve = as_step(signal_filters.convolve)
_ROUTED_SECONDS = 1.4e-4  # a direct sum that takes longer may lose to our FFT, which only Python can price
_TRANSFORM_GROWTH = 1e15  # more than the sums of any transform can add to the product of two values


class _Convolution(NamedRecipe):
    """Along an axis that is left out and has a kernel for each signal, it makes a call for each."""

    def __init__(self, op: str, x: Array, w: Array, options: dict[str, Any]) -> None:
        super().__init__(op, options)
        self._mode, everywhere = options["mode"], range(x.ndim)
        axes = everywhere if options["axes"] is None else normalize_axis_tuple(options["axes"], x.ndim)
        if x.ndim != w.ndim or self._mode not in ("full", "same", "valid"):
            raise ValueError("unlike ranks, or an unknown mode")
        if not any(min(x.shape[axis], w.shape[axis]) > 1 for axis in axes):
            raise ValueError("SciPy only multiplies these")
        self._batch = [axis for axis in everywhere if axis not in axes and min(x.shape[axis], w.shape[axis]) > 1]
        self._count, self._kernel = math.prod(w.shape[axis] for axis in self._batch), self._one(w.shape)
        types = (at_least_float32(each.dtype) if each.dtype.kind in "fc" else FLOAT64 for each in (x, w))
        self.dtype = self.sum_type = np.result_type(*types)
        self._tame_product = float(np.finfo(self.dtype).max) / _TRANSFORM_GROWTH
        self._is_strict = settings.current().precision == "strict"
        self._mac_seconds = (6 if self.dtype.kind == "c" else 1.5) / costs.peak_macs(self.dtype)

    def _one(self, shape: Shape) -> Shape:
        return tuple(1 if axis in self._batch else size for axis, size in enumerate(shape))

    def _extent(self, x: Shape) -> Shape:
        if self._mode == "same":
            return x
        pairs = zip(x, self._kernel, strict=True)
        return tuple(size + taps - 1 if self._mode == "full" else abs(size - taps) + 1 for size, taps in pairs)

    def shape(self, x: Shape, w: Shape) -> Shape:
        return tuple(x[axis] if axis in self._batch else size for axis, size in enumerate(self._extent(self._one(x))))

    def macs(self, x: Shape, w: Shape) -> int:
        is_swapped = self._mode != "same" and math.prod(w) > math.prod(x)
        return math.prod(self.shape(x, w)) * math.prod(self._one(x if is_swapped else w))

    def _fits(self, x: Shape, w: Shape) -> bool:
        if self._batch and any(x[axis] != w[axis] for axis in self._batch):
            return False
        return self._mode != "valid" or all(map(int.__ge__, x, w)) or all(map(int.__le__, x, w))

    def saving(self, x: Array, w: Array) -> float:
        if not self._fits(x.shape, w.shape):
            return UNSERVED
        if self._is_strict:
            return 1e-6
        signal = self._one(x.shape)
        points = math.prod([size + taps - 1 for size, taps in zip(signal, self._kernel, strict=True)])
        transforms = points * math.log2(points) * (4e-10 + 8e-11 * self.dtype.itemsize)
        direct = 4e-6 + math.prod(self._extent(signal)) * w.size / self._count * self._mac_seconds
        is_routed = direct < _ROUTED_SECONDS and self.dtype.kind != "c" and x.size >= w.size
        each = direct if is_routed else min(direct, 1e-4 + 0.7 * transforms)
        return float(4e-5 + self._count * (transforms - each) - 1.5 * costs.PLANNING_SECONDS * (not is_routed))

    def main_step(self, x: Array, w: Array) -> Problem:
        first = tuple(slice(1 if axis in self._batch else None) for axis in range(x.ndim))
        return describe(_convolve, x[first], phantom(self._kernel, self.dtype), self._mode).binding.problem

    def ours(self, x: Array, w: Array, state: Array, out: Array, impl: str | None) -> Any:
        w = w.astype(self.dtype, copy=False)
        if not self._batch:
            return _convolve(x, w, self._mode, impl=impl)
        result, where = np.empty(self.shape(x.shape, w.shape), self.dtype), [slice(None)] * x.ndim
        for place in np.ndindex(*(x.shape[axis] for axis in self._batch)):
            for axis, at in zip(self._batch, place, strict=True):
                where[axis] = slice(at, at + 1)
            result[*where] = _convolve(x[*where], w[*where], self._mode, impl=impl)
        return result

    def theirs_if_sound(self, x: Array, w: Array, state: Array, out: Array) -> Any:
        is_tame = magnitude(x) * magnitude(w) < self._tame_product
        if is_tame or not self._fits(x.shape, w.shape):
            return self.theirs(x, w, state, out)
        return self.ours(x, w, state, out, None)


def _request(op: str, in1: Any, in2: Any, mode: Any, axes: Any, impl: Any) -> Request | Elsewhere:
    request = request_filter_recipe(_Convolution, op, impl, in1=in1, in2=in2, mode=mode, axes=axes)
    if is_dask(in1) and isinstance(request, Elsewhere) and request.args:
        _, recipe, _, w, *_ = request.args
        if recipe._batch:
            raise TypeError(f"{op} cannot stay lazy with a kernel for each signal: pass the input's compute()")
        request.function = functools.partial(signal_filters.convolve, impl=impl)
        request.args = (in1, w.astype(recipe.dtype), mode)
    return request


@operator("signal.fftconvolve", operands=2, has_original=True, has_recipe=True)
def fftconvolve(
    in1: Array, in2: Array, mode: str = "full", axes: Any = None, *, impl: str | None = None
) -> Request | Elsewhere:
    """`scipy.signal.fftconvolve` by any method, with NaN and Inf kept local. `impl` forces an implementation.

    The inputs have one rank. Sizes N and M give N + M - 1 in mode "full", N in "same" and N - M + 1 in "valid".

    >>> dispatch.signal.fftconvolve([1.0, 2.0, 3.0], [1.0, 10.0]).round(6)
    array([ 1., 12., 23., 30.])
    """
    return _request("signal.fftconvolve", in1, in2, mode, axes, impl)


@operator("signal.oaconvolve", operands=2, has_original=True, has_recipe=True)
def oaconvolve(
    in1: Array, in2: Array, mode: str = "full", axes: Any = None, *, impl: str | None = None
) -> Request | Elsewhere:
    """`scipy.signal.oaconvolve` by any method, with NaN and Inf kept local. `impl` forces an implementation.

    The inputs have one rank. Sizes N and M give N + M - 1 in mode "full", N in "same" and N - M + 1 in "valid".

    >>> dispatch.signal.oaconvolve([1.0, 2.0, 3.0], [1.0, 10.0]).round(6)
    array([ 1., 12., 23., 30.])
    """
    return _request("signal.oaconvolve", in1, in2, mode, axes, impl)
