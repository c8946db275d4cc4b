"""The resamplers of `scipy.signal`: upfirdn, resample_poly and decimate."""

from __future__ import annotations

import functools
import importlib
import math
from operator import index
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from dispatch.bindings.native import lib
from dispatch.calling.operators import describe, operator
from dispatch.calling.requests import Elsewhere, Request
from dispatch.core.arrays import Array, Shape, phantom, real_pairs
from dispatch.core.dtypes import FLOAT32, FLOAT64, DType, native_order
from dispatch.dropin.recipes import NamedRecipe, request_filter_recipe
from dispatch.dropin.steps import resample
from dispatch.lowering.originals import original
from dispatch.problems import Problem, Resampling
from dispatch.problems.recipes import Overlap

_BOUNDARIES = {"constant": "constant", "edge": "nearest", "wrap": "wrap", "symmetric": "reflect", "reflect": "mirror"}
_BACKGROUNDS: dict[str, Any] = {"mean": np.mean, "median": np.median, "minimum": np.min, "maximum": np.max}
_MOST_TAPS = 1 << 24  # and the largest factor
_LONGEST_FLOAT32_SUM = 4 * int(lib.DSP_FILTER_CHAIN)  # a chain in each lane of the narrowest vector
_MOST_AXES = 1 + int(lib.DSP_GROUP_AXES)


@functools.lru_cache(maxsize=16)
def _low_pass(taps: int, rate: int, window: Any) -> Array:
    return importlib.import_module("scipy.signal").firwin(taps, 1.0 / rate, window=window)


def _ratio(options: dict[str, Any]) -> tuple[int, int]:
    up, down = int(options["up"]), int(options["down"])
    if (up, down) != (options["up"], options["down"]) or min(up, down) < 1:
        raise ValueError("factors that are not whole and positive")
    return up, down


