"""The gradients of max and average pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dispatch.calling.operands import adapt, as_numbers
from dispatch.calling.operators import Operator, operator
from dispatch.calling.requests import Binding, Given, Request
from dispatch.core.arrays import Array, Shape
from dispatch.core.dtypes import at_least_float32, is_float, native_order
from dispatch.ops.arguments import PerAxis
from dispatch.ops.geometry import Layout, PaddingLike
from dispatch.ops.pool import sliding_fields
from dispatch.problems import PoolGradientProblem

_DOC = """The gradient of the input of `{name}`. {rule}

    `grad_output` has the shape of that call's result, and the options are that call's. The result has the input's
    shape, and the type of `grad_output`, which must be a float type.

    >>> x, grad_output = numpy.ones((1, 3{size})), numpy.ones((1, 3{pooled}))
    >>> dispatch.grad.{name}({first}, grad_output, 2).shape
    (1, 3{size})
    """


def _bind(name: str, given: Given, axes: Layout, size: Shape, *window: Any, **rules: Any) -> Binding:
    """`size` is the pool's input's, as N, C, spatial. The rest goes to `sliding_fields`."""
    average = given.w is None
    gradient = given.x if average else given.w
    if not is_float(dtype := native_order(gradient.dtype)):
        raise TypeError(f"grad_output must hold real floats, not {dtype}")
    if given.x.dtype.kind == "c":
        raise TypeError(f"grad.{name} needs x of real numbers, not {given.x.dtype}")
    fields, extent = sliding_fields(size[2:], *window, **rules)
    if gradient.shape != (wanted := axes.spelled(size[:2] + extent)):
        raise ValueError(f"grad_output has shape {gradient.shape}, but the pool's result has shape {wanted}")
    x, x_adapter = adapt(given.x, axes.view)
    w, w_adapter = (None, None) if average else adapt(given.w, axes.view)
    result = axes.result(given.x, size, dtype)
    fields |= {"op": f"grad.{name}", "x": x, "w": w, "out": result.operand(), "sum_type": at_least_float32(dtype)}
    problem = PoolGradientProblem(**given.context(), **fields, average=average)
    return Binding(problem, result, x_adapter, w_adapter, sizing=None)


def _max_pool(rank: int) -> Operator[...]:
    name = f"max_pool{rank}d"

    def gradient(
        x: Array,
        grad_output: Array,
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
        given = Given(x, as_numbers("grad_output", grad_output), names=("x", "grad_output"))
        axes = Layout.of(given.x, layout, rank)
        size = axes.canonical("x", given.x.shape)
        binding = _bind(name, given, axes, size, kernel_size, stride, padding, ceil_mode, dilation=dilation)
        return given.request(binding, out, impl)

    rule = "Each window's goes to its first largest value, or to its last NaN."
    gradient.__doc__ = _DOC.format(name=name, rule=rule, first="x", size=", 6" * rank, pooled=", 3" * rank)
    return operator(f"grad.{name}", operands=2, data=("x", "grad_output"))(gradient)


def _avg_pool(rank: int) -> Operator[...]:
    name = f"avg_pool{rank}d"

    def gradient(
        input_size: Sequence[int],
        grad_output: Array,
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
        given = Given(grad_output, names=("grad_output", "w"))
        axes = Layout.of(given.x, layout, rank, "grad_output")
        size, window = axes.canonical("input_size", input_size), (kernel_size, stride, padding, ceil_mode)
        return given.request(_bind(name, given, axes, size, *window, count_include_pad=count_include_pad), out, impl)

    rule = "Each window's is shared among its values."
    gradient.__doc__ = _DOC.format(name=name, rule=rule, first="x.shape", size=", 6" * rank, pooled=", 3" * rank)
    return operator(f"grad.{name}", data=("grad_output",))(gradient)


max_pool1d, max_pool2d, max_pool3d = (_max_pool(rank) for rank in (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = (_avg_pool(rank) for rank in (1, 2, 3))
