"""conv1d, conv2d and conv3d."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from numpy import ndarray
from numpy.typing import DTypeLike

from dispatch.core.devices import Array, is_cupy
from dispatch.core.problems import ConvProblem
from dispatch.core.quant import Quant
from dispatch.ops.arrays import Adapter, adapt, is_dask
from dispatch.ops.binding import Binding, Given
from dispatch.ops.geometry import Layout, Window, integer, per_axis, slide, spatial_letters
from dispatch.ops.products import bind_product, sum_and_result_types
from dispatch.ops.routine import call

PerAxis: TypeAlias = int | Sequence[int]
PaddingLike: TypeAlias = int | str | Sequence[int] | Sequence[Sequence[int]]
Activation: TypeAlias = str | Sequence[float] | None

_DOC = """Cross-correlate `x` with `w`, as `torch.nn.functional.conv{rank}d` does.

    `x` is NC{axes}, or N{axes}C with `layout="N{axes}C"`; the batch axis may be left out. `w` is OI{axes} unless
    `kernel_layout` says otherwise, which it must with channels last. `w` may come from `prepack`.
    `padding` is an int, one int or (before, after) pair per axis, "valid", "same" or "same_lower".
    The result is `activation(sum + bias + residual)`, in the layout and memory order of `x`.
    `quant` holds zero points and scales for integers, and `impl` forces an implementation.
    A Dask `x` gives a lazy result.
    """


def _kernel_view(w: Array, kernel_layout: Any, layout: Layout) -> Adapter:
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
    return None if name == canonical else operator.methodcaller("transpose", tuple(map(name.index, canonical)))


def describe_conv(
    given: Given,
    rank: int,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: Any,
    layout_name: Any,
    kernel_layout: Any,
    activation: Any,
    dtype: Any,
) -> Binding:
    layout = Layout.of(given.x, layout_name, rank)
    x, x_adapter = adapt(given.x, layout.view)
    w, w_adapter = adapt(given.w, _kernel_view(given.w, kernel_layout, layout))
    (batch, channels, *sizes), (outputs, inputs, *kernel) = x.shape, w.shape
    stride, dilation = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    groups = integer("groups", groups, least=1)
    if channels != inputs * groups:
        raise ValueError(
            f"x has {channels} channels, but w takes {inputs * groups} ({inputs} per group, groups={groups}); "
            f"their shapes are {given.x.shape} and {given.w.shape}"
        )
    if outputs % groups:
        raise ValueError(f"w has {outputs} output channels, which groups={groups} does not divide")
    if 0 in kernel:
        raise ValueError(f"w has a kernel of size {tuple(kernel)}, but every axis needs at least one tap")
    padding, extent = slide(list(map(Window, sizes, kernel, stride, dilation)), padding)
    sum_type, result_type = sum_and_result_types(given, dtype)
    result = layout.result(given.x, (batch, outputs, *extent), result_type)
    geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    adapters = (x_adapter, w_adapter)
    return bind_product(
        ConvProblem, given, result, sum_type, adapters, outputs, activation, op=f"conv{rank}d", x=x, w=w, **geometry
    )


def _convolution(rank: int) -> Callable[..., Array]:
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
    ) -> Array:
        options = (rank, stride, padding, dilation, groups, layout, kernel_layout, activation, dtype)
        if type(x) is not ndarray and not is_cupy(x) and is_dask(x):
            lazy_conv = importlib.import_module("dispatch.ops.chunked").lazy_conv
            return lazy_conv(describe_conv, options, x, w, bias, residual, quant, out, impl)
        return call(describe_conv, options, x, w, bias, residual, quant, out, impl)

    conv.__name__ = conv.__qualname__ = f"conv{rank}d"
    conv.__doc__ = _DOC.format(rank=rank, axes=spatial_letters(rank))
    return conv


conv1d, conv2d, conv3d = _convolution(1), _convolution(2), _convolution(3)
