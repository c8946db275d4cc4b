"""The formats of a report. Each loads its libraries when first used."""

import importlib
from collections.abc import Callable
from pathlib import Path

from dispatch.report.model import Report

_WRITERS = {"table": "terminal.render", "json": "data.as_json", "csv": "data.as_csv", "html": "page.render"}
FORMATS = tuple(_WRITERS)
ENDINGS = {".html": "html", ".json": "json", ".csv": "csv"}


def format_of(path: Path, endings: dict[str, str] = ENDINGS) -> str:
    if path.suffix.lower() not in endings:
        *others, last = endings
        raise ValueError(f"the name of a report ends in {', '.join(others)} or {last}, unlike {str(path)!r}")
    return endings[path.suffix.lower()]


def writer(name: str) -> Callable[[Report], str]:
    module, _, function = _WRITERS[name].partition(".")
    try:
        return getattr(importlib.import_module(f"dispatch.report.{module}"), function)  # type: ignore[no-any-return]
    except ModuleNotFoundError as error:
        if name != "html":
            raise
        raise ModuleNotFoundError(
            f"HTML reports need {error.name}: install the `report` extra", name=error.name
        ) from None
