"""conv1d, conv2d and conv3d."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from numpy.typing import DTypeLike

from dispatch.calling.operands import View, adapt
from dispatch.calling.operators import OPERATORS, Operator, operator
from dispatch.calling.requests import Elsewhere, Given, Request
from dispatch.core.arrays import Array, is_dask
from dispatch.core.quant import Quant
from dispatch.lazy import runs_nothing_yet
from dispatch.ops.geometry import (
    Layout,
    PaddingLike,
    PerAxis,
    Window,
    integer,
    per_axis,
    sizing,
    slide,
    spatial_letters,
)
from dispatch.ops.products import Activation, bind_product, sum_and_result_types
from dispatch.problems import ConvProblem, Operand

_DOC = """Cross-correlate `x` with `w`, as `torch.nn.functional.conv{rank}d` does.

    `x` is NC{axes}, or N{axes}C with `layout="N{axes}C"`; the batch axis may be left out. `w` is OI{axes} unless
    `kernel_layout` says otherwise, which it must with channels last. `w` may come from `prepack`.
    `padding` is an int, one int or (before, after) pair per axis, "valid", "same" or "same_lower".
    The result is `activation(sum + bias + residual)`, in the layout and memory order of `x`.
    `quant` holds zero points and scales for integers, and `impl` forces an implementation.
    A Dask `x` gives a lazy result.
    """


def _kernel_view(w: Array, kernel_layout: Any, layout: Layout) -> View | None:
    """From the caller's axes of `w` to O, I, spatial."""
    axes = spatial_letters(layout.rank)
    canonical = f"OI{axes}"
    if kernel_layout is None and layout.channels_last:
        raise ValueError(f"layout 'N{axes}C' needs a kernel_layout, such as '{axes}IO', 'O{axes}I' or '{canonical}'")
    name = canonical if kernel_layout is None else kernel_layout.upper() if isinstance(kernel_layout, str) else ""
    if sorted(name) != sorted(canonical):
        raise ValueError(f"kernel_layout must be an order of the letters {canonical}, not {kernel_layout!r}")
    if w is None or w.ndim != len(name):
        raise ValueError(f"w must have {len(name)} axes ({name}), not shape {getattr(w, 'shape', None)}")
    return None if name == canonical else View(tuple(map(name.index, canonical)))


def _check_channels(given: Given, x: Operand, w: Operand, groups: int) -> None:
    channels, (outputs, inputs, *kernel) = x.shape[1], w.shape
    if channels != inputs * groups:
        raise ValueError(
            f"x has {channels} channels, but w takes {inputs * groups} ({inputs} per group, groups={groups}); "
            f"their shapes are {given.x.shape} and {given.w.shape}"
        )
    if outputs % groups:
        raise ValueError(f"w has {outputs} output channels, which groups={groups} does not divide")
    if 0 in kernel:
        raise ValueError(f"w has a kernel of size {tuple(kernel)}, but every axis needs at least one tap")


def _convolution(rank: int) -> Operator[...]:
    op = f"conv{rank}d"

    def conv(
        x: Array,
        w: Array,
        bias: Array = None,
        stride: PerAxis = 1,
        padding: PaddingLike = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        *,
        layout: str | None = None,
        kernel_layout: str | None = None,
        activation: Activation = None,
        residual: Array = None,
        quant: Quant | None = None,
        dtype: DTypeLike | None = None,
        out: Array = None,
        impl: str | None = None,
    ) -> Request | Elsewhere:
        if is_dask(x):
            options: dict[str, Any] = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
            options |= {"kernel_layout": kernel_layout, "layout": layout, "activation": activation}
            options |= {"quant": quant, "dtype": dtype}
            lazy_conv = functools.partial(importlib.import_module("dispatch.lazy.chunked").lazy_conv, impl=impl)
            return Elsewhere(lazy_conv, (OPERATORS[op], x, w, bias, residual, out, options), runs_nothing_yet)
        given = Given(x, w, bias, residual, quant)
        axes = Layout.of(given.x, layout, rank)
        x, x_adapter = adapt(given.x, axes.view)
        w, w_adapter = adapt(given.w, _kernel_view(given.w, kernel_layout, axes))
        stride, dilation = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
        _check_channels(given, x, w, groups := integer("groups", groups, least=1))
        pairs, extent = slide(list(map(Window, x.shape[2:], w.shape[2:], stride, dilation)), padding)
        sum_type, result_type = sum_and_result_types(given, dtype)
        result = axes.result(given.x, (x.shape[0], w.shape[0], *extent), result_type)
        fields = {"op": op, "x": x, "w": w, "stride": stride, "padding": pairs, "dilation": dilation, "groups": groups}
        adapters = (x_adapter, w_adapter)
        binding = bind_product(ConvProblem, given, result, sum_type, adapters, w.shape[0], activation, **fields)
        return given.request(binding._replace(sizing=sizing(padding)), out, impl)

    conv.__doc__ = _DOC.format(rank=rank, axes=spatial_letters(rank))
    return operator(op, operands=2, prepacks=True)(conv)


conv1d, conv2d, conv3d = _convolution(1), _convolution(2), _convolution(3)
