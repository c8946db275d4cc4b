"""Drop-in convolution and matmul for NumPy and CuPy arrays, on the fastest implementation at hand."""

from dispatch import ndimage, signal
from dispatch.bindings import native as _native  # noqa: F401  (threadpoolctl looks for its library)
from dispatch.core import thread_control as _thread_control
from dispatch.core.calls import Call, scope
from dispatch.core.errors import UnsupportedError
from dispatch.core.prepacked import Prepacked
from dispatch.core.quant import Quant
from dispatch.core.settings import config, configure
from dispatch.core.version import VERSION as _VERSION
from dispatch.ops.arrays import prepack
from dispatch.ops.conv import conv1d, conv2d, conv3d
from dispatch.ops.explain import Candidate, Explanation, explain, tune
from dispatch.ops.matmul import batch_matmul, dense, matmul
from dispatch.ops.numpy_filters import convolve, correlate
from dispatch.ops.pool import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from dispatch.ops.softmax import softmax
from dispatch.report.profile import Profile, profile

__version__ = _VERSION

_thread_control.register()

__all__ = [
    "Call",
    "Candidate",
    "Explanation",
    "Prepacked",
    "Profile",
    "Quant",
    "UnsupportedError",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_matmul",
    "config",
    "configure",
    "conv1d",
    "conv2d",
    "conv3d",
    "convolve",
    "correlate",
    "dense",
    "explain",
    "matmul",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "ndimage",
    "prepack",
    "profile",
    "scope",
    "signal",
    "softmax",
    "tune",
]
