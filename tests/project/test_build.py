import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(sys.platform == "win32", reason="there pip brings the compiler")
def test_a_missing_compiler_gets_one_sentence(tmp_path, monkeypatch):
    pytest.importorskip("setuptools")
    monkeypatch.setenv("CC", "absent-cc")
    command = [sys.executable, "setup.py", "-q", "build_ext", "--build-temp", tmp_path, "--build-lib", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    sentence = "Building dispatch needs a C compiler, and absent-cc was not found: install gcc or clang."
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, sentence) and "Traceback" not in done.stderr


def test_the_search_for_packages_stays_out_of_the_build_folder(tmp_path, monkeypatch):
    """Wine keeps a link to the whole file system there."""
    configuration = pytest.importorskip("setuptools.config.pyprojecttoml")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "dispatch", tmp_path / "dispatch")
    (tmp_path / "build/windows/wine").mkdir(parents=True)
    entered, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: entered.append(Path(folder).name) or scandir(folder))
    packages = configuration.read_configuration(tmp_path / "pyproject.toml")["tool"]["setuptools"]["packages"]
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "dispatch").rglob("*.py")}
    assert set(packages) == folders
    assert "ops" in entered and "windows" not in entered
