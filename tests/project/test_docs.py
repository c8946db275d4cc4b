"""The manual's examples run as they stand, its links lead somewhere, and it covers every public name."""

import re

import pytest

import dispatch
from dispatch.cli import words
from support.manual import ROOT, run_examples

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])


@pages
def test_examples_run(page, tmp_path, monkeypatch):
    if page.name == "opencl.md":
        pytest.skip("it needs a driver, so tests/opencl runs it")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DISPATCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("dispatch.calling.operators.OPERATORS", dict(words.OPERATORS))  # one page adds an operator
    monkeypatch.setattr("dispatch.choice.table.BROUGHT_BY_OPERATORS", [])
    try:
        run_examples(page)
    except ModuleNotFoundError as error:
        if error.name not in ("cupy", "torch"):
            raise
        pytest.skip(f"the rest of the page needs {error.name}")


def sections_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pages
def test_links_lead_to_files_and_sections(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text("utf-8"))
    for file, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        assert not section or section in sections_of(target), f"{file}#{section}"


def test_every_public_name_is_in_the_manual():
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    names = {re.sub(r"pool[23]d", "pool1d", name) for name in dispatch.__all__}
    assert [name for name in names if not re.search(rf"\b{name}\b", text)] == []
