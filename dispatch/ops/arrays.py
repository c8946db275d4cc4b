"""Which objects count as arrays, and how an array becomes a problem's operand."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import numpy as np

from dispatch.core.devices import Array, device_of, is_cupy
from dispatch.core.dtypes import DType, is_numeric, native_order
from dispatch.core.prepacked import Prepacked, snapshot, without_copying
from dispatch.core.problems import Operand, Shape, dense_strides

Adapter: TypeAlias = Callable[[Array], Array] | None  # None leaves the array as it is


def is_dask(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__")


def as_array(name: str, value: Any) -> Array:
    """A plain NumPy or CuPy array, never through a hidden transfer or the loss of a mask."""
    if is_cupy(value):
        return value
    if isinstance(value, Prepacked):
        raise TypeError(f"{name} cannot be prepacked: only the weights (w or b) can")
    if isinstance(value, np.ndarray | np.generic):
        if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array, whose mask would be lost: pass {name}.filled(value)")
    elif is_dask(value):
        raise TypeError(f"{name} is a Dask array and would not stay lazy here: pass {name}.compute()")
    elif hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__") or hasattr(value, "__array__"):
        kind = f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"
        raise TypeError(f"{name} is a {kind}: convert it with numpy.asarray({name}) or cupy.asarray({name})")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not an array: {error}") from None


def signature(array: Array) -> Hashable:
    """All that a description can learn from an array."""
    if isinstance(array, np.ndarray):
        return array.shape, array.strides, array.dtype, array.flags.aligned
    memory = array.data
    return array.shape, array.strides, array.dtype, memory.ptr % array.itemsize, memory.device_id


def check_numeric(name: str, array: Array) -> None:
    if not is_numeric(array.dtype):
        raise TypeError(f"{name} must hold numbers of NumPy's types or bfloat16, not {array.dtype}")


def common_device(**arrays: Array) -> str:
    (first, device), *others = ((name, device_of(array)) for name, array in arrays.items() if array is not None)
    for name, other in others:
        if other != device:
            raise TypeError(
                f"{first} is on {device} but {name} is on {other}: move one with cupy.asarray or cupy.asnumpy"
            )
    return device


def _is_aligned(array: Array) -> bool:
    return bool(array.flags.aligned if isinstance(array, np.ndarray) else array.data.ptr % array.itemsize == 0)


def is_addressable(array: Array) -> bool:
    """Whether C can index the array by whole elements."""
    whole = all(stride % array.itemsize == 0 for stride in array.strides)
    return whole and array.dtype.isnative and _is_aligned(array)


def element_strides(array: Array) -> Shape:
    axes = zip(array.shape, array.strides, strict=True)
    return tuple(stride // array.itemsize if size > 1 and array.size else 0 for size, stride in axes)


def phantom(shape: Shape, strides: Shape) -> Array:
    """An array of bytes with no memory behind it, for working out the strides of views. Never read it."""
    if max(shape, default=0) >= 2**63 or Operand(shape, strides, np.dtype(np.int8)).size >= 2**63:
        raise ValueError(f"an array of shape {shape} is too large to address")
    return np.lib.stride_tricks.as_strided(np.empty(1, np.int8), shape, strides)


def viewed(shape: Shape, strides: Shape, dtype: DType, view: Adapter) -> Operand:
    """The operand that `view` makes of such an array."""
    array = phantom(shape, strides)
    if view is not None:
        array = view(array)
    return Operand(array.shape, element_strides(array), dtype)


def adapt(
    array: Array, view: Adapter = None, dtype: DType | None = None, copy: bool = False
) -> tuple[Operand, Adapter]:
    """The operand that arrays like this one become, and how. Only what C cannot index is copied.

    A gapless array keeps its memory order, except with `copy`, which gives C order.
    """
    dtype = native_order(array.dtype) if dtype is None else dtype
    if not copy and dtype == array.dtype and is_addressable(array):
        return viewed(array.shape, element_strides(array), dtype, view), view
    strides = element_strides(array)
    order = sorted(range(array.ndim), key=lambda axis: -strides[axis])
    if copy or strides != dense_strides(array.shape, order):
        order = sorted(order)
    inverse = np.argsort(order).tolist()

    def convert(given: Array) -> Array:
        with np.errstate(all="ignore"):
            converted = given.transpose(order).astype(dtype, order="C").transpose(inverse)
        return converted if view is None else view(converted)

    return viewed(array.shape, dense_strides(array.shape, order), dtype, view), convert


def prepack(w: Any) -> Prepacked:
    """Snapshot constant weights, so that calls pack them once instead of every time."""
    if isinstance(w, Prepacked):
        return w
    array = as_array("w", w)
    check_numeric("w", array)
    return without_copying(snapshot(array))
