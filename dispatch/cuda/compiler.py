"""Compiling our kernels with NVRTC, and launching them."""

import functools
from collections.abc import Callable, Mapping
from importlib import resources
from typing import Any, TypeAlias

import numpy as np

from dispatch.bindings.cupy import cupy
from dispatch.core.dtypes import DType, is_bfloat16, is_integer
from dispatch.core.errors import Declined
from dispatch.devices import Device

Macros: TypeAlias = Mapping[str, int | str | DType]
Launch: TypeAlias = Callable[[tuple[Any, ...]], None]

MAX_BLOCKS = 2**31 - 1
# RawKernel would add -ftz=true, which loses subnormal numbers, so NVRTC is called directly.
_OPTIONS = ("--std=c++17", "--fmad=false")
_C_TYPES = {"b1": "bool", "f2": "float16", "f4": "float", "f8": "double"}
_C_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}


def c_type(dtype: DType) -> str | None:
    """What our kernels call this type, if they know it."""
    if is_integer(dtype):
        return f"{'signed' if dtype.kind == 'i' else 'unsigned'} {_C_INTEGERS[dtype.itemsize]}"
    return "bfloat16" if is_bfloat16(dtype) else _C_TYPES.get(f"{dtype.kind}{dtype.itemsize}")


@functools.cache
def _text(file: str) -> str:
    """A file of kernels/, with those that it includes."""
    lines = (resources.files(__package__) / "kernels" / file).read_text(encoding="utf-8").splitlines()
    return "\n".join(_text(line.split('"')[1]) if line.startswith('#include "') else line for line in lines)


def source(name: str, macros: Macros) -> str:
    def spelled(value: int | str | DType) -> object:
        return c_type(value) if isinstance(value, np.dtype) else value if isinstance(value, str) else int(value)

    return "".join(f"#define {macro} {spelled(value)}\n" for macro, value in macros.items()) + _text(f"{name}.cu")


def compile_source(text: str, capability: int) -> bytes:
    """Machine code for such a GPU, or PTX for the driver to translate if NVRTC is older than the GPU."""
    nvrtc = cupy().cuda.nvrtc
    known = max((each for each in nvrtc.getSupportedArchs() if each <= capability), default=capability)
    program = nvrtc.createProgram(text, "dispatch.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*_OPTIONS, f"-arch={'sm' if known == capability else 'compute'}_{known}"))
        return bytes(nvrtc.getCUBIN(program) if known == capability else nvrtc.getPTX(program))
    except nvrtc.NVRTCError as error:
        raise Declined(f"NVRTC fails with {error}: {' '.join(nvrtc.getProgramLog(program).split())}") from None
    finally:
        nvrtc.destroyProgram(program)


@functools.cache
def _module(device: Device, text: str) -> Any:
    cuda = device.xp.cuda
    module = cuda.Module()
    with device.current():
        module.load(compile_source(text, int(cuda.Device().compute_capability)))
    return module


def kernel(device: Device, file: str, macros: Macros, blocks: int, threads: int, function: str | None = None) -> Launch:
    """Launches a function of kernels/`file`.cu, by default its namesake, on the current stream and device."""
    if blocks > MAX_BLOCKS:
        raise Declined(f"It would need {blocks:,} blocks of threads, and a grid holds {MAX_BLOCKS:,}.")
    try:
        loaded = _module(device, source(file, macros)).get_function(function or file)
    except device.xp.cuda.driver.CUDADriverError as error:
        raise Declined(f"The driver cannot load our kernel: {error}.") from None
    return functools.partial(loaded, (blocks,), (threads,))


def by_value(struct: bytes) -> Any:
    """CuPy passes an array of one element as a struct."""
    return np.frombuffer(struct, f"V{len(struct)}")
