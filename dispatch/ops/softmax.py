"""softmax."""

from __future__ import annotations

from dispatch.calling.operands import adapt_densely
from dispatch.calling.operators import operator
from dispatch.calling.requests import Binding, Given, Request, Result
from dispatch.core.arrays import Array
from dispatch.core.dtypes import at_least_float32, is_float
from dispatch.ops.arguments import axis_of
from dispatch.problems import SoftmaxProblem


@operator("softmax")
def softmax(x: Array, axis: int = -1, *, out: Array = None, impl: str | None = None) -> Request:
    """`exp(x) / sum(exp(x))` along `axis`, without overflow.

    The result has the shape of `x`.

    >>> dispatch.softmax([[1000.0, 1000.0]])
    array([[0.5, 0.5]])
    """
    given = Given(x)
    axis = axis_of("softmax", axis, given.x.ndim)
    if not is_float(given.x.dtype):
        raise TypeError(f"softmax needs x of floats, not {given.x.dtype}")
    x, adapter, order = adapt_densely(given.x)
    sum_type = at_least_float32(x.dtype)
    problem = SoftmaxProblem(**given.context(), op="softmax", x=x, out=x, sum_type=sum_type, axis=axis)
    return given.request(Binding(problem, Result(x.shape, x.dtype, order), adapter), out, impl)