class _Resampler(NamedRecipe):
    """Spread out by `up`, filter, and keep every `down`th value. The filter is `w`, or else `designed`."""

    def __init__(
        self,
        op: str,
        x: Array,
        weights: Array,
        options: dict[str, Any],
        ratio: tuple[int, int],
        edge: tuple[str, Any] = ("constant", 0),
        *,
        is_designed: bool = False,
        is_centred: bool = False,
    ) -> None:
        """`is_centred` scales the weights by `up`, and undoes their delay."""
        super().__init__(op, options)
        (up, down), (mode, fill), axis = ratio, edge, normalize_axis_index(index(options["axis"]), x.ndim)
        self._background, self._is_complex = _BACKGROUNDS.get(mode) if is_centred else None, x.dtype.kind == "c"
        is_averaged = self._background is not None and mode in ("mean", "median") and x.dtype.kind in "iu"
        self._x_type = FLOAT64 if is_averaged else x.dtype
        self.dtype = np.result_type(weights.dtype, self._x_type, FLOAT32)
        boundary = "constant" if self._background else _BOUNDARIES[mode]
        if weights.ndim != 1 or weights.dtype.kind == "c" or x.ndim + self._is_complex > _MOST_AXES:
            raise ValueError("no real filter, or too many axes")
        if max(len(weights), up, down) > _MOST_TAPS or (self._is_complex and fill) or isinstance(fill, str):
            raise ValueError("factors that are too large, or a fill value for one part alone")
        if (boundary != "constant" and x.shape[axis] == 1) or (self._background and x.dtype.kind == "b"):
            raise ValueError("an edge that SciPy treats in a way of its own")
        delay = (len(weights) - 1) // 2
        if is_centred and len(weights) - delay < up:
            raise ValueError("a window so short that SciPy lengthens it")
        self._gain, self._lead = (up, down - delay % down) if is_centred else (1, 0)
        first, more = (
            (delay + self._lead) // down if is_centred else 0,
            len(weights) - up if op.endswith("upfirdn") else 0,
        )
        self._resampling = Resampling(axis, boundary, float(fill), up, down, first, more)
        self._taps, self._depth = len(weights), -(-(self._lead + len(weights)) // up)
        self._real = np.finfo(self.dtype).dtype if self._depth <= _LONGEST_FLOAT32_SUM else FLOAT64
        self.sum_type = np.promote_types(self._real, self.dtype)
        self._designed = self._phases(weights) if is_designed else None
        self.lists_w_first = op.endswith("upfirdn")

    def _phases(self, weights: Array) -> Array:
        """SciPy pads with the same zeros, and multiplies them too."""
        padded = np.zeros(self._depth * self._resampling.up, self._real)
        padded[self._lead : self._lead + self._taps] = weights if self._gain == 1 else weights * self._gain
        return np.ascontiguousarray(padded.reshape(self._depth, -1).T[:, ::-1])

    def shape(self, x: Shape, w: Shape) -> Shape:
        axis = self._resampling.axis
        return (*x[:axis], self._resampling.outputs(x[axis]), *x[axis + 1 :])

    def macs(self, x: Shape, w: Shape) -> int:
        return math.prod(self.shape(x, w)) * -(-self._taps // self._resampling.up)

    def saving(self, x: Array, w: Array) -> float:
        return float(2e-6 + x.size * self._taps / self._resampling.down * 7e-10)

    def main_step(self, x: Array, w: Array) -> Problem:
        x = phantom(x.shape, self._x_type) if self._background else x
        phases = phantom((self._resampling.up, self._depth), self._real)
        return describe(resample, real_pairs(x) if self._is_complex else x, phases, self._resampling).binding.problem

    def _resampled(self, x: Array, phases: Array) -> Array:
        sums = resample(real_pairs(x) if self._is_complex else x, phases, tuple(self._resampling))
        sums = sums.view(self.sum_type)[..., 0] if self._is_complex else sums
        return sums.astype(self.dtype, copy=False)

    def ours(self, x: Array, w: Array, state: Array, out: Array, impl: str | None) -> Any:
        if w is not None and not np.isfinite(w).all():  # SciPy never multiplies a padding of zeros
            return self.theirs(x, w, state, out)
        phases = self._designed if w is None else self._phases(w)
        if self._background is None:
            return self._resampled(x, phases)
        background = self._background(x, axis=self._resampling.axis, keepdims=True)
        result = self._resampled(x - background, phases)
        result += background
        return result

    def overlaps(self) -> dict[int, Overlap]:
        axis, boundary, _, up, down, *_ = self._resampling
        is_global = self._background is not None or boundary == "wrap"
        return {axis: Overlap(math.inf if is_global else self._depth + 1, False, up, down)}


def _designed_type(x: DType) -> DType:
    """SciPy rounds the filters that it designs to the data's precision."""
    return np.finfo(native_order(x)).dtype if x.kind in "fc" else FLOAT64


@functools.cache
def _polyphase_type(x: DType) -> DType:
    """Only SciPy can say for complex data, since early versions of 1.15 keep that filter in float64."""
    return _designed_type(original("signal.resample_poly")(np.ones(2, x), 1, 2).dtype if x.kind == "c" else x)


def _write_upfirdn(op: str, x: Array, w: Array, options: dict[str, Any]) -> _Resampler:
    return _Resampler(op, x, w, options, _ratio(options), (options["mode"], options["cval"]))


def _write_resample_poly(op: str, x: Array, w: Array, options: dict[str, Any]) -> _Resampler:
    up, down = (factor // math.gcd(*_ratio(options)) for factor in _ratio(options))
    rate, mode, fill = max(up, down), options["padtype"], options["cval"]
    if not 1 < rate < _MOST_TAPS // 20 or (fill is not None and mode != "constant"):
        raise ValueError("nothing to resample, or a fill value with no use")
    if w is not None and w.dtype.kind != "f":
        raise TypeError("SciPy scales such a window in its own type")
    weights = _low_pass(20 * rate + 1, rate, options["window"]).astype(_polyphase_type(x.dtype)) if w is None else w
    edge = (mode, 0 if fill is None else fill)
    return _Resampler(op, x, weights, options, (up, down), edge, is_designed=w is None, is_centred=True)


def _write_decimate(op: str, x: Array, w: None, options: dict[str, Any]) -> _Resampler:
    if options["ftype"] != "fir":
        raise ValueError("a recursive filter")
    down = index(options["q"])
    taps = 1 + (20 * down if options["n"] is None else index(options["n"]))
    if not (down > 1 and 0 < taps <= _MOST_TAPS):
        raise ValueError("no usable filter")
    weights = _low_pass(taps, down, "hamming").astype(FLOAT64 if x.dtype.char == "e" else _designed_type(x.dtype))
    return _Resampler(op, x, weights, options, (1, down), is_designed=True, is_centred=bool(options["zero_phase"]))


def _with_window(operands: list[Array], options: dict[str, Any]) -> list[Any]:
    if operands[1:] and "window" in options:
        raise ValueError("give --window or the shape of a window, not both")
    options.update(zip(["window"], operands[1:], strict=False))
    return operands[:1]


_resampler = functools.partial(operator, has_original=True, has_recipe=True)


@_resampler("signal.upfirdn", operands=2, data=("x", "h"), from_line=lambda operands, options: operands)
def upfirdn(
    h: Array,
    x: Array,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: float = 0,
    *,
    impl: str | None = None,
) -> Request | Elsewhere:
    """`scipy.signal.upfirdn`. `impl` forces an implementation.

    N values along `axis` give ((N - 1) * up + len(h)) / down, rounded up.

    >>> dispatch.signal.upfirdn([1.0, 1.0], [1.0, 2.0], up=2)
    array([1., 1., 2., 2.])
    """
    return request_filter_recipe(_write_upfirdn, "signal.upfirdn", **locals())


@_resampler("signal.resample_poly", data=("x", "window"), from_line=_with_window)
def resample_poly(
    x: Array,
    up: int,
    down: int,
    axis: int = 0,
    window: Any = ("kaiser", 5.0),
    padtype: str = "constant",
    cval: float | None = None,
    *,
    impl: str | None = None,
) -> Request | Elsewhere:
    """`scipy.signal.resample_poly`. `impl` forces an implementation.

    N values along `axis` give N * up / down, rounded up.

    >>> dispatch.signal.resample_poly(numpy.ones(441), 160, 147).shape
    (480,)
    """
    given = dict(locals())
    is_named = isinstance(window, str | tuple | float | int)  # else it holds the taps
    return request_filter_recipe(_write_resample_poly, "signal.resample_poly", has_w=not is_named, **given)


@_resampler("signal.decimate")
def decimate(
    x: Array,
    q: int,
    n: int | None = None,
    ftype: Any = "iir",
    axis: int = -1,
    zero_phase: bool = True,
    *,
    impl: str | None = None,
) -> Request | Elsewhere:
    """`scipy.signal.decimate`. Only `ftype="fir"` is ours. `impl` forces an implementation.

    N values along `axis` give N / q, rounded up.

    >>> dispatch.signal.decimate(numpy.ones((2, 100)), 3, ftype="fir").shape
    (2, 34)
    """
    return request_filter_recipe(_write_decimate, "signal.decimate", **locals())
