"""Doubles of the CUDA runtime and driver: two H100s, as far as CuPy can tell."""

import ctypes
import itertools
import threading
import time
import types
from typing import NamedTuple

import numpy as np

from on_host import build

DEVICES = 2
MEMORY = 80 * 2**30
ALIGNMENT = 256

_libc = ctypes.CDLL(None)
_libc.free.argtypes = [ctypes.c_void_p]
_identifiers = itertools.count(0x1000, 0x10)
_current = threading.local()
_allocations, _modules, _functions, _events, _sources, _callbacks = {}, {}, {}, {}, {}, []
_capturing = set()


class Step(NamedTuple):
    name: str
    device: int
    stream: int | None


log = []  # the work that was queued, and each wait of the host's
faults = []  # an exception cannot pass through the C callers of a double


def current_device():
    return getattr(_current, "device", 0)


def has_context():
    """A thread starts with device 0 as its current one, but with no context."""
    return hasattr(_current, "device")


def _set_device(device):
    _current.device = device


def _bind_context():
    _set_device(current_device())


def record(name, stream=None):
    log.append(Step(name, current_device(), stream))


def memory(address, dtype, shape, strides):
    """A NumPy view, which must lie within one allocation on the current device. Strides count elements."""
    dtype = np.dtype(dtype)
    size = (1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))) * dtype.itemsize
    owners = [on for start, (length, on) in _allocations.copy().items() if start <= address <= start + length - size]
    assert owners == [current_device()], f"{size} bytes at {address:#x} are not in this device's memory"
    buffer = (ctypes.c_char * size).from_address(address)
    return np.ndarray(shape, dtype, buffer, strides=[stride * dtype.itemsize for stride in strides])


def _allocate(size, flags=0):
    """Exactly `size` bytes, so that the sanitizer sees one more. They read as NaN."""
    pointer = ctypes.c_void_p()
    assert _libc.posix_memalign(ctypes.byref(pointer), ctypes.c_size_t(ALIGNMENT), ctypes.c_size_t(size)) == 0
    ctypes.memset(pointer, 0xFF, min(size, 2**26))
    _allocations[pointer.value] = size, current_device()
    return pointer.value


def _free(address):
    del _allocations[address]
    _libc.free(address)


def _copy(target, source, size, kind, stream=None):
    to_host = kind == 2
    record("wait" if to_host or stream is None else "copy", stream)
    ctypes.memmove(target, source, size)


def _fill(address, value, size, stream=None):
    record("fill", stream)
    ctypes.memset(address, value, size)


def _record_event(event, stream):
    _events[event] = time.perf_counter()


def _launch(function, *launch):
    *sizes, shared_bytes, stream, arguments, _ = launch
    name, device, entry, has_barriers = _functions[function]
    assert device == current_device(), f"{name} was loaded on another device"
    assert not shared_bytes, "dynamic shared memory is not provided"
    record(name, stream)
    ran = build.scheduler().launch(entry, ctypes.c_void_p(arguments), (ctypes.c_uint * 6)(*sizes), has_barriers)
    assert ran, f"{name} has too large a grid or block, or a barrier that only some threads reach"


def _new(table, value):
    identifier = next(_identifiers)
    table[identifier] = value
    return identifier


def _get_function(module, name):
    device, entries = _modules[module]
    return _new(_functions, (name, device, *entries[name]))


def _attribute(number, device):
    return {16: 132, 75: 9, 76: 0}.get(number, 0)  # multiprocessors, and the compute capability


def _nothing(*arguments):
    return None


def _wait(*arguments):
    record("wait")


def _identifier(*arguments):
    return next(_identifiers)


