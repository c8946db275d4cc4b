"""Random values for a problem, and the answer that they should give. Tuning never touches a caller's arrays."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dispatch.choice import table
from dispatch.choice.selection import planned
from dispatch.core.arrays import Array
from dispatch.core.dtypes import FLOAT32, FLOAT64, DType, is_bfloat16, is_float, is_integer
from dispatch.core.quant import Quant
from dispatch.devices import CPU, Device, device_of
from dispatch.problems import Operand, Problem, ProductProblem, QuantizeProblem
from dispatch.problems.implementation import Arguments

_INTEGER_SPREAD = 50  # about that of quantized weights; the ends of an 8-bit range occur too
_MOST_DRAWS = 1_000_003  # longer arrays repeat these. It is a prime, so that no stride falls in step with it.


def _span(operand: Operand) -> tuple[int, int]:
    """Elements from the lowest address to the first element, and to just past the highest."""
    reaches = [stride * (size - 1) for size, stride in zip(operand.shape, operand.strides, strict=True)]
    return -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + 1


def working_bytes(problem: Problem) -> int:
    """About the memory that checking and timing take, the double-precision answer included."""
    operands = [*problem.inputs, problem.out]
    wide = 16 if problem.sum_type.kind == "c" else 8
    return sum(_span(each)[1] * each.dtype.itemsize + 3 * wide * each.size for each in operands)


def _is_inexact(dtype: DType) -> bool:
    return is_float(dtype) or dtype.kind == "c"


def _middle(dtype: DType) -> int:
    return 128 if dtype.kind == "u" else 0


def _random(random: np.random.Generator, count: int, dtype: DType, spread: float) -> Array:
    values: NDArray[Any] = random.standard_normal(count, np.float32)
    if dtype.kind == "b":
        return values > 0
    if is_integer(dtype):
        return (np.clip(values * _INTEGER_SPREAD, -128, 127).round() + _middle(dtype)).astype(dtype)
    if dtype.kind == "c":
        values = values + 1j * random.standard_normal(count, np.float32)
    # Scaling in the operand's own type fills all its bits, so a sum in a narrower type shows as an error.
    return (values.astype(dtype) * dtype.type(0.9 * spread)).astype(dtype, copy=False)


def _placed(memory: Array, operand: Operand) -> Array:
    """`memory` seen with the operand's shape and strides."""
    strides = tuple(stride * operand.dtype.itemsize for stride in operand.strides)
    return device_of(memory).strided(memory, _span(operand)[0], operand.shape, strides)


def _quant(problem: ProductProblem) -> Quant:
    # A GPU's libraries take no zero points, and would never be timed with one.
    x_zero_point = _middle(problem.x.dtype) + (3 if problem.device.is_host else 0)
    points: dict[str, Any] = {"x_zero_point": x_zero_point, "w_zero_point": _middle(problem.w.dtype)}
    if not problem.epilogue.scaled:
        return Quant(**points)
    # These leave the results about as spread out as the operands.
    scale = np.linspace(0.5, 1, problem.out.shape[problem.channel_axis]) / (_INTEGER_SPREAD * problem.depth**0.5)
    return Quant(**points, scale=scale, out_zero_point=_middle(problem.out.dtype), residual_scale=0.5)


def sample(operand: Operand, device: Device, random: np.random.Generator, spread: float = 1) -> Array:
    count = _span(operand)[1]
    draws = _random(random, min(count, _MOST_DRAWS), operand.dtype, spread)
    return _placed(device.upload(draws if count == len(draws) else np.resize(draws, count)), operand)


