"""softmax."""

from typing import Any

import numpy as np

from dispatch.core.devices import Array
from dispatch.core.dtypes import at_least_float32, is_float
from dispatch.core.problems import SoftmaxProblem
from dispatch.ops.arrays import adapt
from dispatch.ops.binding import Binding, Given, Result
from dispatch.ops.geometry import MAX_OPTION, integer
from dispatch.ops.routine import call


def describe_softmax(given: Given, axis: Any) -> Binding:
    axis, ndim = integer("axis", axis, least=-MAX_OPTION), given.x.ndim
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim, "softmax")
    if not is_float(given.x.dtype):
        raise TypeError(f"softmax needs x of floats, not {given.x.dtype}")
    x, adapter = adapt(given.x)
    order = None
    if not x.is_dense():
        order = tuple(sorted(range(ndim), key=lambda each: -x.strides[each]))
        if not x.is_dense(order):
            (x, adapter), order = adapt(given.x, copy=True), None
    sum_type = at_least_float32(x.dtype)
    problem = SoftmaxProblem(**given.context(), op="softmax", x=x, out=x, sum_type=sum_type, axis=axis % ndim)
    return Binding(problem, Result(x.shape, x.dtype, order), adapter)


def softmax(x: Array, axis: int = -1, *, out: Array = None, impl: str | None = None) -> Array:
    """`exp(x) / sum(exp(x))` along `axis`, without overflow."""
    return call(describe_softmax, (axis,), x, None, None, None, None, out, impl)
