"""Compiles csrc/ into the `_dispatch_native` extension. Everything else is in pyproject.toml."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy
from cffi import FFI
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Arrays cross into C by id(): the buffer protocol takes ten times as long, and refuses strided and bfloat16
# arrays. The data pointer's place is fixed by NumPy's ABI, since every extension inlines PyArray_DATA.
GLUE = """
#include "dispatch.h"
#include "libraries/libraries.h"

static void *array_data(uintptr_t id) {
    struct array { PyObject_HEAD void *data; };
    return id == (uintptr_t)Py_None ? NULL : ((struct array *)id)->data;
}

static int run_on_arrays(const dsp_plan *plan, const dsp_values *values, uintptr_t out, uintptr_t x, uintptr_t w,
                         uintptr_t packed, uintptr_t bias, uintptr_t residual, int64_t first_job, int64_t end_job) {
    dsp_arrays arrays = {array_data(out),    array_data(x),    array_data(w),
                         array_data(packed), array_data(bias), array_data(residual)};
    return dsp_run(plan, values, &arrays, first_job, end_job);
}

static int pack_array(const dsp_plan *plan, const dsp_values *values, uintptr_t w, uintptr_t packed, int64_t first_job,
                      int64_t end_job) {
    return dsp_pack(plan, values, &(dsp_arrays){.w = array_data(w), .packed = array_data(packed)}, first_job, end_job);
}
"""
FLAGS = ["-O2", "-g0", "-std=gnu11", "-ffp-contract=off", "-fno-strict-aliasing", "-fwrapv", "-fvisibility=hidden"]
FLAGS += ["-fno-math-errno", "-pthread", "-Wno-psabi"]
FLAGS += ["-fno-lto"]  # some Pythons pass on their own -flto, which moves all the work into one serial link
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))  # such a Python has no stable ABI


def files(pattern: str, folder: str = "csrc") -> list[str]:
    return sorted(path.as_posix() for path in Path(folder).rglob(pattern))


def in_parallel(compile_one: Callable[[str], str], sources: list[str]) -> list[str]:
    """The instruction sets take longest, so they start first."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return list(pool.map(compile_one, sorted(sources, key=lambda source: Path(source).parent.name != "isa")))


class UnixBuild(build_ext):
    """setuptools compiles the files of one extension in turn."""

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            sys.exit(f"On Windows, dispatch builds only for x86-64, and this Python is for {sysconfig.get_platform()}.")
        if not shutil.which(compiler := self.compiler.compiler_so[0]):
            sys.exit(f"Building dispatch needs a C compiler, and {compiler} was not found: install gcc or clang.")
        compile_in_turn = self.compiler.compile

        def compile_at_once(sources: list[str], **options: Any) -> list[str]:
            return in_parallel(lambda source: compile_in_turn([source], **options)[0], sources)

        self.compiler.compile = compile_at_once
        super().build_extensions()


class WindowsBuild(build_ext):
    """With the Clang and MinGW that pip fetches as `ziglang`.

    MSVC lacks the vector types of our kernels, and GCC misaligns them on Windows's stack.
    """

    def get_ext_filename(self, name: str) -> str:
        """The same from any system, as this may be a cross build."""
        return super().get_ext_filename(name) if IS_FREE_THREADED else f"{name}.pyd"

    def build_extension(self, extension: Extension) -> None:
        if not importlib.util.find_spec("ziglang"):
            sys.exit("Building dispatch for Windows needs a C compiler: run `pip install ziglang`.")
        clang = [sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-windows-gnu"]
        macros = [f"-D{name}={value or 1}" for name, value in extension.define_macros]
        macros += ["-DMS_WIN64=", "-DNDEBUG", *["-DPy_GIL_DISABLED=1"] * IS_FREE_THREADED]
        includes = [f"-I{folder}" for folder in (*self.include_dirs, *extension.include_dirs)]

        def compile_one(source: str) -> str:
            target = str(Path(self.build_temp, f"{Path(source).parent.name}_{Path(source).stem}.obj"))
            subprocess.run([*clang, *FLAGS, *macros, *includes, "-c", source, "-o", target], check=True)
            return target

        objects, target = in_parallel(compile_one, extension.sources), Path(self.get_ext_fullpath(extension.name))
        python = f"python3{sys.version_info.minor}t" if IS_FREE_THREADED else "python3"
        library = next(filter(Path.exists, (Path(folder, f"{python}.lib") for folder in self.library_dirs)))
        linked = Path(self.build_temp, target.name)  # apart, since the linker leaves other files beside it
        subprocess.run([*clang, "-shared", "-s", "-O2", *objects, library, "-o", linked], check=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(linked, target)


builder = FFI()
for header in ("csrc/dispatch.h", "csrc/libraries/libraries.h"):
    builder.cdef(re.sub(r"(?m)^#.*$", "", Path(header).read_text()))
builder.cdef("".join(f"{prototype};" for prototype in re.findall(r"static ([^{]*) \{", GLUE)))
builder.set_source(
    "_dispatch_native",
    GLUE,
    sources=[source for source in files("*.c") if not source.startswith("csrc/libdispatch/")],
    depends=[*files("*.h"), *files("*.h", "dispatch/bindings")],
    include_dirs=["csrc", numpy.get_include()],
    libraries=["m"],
    # For development: leaves out the instruction sets beyond AVX2 and plain NEON.
    define_macros=[("DSP_QUICK_BUILD", None)] if os.environ.get("DISPATCH_QUICK_BUILD") == "1" else [],
    extra_compile_args=FLAGS,
    extra_link_args=["-pthread"],
    py_limited_api=not IS_FREE_THREADED,
)

if __name__ == "__main__":
    setup(
        cffi_modules=["setup.py:builder"],
        cmdclass={"build_ext": WindowsBuild if sysconfig.get_platform() == "win-amd64" else UnixBuild},
        options={} if IS_FREE_THREADED else {"bdist_wheel": {"py_limited_api": "cp311"}},
    )
