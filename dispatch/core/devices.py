"""Where an array lives: "cpu" for NumPy, "cuda:N" for CuPy."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy or a CuPy array


def is_cupy(value: object) -> bool:
    # Whoever holds a CuPy array has imported CuPy; nobody else should pay for that import.
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.ndarray)


def device_of(array: Array) -> str:
    return "cpu" if isinstance(array, np.ndarray) else f"cuda:{array.device.id}"


@functools.cache
def array_module(device: str) -> Any:
    return np if device == "cpu" else importlib.import_module("cupy")


def _bounds(array: Array) -> tuple[int, int]:
    if array.flags.c_contiguous:
        return array.data.ptr, array.data.ptr + array.nbytes
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    first = array.data.ptr + sum(reach for reach in reaches if reach < 0)
    return first, first + sum(map(abs, reaches)) + array.itemsize


def _bounds_meet(first: Array, second: Array) -> bool:
    (start, end), (other_start, other_end) = _bounds(first), _bounds(second)
    return start < other_end and other_start < end


def overlap_test(device: str) -> Callable[[Array, Array], bool]:
    """Whether two arrays may share memory. CuPy's own test misses views that reached it separately, as from DLPack."""
    return np.may_share_memory if device == "cpu" else _bounds_meet


def number_of(device: str) -> int:
    return int(device.partition(":")[2])


def current(device: str) -> contextlib.AbstractContextManager[Any]:
    """Makes a GPU the current one inside a `with` block."""
    return contextlib.nullcontext() if device == "cpu" else array_module(device).cuda.Device(number_of(device))


def bind_context(device: str) -> None:
    """A new thread has a current GPU but no context on it, which the libraries need. CuPy binds one only to launch."""
    array_module(device).cuda.runtime.setDevice(number_of(device))


def device_name(device: str) -> str:
    """A GPU's model, such as "NVIDIA H100 80GB HBM3, sm_90"."""
    properties = array_module(device).cuda.runtime.getDeviceProperties(number_of(device))
    return f"{properties['name'].decode()}, sm_{properties['major']}{properties['minor']}"


@functools.cache
def gpu_absence() -> str | None:
    """Why no GPU can be used, as a sentence. This imports CuPy."""
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        if error.name == "cupy":
            return "CuPy is not installed: add the cuda12 or cuda13 extra."
        return f"CuPy cannot be imported: {' '.join(str(error).split())}"
    if int(cupy.__version__.partition(".")[0]) < 14:
        return f"CuPy {cupy.__version__} is too old: 14 is needed."
    if cupy.cuda.runtime.is_hip:
        return "This CuPy is built for ROCm, not CUDA."
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return f"CuPy finds no usable NVIDIA driver and GPU ({error})."
    return None
