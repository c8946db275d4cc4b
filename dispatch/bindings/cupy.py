"""CuPy, imported on first use."""

import functools
import importlib
from typing import Any


@functools.cache
def cupy() -> Any:
    return importlib.import_module("cupy")


@functools.cache
def gpu_absence() -> str | None:
    """Why no GPU can be used, as a sentence."""
    try:
        cupy()
    except ImportError as error:
        if error.name == "cupy":
            return "CuPy is not installed: add the cuda12 or cuda13 extra."
        return f"CuPy cannot be imported: {' '.join(str(error).split())}"
    if int(cupy().__version__.partition(".")[0]) < 14:
        return f"CuPy {cupy().__version__} is too old: 14 is needed."
    if cupy().cuda.runtime.is_hip:
        return "This CuPy is built for ROCm, not CUDA."
    try:
        cupy().cuda.runtime.getDeviceCount()
    except cupy().cuda.runtime.CUDARuntimeError as error:
        return f"CuPy finds no usable NVIDIA driver and GPU ({error})."
    return None


def gpu_count() -> int:
    return 0 if gpu_absence() else int(cupy().cuda.runtime.getDeviceCount())
