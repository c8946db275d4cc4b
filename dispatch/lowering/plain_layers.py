"""Attention, layer normalization and quantization in plain array operations, for NumPy and CuPy alike."""

import math
from typing import Any

import numpy as np

from dispatch.core.arrays import Array
from dispatch.core.dtypes import FLOAT64, is_integer
from dispatch.problems import AttentionProblem, LayerNormProblem, QuantizeProblem
from dispatch.problems.implementation import Arguments

_SCORES_AT_A_TIME = 1 << 22


def _in_groups(array: Array, groups: int) -> Array:
    """[..., groups, heads in each, rows, columns]. A single head stays one, to broadcast."""
    array = array[(None,) * (3 - array.ndim)]
    groups = min(groups, array.shape[-3])
    return array.reshape(*array.shape[:-3], groups, array.shape[-3] // groups, *array.shape[-2:])


def attend(xp: Any, problem: AttentionProblem, arguments: Arguments) -> None:
    """A few queries at a time."""
    out, (keys, size), dtype = arguments.out, problem.w.shape[-2:], problem.sum_type
    if not keys:
        out[...] = 0
        return
    groups = (1, *problem.w.shape)[-3]
    q, k, v = (
        _in_groups(each.astype(dtype, copy=False), groups) for each in (arguments.x, arguments.w, arguments.bias)
    )
    mask = None if arguments.residual is None else _in_groups(arguments.residual, groups)
    scale = 1 / math.sqrt(max(size, 1)) if problem.scale is None else problem.scale
    step = max(_SCORES_AT_A_TIME // (math.prod(out.shape[:-2]) * keys), 1)
    for first in range(0, out.shape[-2], step):
        rows = (..., slice(first, first + step), slice(None))
        scores = xp.matmul(q[rows], k.swapaxes(-1, -2)) * dtype.type(scale)
        if mask is not None:
            part = mask[rows] if mask.shape[-2] > 1 else mask
            scores = scores + (xp.where(part, 0, -math.inf) if part.dtype.kind == "b" else part).astype(dtype)
        if problem.is_causal:
            is_hidden = xp.arange(keys) > xp.arange(first, first + scores.shape[-2])[:, None]
            scores = xp.where(is_hidden, dtype.type(-math.inf), scores)  # indexing by it would wait for a GPU
        largest = scores.max(-1, keepdims=True)
        powers = xp.exp(scores - xp.where(largest == -math.inf, 0, largest))
        total = powers.sum(-1, np.promote_types(dtype, FLOAT64), keepdims=True)
        out[rows] = xp.where(total == 0, 0, xp.matmul(powers, v) / total).reshape(out[rows].shape)


def layer_norm(xp: Any, problem: LayerNormProblem, arguments: Arguments) -> None:
    x = arguments.x.astype(np.promote_types(problem.sum_type, FLOAT64))
    if not problem.keeps_mean:
        x -= x.mean(-1, keepdims=True)
        x -= x.mean(-1, keepdims=True)  # the first mean's rounding, which a small variance would magnify
    x /= xp.sqrt((x * x).mean(-1, keepdims=True) + problem.eps)
    if arguments.w is not None:
        x *= arguments.w
    arguments.out[...] = x if arguments.bias is None else x + arguments.bias


def quantize(xp: Any, problem: QuantizeProblem, arguments: Arguments) -> None:
    along_axis = [-1 if axis == problem.axis else 1 for axis in range(len(problem.x.shape))]
    scale, zero, dtype = arguments.w.reshape(along_axis), arguments.bias.reshape(along_axis), problem.out.dtype
    if not is_integer(dtype):
        arguments.out[...] = (arguments.x.astype(np.int32) - zero).astype(problem.sum_type) * scale
        return
    steps = xp.rint(arguments.x.astype(problem.sum_type) / scale) + zero
    arguments.out[...] = xp.fmin(xp.fmax(steps, np.iinfo(dtype).min), np.iinfo(dtype).max)
