"""dispatch info: the processor, the kernels, the libraries found and why others were not."""

from __future__ import annotations

import itertools
import platform
from typing import Any

import numpy as np
from rich.table import Table
from rich.text import Text

import dispatch
from dispatch.bindings.native import machine
from dispatch.choice import store, table
from dispatch.core import settings
from dispatch.devices import Device, numbered
from dispatch.report.columns import printable


def _library(family: str) -> dict[str, Any]:
    enabled = [each for each in table.members(family) if settings.current().disable.isdisjoint(each.names)]
    present = [each for each in enabled if each.absence() is None]
    absence = enabled[0].absence() if enabled else "It is disabled by DISPATCH_DISABLE."
    return {
        "available": bool(present),
        "version": present[0].version() if present else None,
        "reason": None if present else absence,
        "implementations": sorted({each.name for each in enabled}),
    }


def _models(kind: str) -> list[str]:
    devices = (numbered(kind, number) for number in itertools.count())
    return [device.model() for device in itertools.takewhile(lambda device: not device.absence(), devices)]


def facts(device: Device | None = None) -> dict[str, Any]:
    """With a device, which must be there, only the libraries that serve it."""
    now, cpu, families = settings.current(), machine(), set(settings.FAMILIES)
    if device is not None:
        if absence := device.absence():
            raise ValueError(f"--device {device}: {absence}")
        families = {each.family for each in table.on_device(device.kind) if each.family != "reference"}
    return {
        "dispatch": dispatch.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "cpu": {name: getattr(cpu, name) for name in ("name", "vendor", "family", "l1_bytes", "l2_bytes", "l3_bytes")},
        "kernels": {"isa": cpu.isa, "left_out": dict(cpu.left_out)},
        "gpus": _models("cuda"),
        "opencl": _models("opencl"),
        "settings": {
            "threads": now.threads,
            "precision": now.precision,
            "autotune": now.autotune,
            "disable": sorted(now.disable),
        },
        "store": str(store.folder()),
        "libraries": {family: _library(family) for family in settings.FAMILIES if family in families},
    }


def as_table(known: dict[str, Any]) -> Table:
    grid = Table.grid(padding=(0, 2, 0, 0))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")

    def add(label: str, text: str, style: str = "") -> None:
        grid.add_row(label, Text(printable(text), style))

    now = known["settings"]
    add("dispatch", f"{known['dispatch']}, on Python {known['python']} and NumPy {known['numpy']}")
    add("CPU", known["cpu"]["name"])
    add("caches", ", ".join(f"L{level} {known['cpu'][f'l{level}_bytes'] >> 10:,} KiB" for level in (1, 2, 3)))
    add("estimates", f"at the {known['cpu']['family']} rates")
    add("kernels", known["kernels"]["isa"])
    for isa, reason in known["kernels"]["left_out"].items():
        add("", f"not {isa}: {reason}", "dim")
    for kind, models in (("cuda", known["gpus"]), ("opencl", known["opencl"])):
        for number, name in enumerate(models):
            add(f"{kind}:{number}", name)
    add(
        "settings",
        f"threads {now['threads']}, precision {now['precision']}, autotune {'on' if now['autotune'] else 'off'}",
    )
    if now["disable"]:
        add("disabled", ", ".join(now["disable"]))
    add("store", known["store"])
    grid.add_row()
    for family, library in known["libraries"].items():
        algorithms = ", ".join(name.partition(".")[2] for name in library["implementations"])
        if library["available"]:
            add(family, ": ".join(filter(None, (library["version"], algorithms))), "green")
        else:
            add(family, library["reason"], "dim")
    return grid
