"""Convolutions and matrix products, with what has been fused into them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dispatch.core.arrays import Array
from dispatch.core.dtypes import at_least_float32, is_bfloat16, is_float
from dispatch.dropin.einsum import einsum
from dispatch.onnx.operators import arithmetic, joining
from dispatch.onnx.operators.registry import BUILDERS, UnfitError, operator
from dispatch.ops.conv import conv1d, conv2d, conv3d
from dispatch.ops.conv_transpose import conv_transpose1d, conv_transpose2d, conv_transpose3d
from dispatch.ops.copies import dense_copy
from dispatch.ops.matmul import dense, matmul
from dispatch.problems.prepacked import without_copying

Bound = Callable[..., Any]
AUTO_PADS = {"SAME_UPPER": "same", "SAME_LOWER": "same_lower", "VALID": 0}
_AXES = ("W", "HW", "DHW")


def padding_of(auto_pad: str, pads: Sequence[int] | None) -> Any:
    if auto_pad in AUTO_PADS or not pads:
        return AUTO_PADS.get(auto_pad, 0)
    return tuple(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))


def rounds_up(ceil_mode: int, padding: Any) -> bool:
    """A SAME padding sets the result's size by itself."""
    return bool(ceil_mode) and not isinstance(padding, str)


def packed(w: Array, is_constant: bool) -> Any:
    """Nothing else holds a model's constants, so they need no snapshot."""
    if not is_constant:
        return w
    return without_copying(w if w.flags.c_contiguous else dense_copy(w))


def activate(x: Array, activation: Any) -> Array:
    if isinstance(activation, tuple):
        return arithmetic.clip(x, *activation)
    if activation in ("gelu", "gelu_tanh"):
        return arithmetic.gelu(x, "none" if activation == "gelu" else "tanh")
    if activation == "silu":
        return x * BUILDERS["Sigmoid"].function(x)
    names = {None: "Identity", "relu": "Relu", "sigmoid": "Sigmoid", "hardswish": "HardSwish"}
    return BUILDERS[names[activation]].function(x)


def with_residual(product: Bound, x: Array, residual: Array, activation: Any) -> Array:
    """Only now do the shapes show whether the addend that was fused broadcasts."""
    try:
        return product(x, residual=residual, activation=activation)
    except ValueError:  # if it is about anything else, it comes again
        sums = product(x)
        return activate(sums + residual, activation)


class Windows:
    """Keeps images channels last in memory, behind ONNX's channels-first shapes."""

    def __init__(self, rank: int, kernel_letters: str, adds_apart: bool = True) -> None:
        """Without `adds_apart`, an addend that broadcasts is turned down."""
        if not 1 <= rank <= len(_AXES):
            raise UnfitError
        self.to_last, self.to_first = (0, *range(2, rank + 2), 1), (0, rank + 1, *range(1, rank + 1))
        self._adds_apart = adds_apart
        self.layouts = {"layout": f"N{_AXES[rank - 1]}C", "kernel_layout": kernel_letters + _AXES[rank - 1]}

    def last(self, x: Array) -> Array:
        x = x.transpose(self.to_last)
        return x if x.strides[-1] == x.itemsize or x.shape[-1] == 1 else dense_copy(x)

    def run(self, product: Bound, x: Array, residual: Array, activation: Any) -> Array:
        if residual is None:
            return product(self.last(x), activation=activation).transpose(self.to_first)
        try:
            last = residual[(None,) * (x.ndim - residual.ndim)].transpose(self.to_last)
            return product(self.last(x), residual=last, activation=activation).transpose(self.to_first)
        except ValueError:  # the addend broadcasts; if it is about anything else, it comes again
            if not self._adds_apart:
                raise UnfitError from None
            return activate(self.run(product, x, None, None) + residual, activation)


def channels_last_product(w: Any, bias: Array, attributes: dict[str, Any], **more: Any) -> functools.partial[Array]:
    """It passes no default, since every option is read again in each run, from memory that has left the cache."""
    rank, options = len(w.shape) - 2, {"bias": bias} if bias is not None else {}
    for name, attribute in (("stride", "strides"), ("dilation", "dilations")):
        if set(values := attributes.get(attribute, ())) - {1}:
            options[name] = tuple(values)
    if attributes.get("group", 1) != 1:
        options["groups"] = attributes["group"]
    if any(attributes.get("pads", ())) or attributes.get("auto_pad") in AUTO_PADS:
        options["padding"] = padding_of(attributes.get("auto_pad", ""), attributes.get("pads"))
    conv = (conv1d, conv2d, conv3d)[rank - 1]
    return functools.partial(conv, w=w, **Windows(rank, "OI").layouts, **options, **more)