def sample_arguments(problem: Problem) -> Arguments:
    """Seeded values for a problem that is not empty. Float results are of about unit size."""
    random = np.random.default_rng(0)

    def array(operand: Operand, spread: float = 1) -> Array:
        return sample(operand, problem.device, random, spread)

    arguments = Arguments(_blank(problem.out, problem.device), array(problem.x), None, None, None, None, None, None)
    for name, operand in list(problem.slots.items())[1:]:
        setattr(arguments, name, array(operand, problem.depth**-0.5 if isinstance(problem, ProductProblem) else 1))
    if isinstance(problem, QuantizeProblem):
        arguments.w, arguments.bias = abs(arguments.w) / 50 + 0.01, abs(arguments.bias) // 2
    if isinstance(problem, ProductProblem):
        epilogue = problem.epilogue
        if epilogue.bias:
            bias_type = problem.out.dtype if epilogue.narrow_bias else problem.sum_type
            arguments.bias = array(Operand((problem.out.shape[problem.channel_axis],), (1,), bias_type))
        if epilogue.residual is not None:
            arguments.residual = array(problem.out._replace(dtype=epilogue.residual))
        if epilogue.quant:
            arguments.quant = _quant(problem)
        if epilogue.activation in ("relu", "clamp"):
            whole = is_integer(problem.sum_type) and not epilogue.scaled
            limits = {"relu": np.iinfo(problem.sum_type).max, "clamp": 100} if whole else {"relu": math.inf, "clamp": 6}
            arguments.clamp = (0, limits[epilogue.activation])
    return arguments


def _blank(operand: Operand, device: Device) -> Array:
    return _placed(device.upload(np.zeros(_span(operand)[1], operand.dtype)), operand)


def spoil(out: Array) -> None:
    """Fill a result with values that show if a plan leaves them there."""
    device, value = device_of(out), np.full(1, math.nan if _is_inexact(out.dtype) else 85).astype(out.dtype)
    device.assign(out, device.strided(device.upload(value), 0, out.shape, (0,) * out.ndim))


def _epsilon(dtype: DType) -> float:
    return 2.0**-7 if is_bfloat16(dtype) else float(np.finfo(dtype).eps)


def _widened(array: Array) -> Array:
    return array.astype(np.promote_types(array.dtype, FLOAT64)) if array is not None else None


class Answer:
    """What a result should be: the reference's, in double precision where the sums are rounded."""

    def __init__(self, problem: Problem, arguments: Arguments) -> None:
        self._is_on_host = not problem.device.has_numpy_operations
        if self._is_on_host:  # the same seed gives the same arrays there
            problem = dataclasses.replace(problem, device=CPU)
            arguments = dataclasses.replace(sample_arguments(problem), quant=arguments.quant)
        self._rounded = _is_inexact(problem.sum_type) and _is_inexact(problem.out.dtype)
        if self._rounded:
            wide = np.promote_types(problem.sum_type, FLOAT64)
            problem = dataclasses.replace(problem, sum_type=wide, out=problem.out._replace(dtype=wide))
            arguments = dataclasses.replace(arguments, x=_widened(arguments.x), w=_widened(arguments.w))
        out = _blank(problem.out, problem.device)
        planned(table.implementations(problem)[-1], problem, {})(dataclasses.replace(arguments, out=out))
        self._values = out
        self._wide = np.promote_types(self._values.dtype, FLOAT64)
        # A result of a few sums may be small by chance, though its terms are not.
        least = 1.0 if problem.macs else 1e-300
        self._largest = max(float(abs(self._values.astype(self._wide, copy=False)).max()), least)

    def error(self, out: Array) -> float:
        """The largest difference, relative to the largest output."""
        out = device_of(out).download(out) if self._is_on_host else out
        with np.errstate(all="ignore"):
            if not self._rounded and (out == self._values).all():
                return 0.0
            difference = abs(out.astype(self._wide) - self._values)
            if not math.isfinite(difference.max()):  # a narrow result may overflow, rightly
                difference[out == self._values.astype(out.dtype)] = 0
        error = float(np.nan_to_num(float(difference.max()) / self._largest, nan=1.0, posinf=1.0))
        return error if self._rounded else max(error, _epsilon(FLOAT64))

    def tolerance(self, problem: Problem) -> float:
        if not self._rounded:
            return 0.0
        terms = problem.macs / problem.out.size if problem.macs else problem.x.size / problem.out.size
        summing = _epsilon(problem.sum_type) * max(1000, 4 * math.sqrt(terms))
        tf32 = 1e-2 if problem.precision == "fast" and _epsilon(problem.sum_type) == _epsilon(FLOAT32) else 0
        return max(summing, tf32, 2 * _epsilon(problem.out.dtype))
