"""Where arrays live and work runs. Another kind of device is a subclass of `Device`, and its lines here."""

import functools
from collections.abc import Iterable

import numpy as np

from dispatch.core.arrays import is_cupy
from dispatch.devices.base import Device
from dispatch.devices.cpu import Cpu
from dispatch.devices.cuda import Cuda

__all__ = ["CPU", "Device", "device_of", "find_device", "hardware_of", "numbered"]

_KINDS: dict[str, type[Device]] = {"cpu": Cpu, "cuda": Cuda}


@functools.cache
def numbered(kind: str, number: int) -> Device:
    return _KINDS[kind](number)


CPU = numbered("cpu", 0)


def find_device(value: object) -> Device | None:
    """None for what is not an array of any device."""
    if is_cupy(value):
        return numbered("cuda", value.data.device_id)  # type: ignore[attr-defined]
    return CPU if isinstance(value, np.ndarray) else None


def device_of(array: object) -> Device:
    return CPU if type(array) is np.ndarray else find_device(array) or CPU


def hardware_of(devices: Iterable[Device]) -> str:
    return " and ".join(sorted({device.model() for device in devices})) or CPU.model()
