"""Puts the doubles of cuDNN and cuBLAS in front of the real libraries."""

import threading
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

from on_host import device

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


@dataclass
class Handle:
    device: int = field(default_factory=device.current_device)
    stream: int | None = None  # forgotten after each call, since the next must set its own
    thread: threading.Thread | None = None
    math: int = 0

    def use(self, name):
        assert device.has_context(), "this thread has no CUDA context"
        assert self.device == device.current_device(), "the handle is from another device"
        assert self.thread in (None, threading.current_thread()) or not self.thread.is_alive(), "a shared handle"
        assert self.stream is not None, "the stream was not set"
        device.record(name, self.stream)
        self.stream, self.thread = None, threading.current_thread()


def as_tf32(values):
    """Tensor cores keep 10 bits of a float32's fraction."""
    return (values.astype(np.float32).view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


class Double:
    """Its methods stand in for the functions of the same names, behind the same C signatures. The rest is real."""

    BROKEN = None  # the status for a fault of ours

    def __init__(self, ffi, real):
        self.ffi, self.real, self.handles = ffi, real, []
        self.failing = {}  # by function: a status to return instead of running
        for name in dir(type(self)):
            if name.startswith(("cudnn", "cublas")):
                setattr(self, name, self._through_c(name))

    def _through_c(self, name):
        method = getattr(self, name)

        def guarded(*arguments):
            try:
                with np.errstate(all="ignore"):
                    return self.failing.get(name) or method(*arguments) or (0 if "LastError" not in name else None)
            except Exception as error:
                device.faults.append(error)
                return self.BROKEN

        return self.ffi.callback(self.ffi.typeof(getattr(self.real, name)), guarded)

    def __getattr__(self, name):
        return getattr(self.real, name)

    def address(self, pointer):
        return int(self.ffi.cast("uintptr_t", pointer))

    def create(self, result):
        self.handles.append(Handle())
        result[0] = self.ffi.cast(self.ffi.typeof(result).item, len(self.handles))

    def handle(self, pointer):
        return self.handles[self.address(pointer) - 1]


def install():
    from dispatch.bindings import nvidia
    from on_host import cublas_double, cudnn_double

    doubles, open_library = {"cudnn": cudnn_double.Cudnn, "cublas": cublas_double.Cublas}, nvidia.open_library
    nvidia.open_library = lambda ffi, name, *others: doubles[name](ffi, open_library(ffi, name, *others))
    cublas_double.serve_cupy()
