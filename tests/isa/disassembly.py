"""Reads the compiled inner loop of each table's full tile: disassembly.py TOOLCHAIN.

An emulator says nothing of speed, but a loop that spills, waits on its own sums or loads too much cannot be fast.
"""

import re
import subprocess
import sys
from typing import NamedTuple

from toolchains import objects

# The instruction that takes in a sum, per kernel
_X86_FLOATS = {"multiply_f32": "vfmadd231ps", "multiply_f64": "vfmadd231pd"}
_VNNI = {"multiply_i8": "vpdpbusd", "multiply_i16": "vpdpwssd"}
KERNELS = {
    "x86_64": {
        "avx2": _X86_FLOATS | {"multiply_i16": "vpaddd"},
        "avx_vnni": _VNNI,
        "avx512": _X86_FLOATS | {"multiply_i16": "vpaddd"},
        "avx512_vnni": _VNNI,
        "amx": {"multiply": "tdpbusd"},
    },
    "aarch64": {
        "neon": {"multiply_f32": "fmla", "multiply_f64": "fmla", "multiply_i16": "smlal2?"},
        "neon_dotprod": {"multiply_i8": "sdot"},
        "neon_i8mm": {"multiply_i8": "smmla"},
    },
}
# Enough sums to keep every multiplier busy through its latency
_LEAST_SUMS = {"amx": 4, "avx2": 10, "avx_vnni": 10}
_VECTOR = r"%[xyzt]mm\d+|\b[vqds]\d+\b"


class Loop(NamedTuple):
    sums: int
    multiplies: int
    loads: int
    spills: int
    copies: int
    instructions: int


def _listing(architecture, path, *options):
    program = "objdump" if architecture == "x86_64" else "aarch64-linux-gnu-objdump"
    text = subprocess.run([program, "-d", *options, path], capture_output=True, text=True, check=True).stdout
    return [(int(address, 16), rest.strip()) for address, rest in re.findall(r"(?m)^ +(\w+):\t(.*)$", text)]


def _innermost_loops(code):
    jumps = [(address, re.match(r"(?:j|b\.|b\s|cb|tb).*?(\w+) <", text)) for address, text in code]
    spans = [(int(jump[1], 16), address) for address, jump in jumps if jump and int(jump[1], 16) <= address]
    for start, end in spans:
        if not any(start <= inner[0] and inner[1] < end for inner in spans):
            yield [text for address, text in code if start <= address <= end]


def _stack_pattern(code):
    """x29 is the frame pointer only in a function that sets it from sp. Otherwise it is one more register."""
    has_frame = any(re.match(r"(mov|add)\sx29, sp", text) for _, text in code)
    return r"\(%rsp|\[sp" + r"|\[x29" * has_frame


def _measure(body, multiply, x86, stack):
    products = [re.findall(_VECTOR, text)[-1 if x86 else 0] for text in body if re.search(rf"\b{multiply}\b", text)]
    vectors = [text for text in body if re.search(_VECTOR, text)]
    memory = [text for text in vectors if re.search(r"\(%|\[(x|sp)", text)]
    spills = [text for text in memory if re.search(rf"{stack}|^st|^vmov\S* +%.mm\d+,.*\(", text)]
    copies = [text for text in vectors if re.match(r"vmov\S* +%.mm\d+,%|mov\sv\d+\.16b", text)]
    loads = len(memory) + sum(text.startswith("ldp") for text in memory)
    return Loop(len(set(products)), len(products), loads, len(spills), len(copies), len(body))


def main(toolchain):
    architecture, failed = toolchain.partition("-")[0], []
    paths = {path.stem: path for path in objects(toolchain)}
    for isa, kernels in KERNELS[architecture].items():
        for function, multiply in kernels.items():
            code = _listing(architecture, paths[isa], "--no-show-raw-insn", f"--disassemble={function}")
            x86, stack = architecture == "x86_64", _stack_pattern(code)
            loop = max(_measure(body, multiply, x86, stack) for body in _innermost_loops(code))
            print(f"{isa:13}{function:14}", ", ".join(f"{count} {what}" for what, count in loop._asdict().items()))
            # Processors load at least as many vectors a cycle as they multiply, and rename a few copies away.
            crowded = loop.loads > loop.multiplies or loop.copies > loop.multiplies / 8
            if loop.spills or crowded or loop.sums < _LEAST_SUMS.get(isa, 16):
                failed.append(f"{isa} {function}")
    if architecture == "x86_64":  # the emulator that runs this table has AVX-512, so it would not notice
        evex = [text for _, text in _listing(architecture, paths["avx_vnni"], "--insn-width=15") if text[:3] == "62 "]
        failed += [f"avx_vnni needs AVX-512 for {text}" for text in evex[:1]]
    sys.exit(f"slow or unsafe code in: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
