"""conv_transpose1d, conv_transpose2d and conv_transpose3d."""

from __future__ import annotations

from numpy.typing import DTypeLike

from dispatch.calling.operands import adapt
from dispatch.calling.operators import Operator, operator
from dispatch.calling.requests import Given, Request
from dispatch.core.arrays import Array
from dispatch.core.quant import Quant
from dispatch.ops.arguments import PerAxis, integer, per_axis
from dispatch.ops.conv import check_kernel
from dispatch.ops.geometry import Layout, PaddingLike, Window, spatial_letters, spread
from dispatch.ops.products import Activation, bind_product, sum_and_result_types
from dispatch.problems import Operand, TransposedProblem

_DOC = """Add each value of `x` times `w` to a window of the result, as PyTorch's `conv_transpose{rank}d` does.

    `x` is NC{axes}, or N{axes}C with `layout="N{axes}C"`; the batch axis may be left out. `w` is IO{axes} unless
    `kernel_layout` says otherwise: I is all the input channels, and O the output channels per group.
    Along each axis the result has `(size - 1) * stride + (taps - 1) * dilation + 1 + output_padding` values,
    less `padding` at both ends. With "same" or "same_lower" it has `size * stride`.
    The other options are those of `conv{rank}d`. Note that `groups` comes before `dilation` here.

    >>> x, w = numpy.ones((1, 8{size})), numpy.ones((8, 4{taps}))
    >>> dispatch.conv_transpose{rank}d(x, w, stride=2).shape
    (1, 4{result})
    """


def _check_channels(given: Given, x: Operand, w: Operand, groups: int) -> None:
    if x.shape[1] != w.shape[0]:
        raise ValueError(
            f"x has {x.shape[1]} channels, but w takes {w.shape[0]}; "
            f"their shapes are {given.x.shape} and {given.w.shape}"
        )
    if x.shape[1] % groups:
        raise ValueError(f"x has {x.shape[1]} channels, which groups={groups} does not divide")
    check_kernel(w.shape[2:])


def _transposed_convolution(rank: int) -> Operator[...]:
    op = f"conv_transpose{rank}d"

    def conv_transpose(
        x: Array,
        w: Array,
        bias: Array = None,
        stride: PerAxis = 1,
        padding: PaddingLike = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        dilation: PerAxis = 1,
        *,
        layout: str | None = None,
        kernel_layout: str | None = None,
        activation: Activation = None,
        residual: Array = None,
        quant: Quant | None = None,
        dtype: DTypeLike | None = None,
        out: Array = None,
        impl: str | None = None,
    ) -> Request:
        given = Given(x, w, bias, residual, quant)
        axes = Layout.of(given.x, layout, rank)
        x, x_adapter = adapt(given.x, axes.view)
        w, w_adapter = adapt(given.w, axes.kernel_view(given.w, kernel_layout, "IO"))
        stride, dilation = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
        _check_channels(given, x, w, groups := integer("groups", groups, least=1))
        windows = list(map(Window, x.shape[2:], w.shape[2:], stride, dilation))
        pairs, extent = spread(windows, padding, per_axis("output_padding", output_padding, rank, least=0))
        sum_type, result_type = sum_and_result_types(given, dtype)
        adapters, channels = (x_adapter, w_adapter), groups * w.shape[1]
        result = axes.result(given.x, (x.shape[0], channels, *extent), result_type)
        fields = {"op": op, "x": x, "w": w, "stride": stride, "padding": pairs, "dilation": dilation, "groups": groups}
        binding = bind_product(TransposedProblem, given, result, sum_type, adapters, channels, activation, **fields)
        return given.request(binding._replace(sizing=None), out, impl)

    examples = {"size": ", 5" * rank, "taps": ", 2" * rank, "result": ", 10" * rank}
    conv_transpose.__doc__ = _DOC.format(rank=rank, axes=spatial_letters(rank), **examples)
    return operator(op, operands=2, prepacks=True)(conv_transpose)


conv_transpose1d, conv_transpose2d, conv_transpose3d = (_transposed_convolution(rank) for rank in (1, 2, 3))
