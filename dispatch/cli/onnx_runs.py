"""Runs a whole model for the command: to learn the shapes that depend on data, and to time it."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto

from dispatch.choice.timing import median_seconds
from dispatch.cli.onnx_shapes import Tensors
from dispatch.core import settings
from dispatch.core.arrays import Array
from dispatch.core.dtypes import is_float
from dispatch.core.errors import UnsupportedError
from dispatch.devices import CPU
from dispatch.onnx.interface import Interface
from dispatch.onnx.session import InferenceSession, compiled
from dispatch.report.columns import threads_text


def read_feed(options: list[str]) -> dict[str, Array]:
    feed = {}
    for option in options:
        name, _, file = option.partition("=")
        if not (name and file):
            raise ValueError(f"--input takes an input's name and a file, as in tokens=tokens.npy, not {option!r}")
        try:  # mapped, so that a header which claims more than the file holds is refused at once
            feed[name.strip()] = np.array(np.lib.format.open_memmap(os.path.expanduser(file), "r"))
        except ValueError as error:
            raise ValueError(f"{file} does not hold one array of numbers, as numpy.save writes it: {error}") from None
    return feed


def values_in_a_run(model: ModelProto, path: Path, feed: Mapping[str, Array], names: Iterable[str]) -> dict[str, Any]:
    interface, watched, wanted = Interface(model), copy.deepcopy(model), list(dict.fromkeys(names))
    checked, overridden = interface.checked(feed)
    del watched.graph.output[:]
    watched.graph.output.extend(ValueInfoProto(name=name) for name in wanted)
    try:
        program = compiled([watched], os.path.abspath(path), overridden)
    except UnsupportedError as error:
        raise ValueError(f"--input runs the model, but {error}") from None
    with np.errstate(all="ignore"):
        values = program([checked.get(name) for name in (*interface.input_names, *overridden)])
    return {name: value for name, value in zip(wanted, values, strict=True) if isinstance(value, np.ndarray)}


def _sample(tensors: Tensors, name: str) -> Array:
    """Integers are mostly indices, lengths and masks, and 1 is valid as each."""
    shape, dtype = tensors.shapes[name], tensors.dtype(name)
    return (
        np.random.default_rng(0).random(shape, np.float32).astype(dtype) if is_float(dtype) else np.ones(shape, dtype)
    )


def time_model(path: Path, tensors: Tensors, feed: Mapping[str, Array], defaults: Mapping[str, Any]) -> str:
    """A note for the report. Layers can be timed without their weights, so a model that cannot run is no mistake."""
    try:
        with settings.unwatched(**{name: defaults[name] for name in ("threads", "precision") if name in defaults}):
            session = InferenceSession(path)
            feed = feed or {each.name: _sample(tensors, each.name) for each in session.get_inputs()}
            session.run(None, feed)
            seconds, threads = median_seconds(CPU, lambda: session.run(None, feed)), settings.current().threads
    except (ValueError, MemoryError, KeyError) as error:
        return f"The whole model was not timed: {error}"
    return f"The whole model takes {seconds * 1e3:,.3f} ms on the CPU with {threads_text(threads)}."
