"""Runs the Python examples of a page of the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_examples(page):
    """Its blocks run in order and share their names, which are returned."""
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in re.finditer(r"(?ms)^```python\n(.*?)^```", text):
        lines_before = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback points into the page
        exec(compile(lines_before + block[1], str(page), "exec"), names)
    return names
