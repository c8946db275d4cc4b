"""Our declarations, compiled against NVIDIA's own headers. cffi's ABI mode takes them on trust."""

import os
import re
import subprocess
from pathlib import Path

import cffi
import pytest
from cuda.pathfinder import find_nvidia_header_directory

import dispatch

HEADERS = {"cudnn": "cudnn.h", "cublas": "cublas_v2.h"}
TYPEDEFS_WITH_BODIES = re.compile(r"typedef (?:enum|struct \w+) \{[^}]*\} (\w+);")


def declarations(library):
    return (Path(dispatch.__file__).parent / "bindings" / f"{library}_declarations.h").read_text()


def compiler_errors(library, text):
    """C lets a prototype or a typedef be repeated only if it agrees. Constants and layouts become assertions."""
    ffi, claims = cffi.FFI(), []
    ffi.cdef(text)
    for name in TYPEDEFS_WITH_BODIES.findall(text):
        kind = ffi.typeof(name)
        claims.append(f"sizeof({name}) == {ffi.sizeof(name)}")
        if kind.kind == "enum":
            claims += [f"({name}){value} == {constant}" for constant, value in kind.relements.items()]
        else:
            for member, field in kind.fields:
                claims.append(f"offsetof({name}, {member}) == {field.offset}")
                claims.append(f"__builtin_types_compatible_p(typeof((({name} *)0)->{member}), {field.type.cname})")
    # Naming each function first shows that the header has it too.
    functions = re.findall(r"(\w+)\(", re.sub(r"//.*", "", text))
    assert functions and claims
    program = [f"#include <stddef.h>\n#include <{HEADERS[library]}>"]
    program += [f'_Static_assert({claim}, "{claim}");' for claim in (*claims, *(f"sizeof &{f}" for f in functions))]
    program.append(TYPEDEFS_WITH_BODIES.sub("", text))
    folders = [f"-I{find_nvidia_header_directory(each)}" for each in (library, "cudart")]
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"  # has crt/, where no wheel brought it
    command = ["gcc", "-std=gnu11", "-fsyntax-only", *folders, "-idirafter", toolkit, "-x", "c", "-"]
    done = subprocess.run(command, input="\n".join(program), text=True, capture_output=True)
    return done.stderr if done.returncode else ""


@pytest.mark.parametrize("library", HEADERS)
def test_they_agree_with_the_headers(library):
    assert compiler_errors(library, declarations(library)) == ""


@pytest.mark.parametrize(
    ("library", "right", "wrong", "named"),
    [
        ("cudnn", "CUDNN_FMA_MATH = 3", "CUDNN_FMA_MATH = 4", "CUDNN_FMA_MATH"),
        ("cudnn", "size_t memory;", "int memory;", "memory"),
        ("cudnn", "float time;", "int time;", "time"),
        ("cudnn", "int reserved[3];", "int reserved[1];", "reserved"),
        ("cudnn", "size_t workspace_bytes", "int workspace_bytes", "cudnnConvolutionForward"),
        ("cudnn", "cudnnSetStream", "cudnnSetQueue", "cudnnSetQueue"),
        ("cublas", "long long a_stride", "int a_stride", "cublasGemmStridedBatchedEx"),
    ],
)
def test_a_planted_mistake_is_caught(library, right, wrong, named):
    assert right in declarations(library)
    assert named in compiler_errors(library, declarations(library).replace(right, wrong))
