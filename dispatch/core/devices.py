"""Where an array lives: "cpu" for NumPy, "cuda:N" for CuPy."""

import importlib
import sys
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy or a CuPy array


def is_cupy(value: object) -> bool:
    # Whoever holds a CuPy array has imported CuPy; nobody else should pay for that import.
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.ndarray)


def device_of(array: Array) -> str:
    return "cpu" if isinstance(array, np.ndarray) else f"cuda:{array.device.id}"


def array_module(device: str) -> Any:
    return np if device == "cpu" else importlib.import_module("cupy")
