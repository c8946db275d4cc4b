"""Why a family of GPU implementations is absent, and its version if it is not."""

from abc import abstractmethod

from dispatch.bindings import cublas
from dispatch.bindings.cupy import cupy, gpu_absence
from dispatch.bindings.nvidia import Absent
from dispatch.problems.implementation import Implementation, P


class OnGpu(Implementation[P]):
    def absence(self) -> str | None:
        if reason := gpu_absence():
            return reason
        try:
            self.version()
        except Absent as absent:
            return str(absent)
        return None

    @abstractmethod
    def version(self) -> str:
        """Loads the library, or raises `Absent`."""


class OnCublas(OnGpu[P]):
    def version(self) -> str:
        return "cuBLAS {}.{}.{}".format(*cublas.version())


class OwnKernel(OnGpu[P]):
    def version(self) -> str:
        xp = cupy()
        try:
            major, minor = xp.cuda.nvrtc.getVersion()
        except (ImportError, OSError, RuntimeError) as error:
            raise Absent(f"NVRTC cannot be loaded: {' '.join(str(error).split())}") from None
        return f"NVRTC {major}.{minor}, CuPy {xp.__version__}"