def convolution(
    w: Any, bias: Array, attributes: dict[str, Any], fill: Any = 0, adds_apart: bool = True, **more: Any
) -> Bound:
    """A step of x, and of any addend and Pad's `pads` that have been fused. That Pad adds `fill`, our zero."""
    rank, activation = len(w.shape) - 2, attributes.get("activation")
    windows, plain = Windows(rank, "OI", adds_apart), channels_last_product(w, bias, attributes, **more)
    padding = plain.keywords.get("padding", 0)

    @functools.lru_cache(maxsize=64)
    def padded(pads: tuple[int, ...]) -> Bound | None:
        pairs = joining.pad_pairs(rank + 2, pads)
        if isinstance(padding, str) or any(pairs[0] + pairs[1]) or min(pads) < 0:
            return None
        return functools.partial(plain, padding=tuple(map(tuple, np.add(pairs[2:], padding).tolist())))

    def run(x: Array, residual: Array = None, pads: Array = None, **changes: Any) -> Array:
        product = plain if pads is None else padded(tuple(pads.tolist()))
        if product is None:
            x, product = joining.pad(x, pads, fill), plain
        return windows.run(functools.partial(product, **changes) if changes else product, x, residual, activation)

    return run


@operator("Conv", weights=(1, 2), sized_by=(4,))
def conv(w: Array, bias: Array, is_constant: bool = False, **attributes: Any) -> Bound:
    return convolution(packed(w, is_constant), bias, attributes)


def _cropping_to_output_shape(x: Array, kernel: Sequence[int], attributes: dict[str, Any]) -> dict[str, Any]:
    """ONNX's reference fails on most of these."""
    defaults = (("strides", 1), ("dilations", 1), ("output_padding", 0))
    stride, dilation, extra = (np.array(attributes.get(name, default)) for name, default in defaults)
    whole = stride * np.subtract(x.shape[2:], 1) + dilation * np.subtract(kernel, 1) + 1 + extra
    excess = whole - attributes["output_shape"][-len(kernel) :]
    cropped = np.maximum(excess, 0)
    before = (cropped + (attributes.get("auto_pad") != "SAME_UPPER")) // 2
    padding = (*before.tolist(), *(cropped - before).tolist())
    return {"padding": padding, "output_padding": tuple((extra + cropped - excess).tolist())}


@operator("ConvTranspose", weights=(1, 2))
def conv_transpose(w: Array, bias: Array, is_constant: bool = False, **attributes: Any) -> Bound:
    windows = Windows(w.ndim - 2, "IO")
    product = functools.partial(
        (conv_transpose1d, conv_transpose2d, conv_transpose3d)[w.ndim - 3],
        w=packed(w, is_constant),
        bias=bias,
        stride=tuple(attributes.get("strides", (1,))),
        padding=padding_of(attributes.get("auto_pad", ""), attributes.get("pads")),
        output_padding=tuple(attributes.get("output_padding", (0,))),
        groups=attributes.get("group", 1),
        dilation=tuple(attributes.get("dilations", (1,))),
        **windows.layouts,
    )
    kernel = w.shape[2:]

    def run(x: Array, residual: Array = None) -> Array:
        cropping = _cropping_to_output_shape(x, kernel, attributes) if "output_shape" in attributes else {}
        return windows.run(functools.partial(product, **cropping), x, residual, attributes.get("activation"))

    return run


@operator("Dense", weights=(1, 2))
def dense_layer(w: Array, bias: Array, is_constant: bool = False, activation: Any = None) -> Bound:
    """What a MatMul or a Gemm with constant float weights becomes. `w` is N x K."""
    product = functools.partial(dense, w=packed(w, is_constant), bias=bias)

    def run(x: Array, residual: Array = None) -> Array:
        return (
            product(x, activation=activation) if residual is None else with_residual(product, x, residual, activation)
        )

    return run


@operator("MatMul")
def multiply(a: Array, b: Array) -> Array:
    return matmul(a, b).astype(a.dtype, copy=False)


@operator("Gemm")
def gemm(
    a: Array, b: Array, c: Array = None, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0
) -> Array:
    wide = at_least_float32(a.dtype) if is_float(a.dtype) else a.dtype
    sums = matmul(a.mT if transA and a.ndim > 1 else a, b.mT if transB and b.ndim > 1 else b, dtype=wide)
    sums = sums if alpha == 1 else sums * alpha
    if c is not None and beta != 0:
        sums = sums + (c if beta == 1 else c * beta)
    return sums.astype(a.dtype, copy=False)


@operator("Einsum")
def contract(*inputs: Array, equation: str) -> Array:
    """NumPy's has no bfloat16."""
    operands = (each.astype(np.float32) if is_bfloat16(each.dtype) else each for each in inputs)
    return einsum(equation.replace(" ", ""), *operands).astype(inputs[0].dtype, copy=False)