RUNTIME = {
    "getDeviceCount": lambda: DEVICES,
    "getDevice": current_device,
    "setDevice": _set_device,
    "deviceGetAttribute": _attribute,
    "getDeviceProperties": lambda device: {"name": b"Stand-in for an H100", "major": 9, "minor": 0},
    "memGetInfo": lambda: (MEMORY - sum(size for size, _ in _allocations.copy().values()), MEMORY),
    "driverGetVersion": lambda: 13000,
    "runtimeGetVersion": lambda: 13000,
    "pointerGetMemoryType": lambda address: 0,
    "malloc": _allocate,
    "hostAlloc": _allocate,
    "free": _free,
    "freeHost": _free,
    "memcpy": _copy,
    "memcpyAsync": _copy,
    "memset": _fill,
    "memsetAsync": _fill,
    "eventRecord": _record_event,
    "eventQuery": lambda event: 0,
    "eventElapsedTime": lambda start, stop: 1e3 * (_events[stop] - _events[start]),
    "streamIsCapturing": lambda stream: stream in _capturing,
    "streamWaitEvent": lambda stream, event: record("order", stream),
    **dict.fromkeys(("deviceSynchronize", "streamSynchronize", "eventSynchronize"), _wait),
    **dict.fromkeys(("eventCreateWithFlags", "streamCreate", "streamCreateWithFlags"), _identifier),
    **dict.fromkeys(("streamCreateWithPriority",), _identifier),
    "_ensure_context": _bind_context,
    **dict.fromkeys(("eventDestroy", "streamDestroy"), _nothing),
}
DRIVER = {
    "moduleLoadData": lambda image: _new(_modules, (current_device(), _sources[image])),
    "moduleGetFunction": _get_function,
    "moduleUnload": _nothing,
    "launchKernel": _launch,
}
_C_TYPES = {"PyObject *": ctypes.py_object, "int": ctypes.c_int, "unsigned int": ctypes.c_uint, "float": ctypes.c_float}


def _replace(module, doubles):
    """CuPy links the runtime statically, and its Cython modules reach it through a table of capsules."""
    api = ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    repoint = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(("PyCapsule_SetPointer", api))

    def callback(name, signature):
        result, _, parameters = signature.rstrip(")").partition("(")
        parameters = parameters.partition("int __pyx_skip_dispatch")[0].split(",")
        kinds = [kind.strip() for kind in (result, *parameters) if kind.strip() not in ("", "void")]

        def guarded(*arguments):
            try:
                return doubles[name](*arguments)
            except Exception as error:
                faults.append(error)
                return 0

        _callbacks.append(ctypes.PYFUNCTYPE(*(_C_TYPES.get(kind, ctypes.c_ssize_t) for kind in kinds))(guarded))
        api.Py_IncRef(ctypes.py_object(_callbacks[-1]))  # CuPy frees memory until the interpreter's very end
        return _callbacks[-1]

    for name in doubles:
        capsule = module.__pyx_capi__[name]
        repoint(capsule, callback(name, name_of(capsule).decode()))
        setattr(module, name, lambda *arguments, name=name: doubles[name](*arguments))


def _compile_for_the_host(cupy):
    def compile_cupy_kernel(source, options=(), *, name_expressions=None, **others):
        module, image = cupy.cuda.Module(), source.encode() + repr((options, name_expressions)).encode()
        _sources[image] = build.cupy_module(source, options, name_expressions or ())
        module.load(image)
        module._set_mapping({name: name for name in name_expressions or ()})
        return module

    # Ours go through NVRTC all the same, and the machine code that comes out stands for its source.
    real, programs = cupy.cuda.nvrtc, {}

    def create_program(source, *others):
        program = real.createProgram(source, *others)
        programs[program] = source
        return program

    def get_cubin(program):
        image = real.getCUBIN(program)
        assert image.startswith(b"\x7fELF")
        _sources[image] = build.our_module(programs.pop(program))
        return image

    cupy.cuda.compiler._compile_module_with_cache = compile_cupy_kernel
    cupy.cuda.nvrtc = types.SimpleNamespace(**vars(real) | {"createProgram": create_program, "getCUBIN": get_cubin})


def install():
    """Call this before anything imports CuPy."""
    from cupy_backends.cuda.api import driver, runtime

    _replace(runtime, RUNTIME)
    _replace(driver, DRIVER)
    import cupy

    cupy._core.set_routine_accelerators([])
    cupy._core.set_reduction_accelerators([])
    _compile_for_the_host(cupy)
    if build.SANITIZING:
        cupy.cuda.set_allocator(None)  # a pool would hide the ends of arrays
