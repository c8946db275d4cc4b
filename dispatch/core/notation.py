"""Writes a problem as its problem line. Reading the line gives back an equal problem."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dispatch.core import settings
from dispatch.core.dtypes import FLOAT32, is_float, product_types
from dispatch.core.problems import (
    ConvProblem,
    FilterProblem,
    MatmulProblem,
    Operand,
    PoolProblem,
    Problem,
    ProductProblem,
    SoftmaxProblem,
    channels_last_order,
)


def shape_text(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))


def list_text(values: Iterable[object]) -> str:
    return ",".join(map(str, values))


def _per_axis(name: str, values: Sequence[int], default: Sequence[int] | None) -> Iterator[str]:
    if values != default:
        yield f"--{name} {values[0] if len(set(values)) == 1 else list_text(values)}"


def _transposed(operand: Operand, axes: Sequence[int]) -> Operand:
    return Operand(tuple(operand.shape[a] for a in axes), tuple(operand.strides[a] for a in axes), operand.dtype)


def _swapped(operand: Operand) -> Operand:
    return _transposed(operand, (*range(len(operand.shape) - 2), -1, -2))


def _slowest_first(operand: Operand) -> list[int]:
    """The only order in which the operand can be dense. Axes of length 1 keep their places."""
    moving = iter(sorted((a for a, size in enumerate(operand.shape) if size > 1), key=lambda a: -operand.strides[a]))
    return [next(moving) if size > 1 else axis for axis, size in enumerate(operand.shape)]


def _memory(name: str, operand: Operand) -> Iterator[str]:
    if not operand.is_dense():
        order = _slowest_first(operand)
        dense = operand.is_dense(order)
        yield f"--{name}-order {list_text(order)}" if dense else f"--{name}-strides {list_text(operand.strides)}"


def _window(problem: ConvProblem | PoolProblem, usual_stride: Sequence[int]) -> Iterator[str]:
    rank = len(problem.stride)
    before, after = zip(*problem.padding, strict=True)
    yield from _per_axis("stride", problem.stride, usual_stride)
    if 0 in problem.out.shape[2:]:  # no explicit padding gives an empty result
        yield f"--padding {'same_lower' if before > after else 'same'}"
    else:
        yield from _per_axis("padding", before if before == after else before + after, (0,) * rank)
    yield from _per_axis("dilation", problem.dilation, (1,) * rank)


def _laid_out(problem: Problem, options: list[str]) -> Operand:
    """`x` with the axes that the line gives it."""
    if not any(each.is_channels_last and not each.is_dense() for each in (problem.x, problem.out)):
        return problem.x
    ndim = len(problem.x.shape)
    options.append(f"--layout N{'DHW'[2 - ndim :]}C")
    return _transposed(problem.x, channels_last_order(ndim))


def _conv(problem: ConvProblem, options: list[str]) -> list[Operand]:
    w, ndim = problem.w, len(problem.w.shape)
    options += _window(problem, (1,) * (ndim - 2))
    options += _per_axis("groups", (problem.groups,), (1,))
    x = _laid_out(problem, options)
    usual = (range(ndim), channels_last_order(ndim), (*range(2, ndim), 1, 0), _slowest_first(w))
    order = next((each for each in usual if w.is_dense(each)), usual[0])
    if order is not usual[0] or x is not problem.x:
        letters = f"OI{'DHW'[2 - ndim :]}"
        options.append(f"--kernel-layout {''.join(letters[axis] for axis in order)}")
    return [x, _transposed(w, order)]


def _matmul(problem: MatmulProblem, options: list[str]) -> list[Operand]:
    operands = [problem.x, _swapped(problem.w) if problem.op == "dense" else problem.w]
    if problem.op == "batch_matmul":
        for index, name in enumerate("ab"):
            if _swapped(operands[index]).is_dense() and not operands[index].is_dense():
                operands[index] = _swapped(operands[index])
                options.append(f"--transpose-{name}")
    return operands


def _pool(problem: PoolProblem, options: list[str]) -> list[Operand]:
    if problem.kernel is None:
        options += _per_axis("output-size", problem.out.shape[2:], None)
    else:
        options += (*_per_axis("kernel-size", problem.kernel, None), *_window(problem, problem.kernel))
        options += ["--ceil-mode"] * problem.ceil_mode
        options += ["--no-count-include-pad"] * (problem.average and not problem.count_include_pad)
    return [_laid_out(problem, options)]


def _filter(problem: FilterProblem, options: list[str]) -> list[Operand]:
    for name, value in problem.options:
        if name != "output" and value is not None:
            options.append(f"--{name} {list_text(value) or '()' if isinstance(value, tuple) else value}")
    return [problem.x, problem.w]


def may_have_narrow_bias(problem: Problem) -> bool:
    return problem.device != "cpu" and is_float(problem.out.dtype) and problem.out.dtype.itemsize == 2


def _epilogue(problem: ProductProblem) -> Iterator[str]:
    epilogue = problem.epilogue
    flags = {"bias": epilogue.bias, "residual": epilogue.residual is not None, "quant": epilogue.quant}
    yield from (f"--{name}" for name, given in flags.items() if given)
    if epilogue.bias and may_have_narrow_bias(problem) and not epilogue.narrow_bias:
        yield "--wide-bias"
    if epilogue.residual is not None and epilogue.residual != problem.out.dtype:
        yield f"--residual-dtype {epilogue.residual}"
    if epilogue.activation is not None:
        yield f"--activation {epilogue.activation}"
    if problem.prepacked:
        yield "--prepack"


def _names_its_result(problem: ProductProblem) -> bool:
    x, w, result = problem.x.dtype, problem.w.dtype, problem.out.dtype
    if isinstance(problem, FilterProblem):
        return problem.filter.dtype is not None
    if problem.op == "matmul":
        return bool(result != np.matmul(np.empty((0, 0), x), np.empty((0, 0), w)).dtype)
    return problem.epilogue.scaled if problem.epilogue.quant else result != product_types(x, w, None)[1]


def _types(problem: Problem) -> Iterator[str]:
    types = [problem.x.dtype]
    if isinstance(problem, ProductProblem):
        if _names_its_result(problem):
            types += [problem.w.dtype, problem.out.dtype]
        elif problem.w.dtype != problem.x.dtype:
            types.append(problem.w.dtype)
    if types != [FLOAT32]:
        yield f"--dtype {list_text(types)}"


def problem_line(problem: Problem, *, short: bool = False) -> str:
    """The problem's line. A short one leaves out the settings that are in force here and now."""
    options: list[str] = []
    if isinstance(problem, ConvProblem):
        operands = _conv(problem, options)
    elif isinstance(problem, MatmulProblem):
        operands = _matmul(problem, options)
    elif isinstance(problem, FilterProblem):
        operands = _filter(problem, options)
    elif isinstance(problem, PoolProblem):
        operands = _pool(problem, options)
    else:
        assert isinstance(problem, SoftmaxProblem)
        operands = [problem.x]
        options += _per_axis("axis", (problem.axis,), (len(problem.x.shape) - 1,))
    if isinstance(problem, ProductProblem):
        options += _epilogue(problem)
    options += _types(problem)
    for name, operand in zip("xw", operands, strict=False):
        options += _memory(name, operand)
    if problem.device != "cpu":
        options.append(f"--device {problem.device}")
    for name in ("threads", "precision"):
        if not short or getattr(problem, name) != getattr(settings.current(), name):
            options.append(f"--{name} {getattr(problem, name)}")
    return " ".join([problem.op, *(shape_text(operand.shape) for operand in operands), *options])
