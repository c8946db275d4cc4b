"""The gradients of a convolution's input and of its weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from dispatch.calling.operands import adapt, as_numbers
from dispatch.calling.operators import Operator, operator
from dispatch.calling.requests import Given, Request, Result
from dispatch.core.arrays import Array, Shape
from dispatch.ops.arguments import PerAxis, integer, per_axis, shape_of
from dispatch.ops.conv import check_channels
from dispatch.ops.geometry import Layout, PaddingLike, Window, slide
from dispatch.ops.products import bind_product, sum_and_result_types
from dispatch.problems import TransposedProblem, WeightGradientProblem

_DOC = """The gradient of the {part} of `conv{rank}d`, as `torch.nn.grad.conv{rank}d_{name}` gives it.

    `grad_output` has the shape of that call's result, and the options are that call's. `{name}_size` is the shape of
    its {part}, in the same `{layout}`, and of this result. A complex `{other}` is conjugated.

    >>> x, w, grad_output = numpy.ones((2, 8{size})), numpy.ones((4, 8{taps})), numpy.ones((2, 4{taps}))
    >>> dispatch.grad.conv{rank}d_{name}({arguments}, grad_output).shape
    {result}
    """


def _forward_fields(
    x: Shape, w: Shape, axes: Layout, grad_output: Array, stride: Any, padding: Any, dilation: Any
) -> dict[str, Any]:
    """The geometry of the convolution of `x` and `w`, whose result `grad_output` must fit."""
    stride, dilation = per_axis("stride", stride, axes.rank), per_axis("dilation", dilation, axes.rank)
    pairs, extent = slide(list(map(Window, x[2:], w[2:], stride, dilation)), padding)
    if grad_output.shape != (wanted := axes.spelled((x[0], w[0], *extent))):
        raise ValueError(f"grad_output has shape {grad_output.shape}, but the convolution's result has shape {wanted}")
    return {"stride": stride, "padding": pairs, "dilation": dilation}


def _input_gradient(rank: int) -> Operator[...]:
    op = f"grad.conv{rank}d_input"

    def gradient(
        input_size: Sequence[int],
        w: Array,
        grad_output: Array,
        stride: PerAxis = 1,
        padding: PaddingLike = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        *,
        layout: str | None = None,
        kernel_layout: str | None = None,
        dtype: DTypeLike | None = None,
        out: Array = None,
        impl: str | None = None,
    ) -> Request:
        given = Given(grad_output, w, names=("grad_output", "w"))
        axes = Layout.of(given.x, layout, rank, "grad_output")
        size, groups = axes.canonical("input_size", input_size), integer("groups", groups, least=1)
        x, x_adapter = adapt(given.x, axes.view)
        w, w_adapter = adapt(given.w, axes.kernel_view(given.w, kernel_layout))
        check_channels(size, w.shape, groups, (axes.spelled(size), given.w.shape), ("input_size", "w"))
        fields = _forward_fields(size, w.shape, axes, given.x, stride, padding, dilation)
        fields |= {"op": op, "x": x, "w": w, "groups": groups}
        sum_type, result_type = sum_and_result_types(given, dtype)
        result = axes.result(given.x, size, result_type)
        binding = bind_product(TransposedProblem, given, result, sum_type, (x_adapter, w_adapter), 0, None, **fields)
        return given.request(binding._replace(sizing=None), out, impl)

    words = {"part": "input", "name": "input", "layout": "layout", "other": "w", "arguments": "x.shape, w"}
    gradient.__doc__ = _DOC.format(rank=rank, size=", 5" * rank, taps=", 3" * rank, result=(2, 8, *[5] * rank), **words)
    return operator(op, operands=2, data=("grad_output", "w"), prepacks=True)(gradient)


def _weight_gradient(rank: int) -> Operator[...]:
    op = f"grad.conv{rank}d_weight"

    def gradient(
        x: Array,
        weight_size: Sequence[int],
        grad_output: Array,
        stride: PerAxis = 1,
        padding: PaddingLike = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        *,
        layout: str | None = None,
        kernel_layout: str | None = None,
        dtype: DTypeLike | None = None,
        out: Array = None,
        impl: str | None = None,
    ) -> Request:
        given = Given(x, as_numbers("grad_output", grad_output), names=("x", "grad_output"))
        axes = Layout.of(given.x, layout, rank)
        letters, view = axes.kernel_letters(kernel_layout)
        shape, groups = shape_of("weight_size", weight_size, rank + 2, letters), integer("groups", groups, least=1)
        size = shape if view is None else tuple(shape[axis] for axis in view.axes)
        x, x_adapter = adapt(given.x, axes.view)
        check_channels(x.shape, size, groups, (given.x.shape, shape), ("x", "weight_size"))
        fields = _forward_fields(x.shape, size, axes, given.w, stride, padding, dilation)
        w, w_adapter = adapt(given.w, axes.view)
        fields |= {"op": op, "x": x, "w": w, "groups": groups}
        sum_type, result_type = sum_and_result_types(given, dtype)
        result, adapters = Result(shape, result_type, view=view), (x_adapter, w_adapter)
        binding = bind_product(WeightGradientProblem, given, result, sum_type, adapters, 0, None, **fields)
        return given.request(binding._replace(sizing=None), out, impl)

    words = {"part": "weights", "name": "weight", "layout": "kernel_layout", "other": "x", "arguments": "x, w.shape"}
    gradient.__doc__ = _DOC.format(rank=rank, size=", 5" * rank, taps=", 3" * rank, result=(4, 8, *[3] * rank), **words)
    return operator(op, operands=2, data=("x", "grad_output"))(gradient)


conv1d_input, conv2d_input, conv3d_input = (_input_gradient(rank) for rank in (1, 2, 3))
conv1d_weight, conv2d_weight, conv3d_weight = (_weight_gradient(rank) for rank in (1, 2, 3))
