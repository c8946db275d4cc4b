"""Random transposed convolutions, and gradients of convolutions."""

import functools
import math

import numpy as np

from contract import oracle
from contract.arithmetic import Arithmetic
from contract.arrays import one_in, stored, weighted
from contract.checking import Case
from contract.geometry import KernelLayout, Layout, per_axis, spans
from contract.products import Convolution


def _cropping(rng, conv):
    """The caller's `padding` and `output_padding`, what they crop before each axis, and the result's size."""
    extras = [rng.randint(0, max(pair) - 1) * one_in(rng, 2) for pair in zip(conv.stride, conv.dilation, strict=True)]
    sizes, form = conv.out_shape[2:], weighted(rng, {"pairs": 3, "equal": 3, "valid": 2, "same": 1, "same_lower": 1})
    pairs, extent = [], []
    for size, step, span, extra in zip(sizes, conv.stride, spans(conv.kernel, conv.dilation), extras, strict=True):
        whole = (size - 1) * step + span + extra
        if form.startswith("same"):  # windows shorter than the stride leave empty sums at the end
            total = whole - size * step
            before = max(0, total // 2 if form == "same" else total - total // 2)
            pairs.append((before, total - before))
        elif form == "pairs":
            before = rng.randint(0, min(span + 1, whole - 1))
            pairs.append((before, rng.randint(0, min(span + 1, whole - 1 - before))))
        else:
            pairs.append((rng.randint(0, min(span, (whole - 1) // 2)) * (form == "equal"),) * 2)
        extent.append(whole - sum(pairs[-1]))
    befores = [before for before, _ in pairs]
    padding = {"pairs": pairs, "equal": per_axis(rng, befores)}.get(form, form)
    return {"padding": padding, "output_padding": per_axis(rng, extras)}, befores, extent


def _by_output_channel(w, groups):
    """From all the inputs by one group's outputs, to one group's inputs by all the outputs."""
    by_group = w.reshape(groups, len(w) // groups, *w.shape[1:])
    return by_group.swapaxes(0, 1).reshape(len(w) // groups, groups * w.shape[1], *w.shape[2:])


def _by_input_channel(w, groups):
    by_group = w.reshape(len(w), groups, w.shape[1] // groups, *w.shape[2:])
    return by_group.swapaxes(0, 1).reshape(groups * len(w), w.shape[1] // groups, *w.shape[2:])


def _transposed(rng, arithmetic, conv, layout):
    x, w = arithmetic.operands(conv.out_shape, conv.w_shape, conv.outputs * math.prod(conv.kernel))
    kernel_layout = KernelLayout.random(rng, layout, "IO")
    x, w = layout.store(rng, x), stored(rng, kernel_layout.spell(w))
    by_output = _by_output_channel(kernel_layout.canonical(w.values), conv.groups)
    centred_x, centred_w = arithmetic.centred(layout.canonical(x.values), by_output, w_axis=1)
    cropping, befores, extent = _cropping(rng, conv)
    window = (conv.stride, befores, extent, conv.dilation, conv.groups)
    sums = oracle.convolve_transposed(centred_x, _by_input_channel(centred_w, conv.groups), *window)
    options, dtype, expected, tolerance = arithmetic.finish(sums, functools.partial(layout.store_residual, rng))
    options |= conv.options(rng) | cropping | layout.options | kernel_layout.options
    expected, op = layout.spell(np.moveaxis(expected, -1, 1)), f"conv_transpose{conv.rank}d"
    return Case(op, [x, w], options, dtype, expected, tolerance, arithmetic.data, one_in(rng, 2))


def _input_gradient(rng, arithmetic, conv, layout):
    gradient, w = arithmetic.operands(conv.out_shape, conv.w_shape, conv.outputs * math.prod(conv.kernel))
    kernel_layout = KernelLayout.random(rng, layout)
    gradient, w = layout.store(rng, gradient), stored(rng, kernel_layout.spell(w))
    operands = oracle.widened(layout.canonical(gradient.values)), oracle.widened(kernel_layout.canonical(w.values))
    window = (conv.stride, [before for before, _ in conv.pairs], conv.sizes, conv.dilation, conv.groups)
    sums = oracle.convolve_transposed(operands[0], operands[1].conj(), *window)
    options, dtype, expected, tolerance = arithmetic.finish(layout.spell(np.moveaxis(sums, -1, 1)))
    options |= conv.options(rng) | layout.options | kernel_layout.options
    op, prepack = f"grad.conv{conv.rank}d_input", one_in(rng, 2)
    return Case(op, [w, gradient], options, dtype, expected, tolerance, arithmetic.data, prepack, expected.shape)


def _weight_gradient(rng, arithmetic, conv, layout):
    values = arithmetic.operands(conv.x_shape, conv.out_shape, conv.batch * math.prod(conv.out_shape[2:]))
    operands, kernel_layout = [layout.store(rng, each) for each in values], KernelLayout.random(rng, layout)
    x, gradient = (oracle.widened(layout.canonical(each.values)) for each in operands)
    sums = oracle.weight_gradient(x, gradient, conv.kernel, conv.stride, conv.pairs, conv.dilation, conv.groups)
    options, dtype, expected, tolerance = arithmetic.finish(kernel_layout.spell(sums))
    options |= conv.options(rng) | layout.options | kernel_layout.options
    op = f"grad.conv{conv.rank}d_weight"
    return Case(op, operands, options, dtype, expected, tolerance, arithmetic.data, size=expected.shape)


@np.errstate(all="ignore")
def _adjoint(rng, integers, kinds, conv=None):
    conv = conv or Convolution.random(rng)
    layout = Layout.random(rng, conv.rank, conv.batch)
    return weighted(rng, kinds)(rng, Arithmetic.random(rng, integers), conv, layout)


_TRANSPOSED, _WEIGHTS = {_transposed: 2, _input_gradient: 1}, {_weight_gradient: 1}
float_transposed = functools.partial(_adjoint, integers=False, kinds=_TRANSPOSED)
integer_transposed = functools.partial(_adjoint, integers=True, kinds=_TRANSPOSED)


def weight_gradient(rng):
    return _adjoint(rng, one_in(rng, 4), _WEIGHTS)


def either_gradient(rng, conv):
    return _adjoint(rng, one_in(rng, 4), {_input_gradient: 1, _weight_gradient: 1}, conv)
