"""Max, average and adaptive pools."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dispatch.calling.operands import adapt
from dispatch.calling.operators import Operator, operator
from dispatch.calling.requests import Binding, Given, Request
from dispatch.core.arrays import Array, Shape
from dispatch.core.dtypes import INT64, DType, at_least_float32, is_float
from dispatch.ops.arguments import PerAxis, flag, integer, one_per_axis, per_axis
from dispatch.ops.geometry import Layout, PaddingLike, Window, sizing, slide, spatial_letters
from dispatch.problems import PoolProblem

_DOC = """{summary}

    As `torch.nn.functional.{name}`. `x` is NC{axes}, or N{axes}C with `layout="N{axes}C"`.
    The batch axis may be left out. The result has the same channels, layout and type.
    Any `padding` is as in the convolutions.

    >>> dispatch.{name}(numpy.ones((1, 8{size})), 2).shape
    (1, 8{result})
    """


def _sum_type(op: str, dtype: DType, average: bool) -> DType:
    if dtype.kind == "c" or (average and dtype.kind == "b"):
        raise TypeError(f"{op} needs x of real numbers, not {dtype}")
    if is_float(dtype):
        return at_least_float32(dtype)
    return INT64 if average and dtype != np.uint64 else dtype


def _spatial_sizes(x: Array, layout: Layout) -> Shape:
    sizes: Shape = x.shape[-layout.rank - 1 : -1] if layout.channels_last else x.shape[-layout.rank :]
    return sizes


def _bind(op: str, given: Given, layout: Layout, extent: Shape, average: bool, **window: Any) -> Binding:
    x, adapter = adapt(given.x, layout.view)
    result = layout.result(given.x, x.shape[:2] + extent, x.dtype)
    sum_type = _sum_type(op, x.dtype, average)
    problem = PoolProblem(
        **given.context(), op=op, x=x, out=result.operand(), sum_type=sum_type, average=average, **window
    )
    return Binding(problem, result, adapter)


def sliding_fields(
    sizes: Shape,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: Any,
    dilation: Any = 1,
    count_include_pad: Any = False,
) -> tuple[dict[str, Any], Shape]:
    """Those of a `Pooling` over an input of these spatial sizes, and its result's sizes."""
    rank = len(sizes)
    kernel, dilation = per_axis("kernel_size", kernel_size, rank), per_axis("dilation", dilation, rank)
    stride = per_axis("stride", stride, rank, default=kernel)
    ceil_mode, count_include_pad = flag("ceil_mode", ceil_mode), flag("count_include_pad", count_include_pad)
    pairs, extent = slide(list(map(Window, sizes, kernel, stride, dilation)), padding, ceil_mode)
    window = {"kernel": kernel, "stride": stride, "padding": pairs, "dilation": dilation}
    return window | {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}, extent


def _bind_sliding(
    given: Given, layout: Layout, kernel_size: Any, stride: Any, padding: Any, *, average: bool, **rules: Any
) -> Binding:
    fields, extent = sliding_fields(_spatial_sizes(given.x, layout), kernel_size, stride, padding, **rules)
    binding = _bind(f"{'avg' if average else 'max'}_pool{layout.rank}d", given, layout, extent, average, **fields)
    return binding._replace(sizing=sizing(padding, fields["ceil_mode"]))


def _bind_adaptive(given: Given, rank: int, average: bool, output_size: Any, layout_name: Any) -> Binding:
    layout = Layout.of(given.x, layout_name, rank)
    sizes = _spatial_sizes(given.x, layout)
    outputs = one_per_axis("output_size", output_size, rank)
    wanted = zip(outputs, sizes, strict=True)
    extent = tuple(size if each is None else integer("output_size", each, least=0) for each, size in wanted)
    if 0 in sizes and 0 not in extent:
        raise ValueError(f"output_size {extent} needs values to pool, but x has the spatial size {sizes}")
    window = {"kernel": None, "stride": (1,) * rank, "padding": ((0, 0),) * rank, "dilation": (1,) * rank}
    op = f"adaptive_{'avg' if average else 'max'}_pool{rank}d"
    binding = _bind(op, given, layout, extent, average, **window, ceil_mode=False, count_include_pad=False)
    return binding._replace(sizing=None if None in outputs else "FIXED")


def _published(function: Callable[..., Request], name: str, rank: int, summary: str) -> Operator[...]:
    examples = {"size": ", 4" * rank, "result": ", 2" * rank}
    function.__doc__ = _DOC.format(summary=summary, name=name, axes=spatial_letters(rank), **examples)
    return operator(name)(function)


def _max_pool(rank: int) -> Operator[...]:
    def pool(
        x: Array,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PaddingLike = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        *,
        layout: str | None = None,
        out: Array = None,
        impl: str | None = None,
    ) -> Request:
        given = Given(x)
        axes, rules = Layout.of(given.x, layout, rank), {"dilation": dilation, "ceil_mode": ceil_mode}
        binding = _bind_sliding(given, axes, kernel_size, stride, padding, average=False, **rules)
        return given.request(binding, out, impl)

    return _published(pool, f"max_pool{rank}d", rank, "The largest value of each window; NaN if it holds one.")


def _avg_pool(rank: int) -> Operator[...]:
    def pool(
        x: Array,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PaddingLike = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        *,
        layout: str | None = None,
        out: Array = None,
        impl: str | None = None,
    ) -> Request:
        given = Given(x)
        axes, rules = Layout.of(given.x, layout, rank), {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
        binding = _bind_sliding(given, axes, kernel_size, stride, padding, average=True, **rules)
        return given.request(binding, out, impl)

    return _published(pool, f"avg_pool{rank}d", rank, "The mean of each window. 8-bit means round half to even.")


def _adaptive_pool(rank: int, average: bool) -> Operator[...]:
    def pool(
        x: Array,
        output_size: int | Sequence[int | None],
        *,
        layout: str | None = None,
        out: Array = None,
        impl: str | None = None,
    ) -> Request:
        given = Given(x)
        return given.request(_bind_adaptive(given, rank, average, output_size, layout), out, impl)

    name, statistic = ("avg", "mean") if average else ("max", "largest value")
    return _published(
        pool, f"adaptive_{name}_pool{rank}d", rank, f"The {statistic} of windows sized to give `output_size`."
    )


max_pool1d, max_pool2d, max_pool3d = (_max_pool(rank) for rank in (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = (_avg_pool(rank) for rank in (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = (_adaptive_pool(rank, True) for rank in (1, 2, 3))
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = (_adaptive_pool(rank, False) for rank in (1, 2, 3))
