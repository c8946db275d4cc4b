"""Every figure in the manual. Use an idle machine: one busy core makes the OpenMP peers ten times slower.

python benchmarks                  all the parts that this machine can run, with their reports in build/figures
python benchmarks PART [ARGS ...]  one part; `--help` after it says more
"""

import argparse
import importlib
import subprocess
import sys
from pathlib import Path

from commands import CANNOT_RUN_HERE

PARTS = {
    "layers": "convolutions, products and filters, beside seven libraries",
    "functions": "attention, norms and pools, beside PyTorch",
    "training": "adjoints, complex layers and a training step, beside PyTorch",
    "dropins": "SciPy's and NumPy's functions and scikit-image, beside the originals",
    "networks": "ONNX models, beside ONNX Runtime and OpenVINO",
    "startup": "imports, first calls, loading models, and whole commands",
    "sweeps": "peaks, scaling, memory and errors",
    "choice": "the untuned choice, beside the best candidate",
    "never_slower": "each drop-in function at every size, beside its original",
    "opencl": "an OpenCL device, beside CLBlast",
    "gpu": "an NVIDIA card, beside PyTorch",
}
HERE = Path(__file__).resolve().parent
FIGURES = HERE.parent / "build/figures"


def run_apart(part: str) -> int:
    """In a process of its own, so that no part meets another's threads, caches or memory."""
    report = FIGURES / f"{part}.txt"
    arguments = ["--chart", str(FIGURES / "speed.png")] if part == "layers" else []
    print(f"\n# {part}: {PARTS[part]}", flush=True)
    with subprocess.Popen([sys.executable, "-u", HERE, part, *arguments], stdout=subprocess.PIPE) as child:
        subprocess.run(["tee", report], stdin=child.stdout, check=True)
    return child.returncode


def run_all() -> int:
    FIGURES.mkdir(parents=True, exist_ok=True)
    statuses = {part: run_apart(part) for part in PARTS}
    print()
    for part, status in statuses.items():
        outcome = {0: "done", CANNOT_RUN_HERE: "cannot run on this machine"}.get(status, "FAILED")
        print(f"{part:14}{outcome}")
    return int(any(status not in (0, CANNOT_RUN_HERE) for status in statuses.values()))


def main() -> int:
    listing = "\n".join(f"  {part:14}{subject}" for part, subject in PARTS.items())
    parser = argparse.ArgumentParser(
        "python benchmarks", description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=PARTS, metavar="PART")
    part = parser.parse_args(sys.argv[1:2]).part
    if part is None:
        return run_all()
    sys.argv[:2] = [f"python benchmarks {part}"]
    return importlib.import_module(part).main()


sys.exit(main())
