"""conv1d, conv2d and conv3d."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from dispatch.calling.operands import adapt
from dispatch.calling.operators import OPERATORS, Operator, operator
from dispatch.calling.requests import Elsewhere, Given, Request
from dispatch.core.arrays import Array, Shape, is_dask
from dispatch.core.quant import Quant
from dispatch.lazy import runs_nothing_yet
from dispatch.ops.arguments import PerAxis, integer, per_axis
from dispatch.ops.geometry import Layout, PaddingLike, Window, sizing, slide, spatial_letters
from dispatch.ops.products import Activation, bind_product, sum_and_result_types
from dispatch.problems import ConvProblem

_DOC = """Cross-correlate `x` with `w`, as `torch.nn.functional.conv{rank}d` does.

    `x` is NC{axes}, or N{axes}C with `layout="N{axes}C"`; the batch axis may be left out. `w` is OI{axes} unless
    `kernel_layout` says otherwise, which it must with channels last. `w` may come from `prepack`.
    `padding` is an int, one int or (before, after) pair per axis, "valid", "same" or "same_lower".
    The result is `activation(sum + bias + residual)`, in the layout and memory order of `x`.
    `quant` holds zero points and scales for integers, and `impl` forces an implementation.
    A Dask `x` gives a lazy result.
    Along each axis the result has `(size + before + after - (taps - 1) * dilation - 1) // stride + 1` values.

    >>> x, w = numpy.ones((1, 8{size})), numpy.ones((4, 8{taps}))
    >>> dispatch.conv{rank}d(x, w, stride=2, padding=1).shape
    (1, 4{result})
    """


def check_kernel(kernel: Shape, called: str = "w") -> None:
    if 0 in kernel:
        raise ValueError(f"{called} has a kernel of size {kernel}, but every axis needs at least one tap")


def check_channels(x: Shape, w: Shape, groups: int, shapes: tuple[Shape, Shape], names: Sequence[str] = "xw") -> None:
    """`x` and `w` are in the canonical order, and `shapes` in the caller's."""
    channels, (outputs, inputs) = x[1], w[:2]
    if channels != inputs * groups:
        raise ValueError(
            f"{names[0]} has {channels} channels, but {names[1]} takes {inputs * groups} "
            f"({inputs} per group, groups={groups}); their shapes are {shapes[0]} and {shapes[1]}"
        )
    if outputs % groups:
        raise ValueError(f"{names[1]} has {outputs} output channels, which groups={groups} does not divide")
    check_kernel(w[2:], names[1])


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
        w, w_adapter = adapt(given.w, axes.kernel_view(given.w, kernel_layout))
        stride, dilation = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
        groups = integer("groups", groups, least=1)
        check_channels(x.shape, w.shape, groups, (given.x.shape, given.w.shape))
        pairs, extent = slide(list(map(Window, x.shape[2:], w.shape[2:], stride, dilation)), padding)
        sum_type, result_type = sum_and_result_types(given, dtype)
        result = axes.result(given.x, (x.shape[0], w.shape[0], *extent), result_type)
        fields = {"op": op, "x": x, "w": w, "stride": stride, "padding": pairs, "dilation": dilation, "groups": groups}
        adapters = (x_adapter, w_adapter)
        binding = bind_product(ConvProblem, given, result, sum_type, adapters, w.shape[0], activation, **fields)
        return given.request(binding._replace(sizing=sizing(padding)), out, impl)

    examples = {"size": ", 10" * rank, "taps": ", 3" * rank, "result": ", 5" * rank}
    conv.__doc__ = _DOC.format(rank=rank, axes=spatial_letters(rank), **examples)
    return operator(op, operands=2, prepacks=True)(conv)


conv1d, conv2d, conv3d = _convolution(1), _convolution(2), _convolution(3)
