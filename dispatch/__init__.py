"""Drop-in convolution and matmul for NumPy and CuPy arrays, on the fastest implementation at hand."""

# A name is public if it is imported as itself, which is also how type checkers tell.

import importlib as _importlib
import typing as _typing

from dispatch.bindings import native as _native  # noqa: F401  (threadpoolctl looks for its library)
from dispatch.calling import former_homes as _former_homes
from dispatch.calling.operands import prepack as prepack
from dispatch.calling.records import Call as Call
from dispatch.calling.records import scope as scope
from dispatch.core import thread_control as _thread_control
from dispatch.core.errors import UnsupportedError as UnsupportedError
from dispatch.core.quant import Quant as Quant
from dispatch.core.settings import config as config
from dispatch.core.settings import configure as configure
from dispatch.core.version import VERSION as _VERSION
from dispatch.ops.conv import conv1d as conv1d
from dispatch.ops.conv import conv2d as conv2d
from dispatch.ops.conv import conv3d as conv3d
from dispatch.ops.conv_transpose import conv_transpose1d as conv_transpose1d
from dispatch.ops.conv_transpose import conv_transpose2d as conv_transpose2d
from dispatch.ops.conv_transpose import conv_transpose3d as conv_transpose3d
from dispatch.ops.matmul import batch_matmul as batch_matmul
from dispatch.ops.matmul import dense as dense
from dispatch.ops.matmul import matmul as matmul
from dispatch.ops.pool import adaptive_avg_pool1d as adaptive_avg_pool1d
from dispatch.ops.pool import adaptive_avg_pool2d as adaptive_avg_pool2d
from dispatch.ops.pool import adaptive_avg_pool3d as adaptive_avg_pool3d
from dispatch.ops.pool import adaptive_max_pool1d as adaptive_max_pool1d
from dispatch.ops.pool import adaptive_max_pool2d as adaptive_max_pool2d
from dispatch.ops.pool import adaptive_max_pool3d as adaptive_max_pool3d
from dispatch.ops.pool import avg_pool1d as avg_pool1d
from dispatch.ops.pool import avg_pool2d as avg_pool2d
from dispatch.ops.pool import avg_pool3d as avg_pool3d
from dispatch.ops.pool import max_pool1d as max_pool1d
from dispatch.ops.pool import max_pool2d as max_pool2d
from dispatch.ops.pool import max_pool3d as max_pool3d
from dispatch.ops.softmax import softmax as softmax
from dispatch.problems.prepacked import Prepacked as Prepacked

if _typing.TYPE_CHECKING:
    from dispatch import grad as grad
    from dispatch import ndimage as ndimage
    from dispatch import signal as signal
    from dispatch.calling.explain import Candidate as Candidate
    from dispatch.calling.explain import Explanation as Explanation
    from dispatch.calling.explain import explain as explain
    from dispatch.calling.explain import tune as tune
    from dispatch.dropin.einsum import einsum as einsum
    from dispatch.dropin.numpy_filters import convolve as convolve
    from dispatch.dropin.numpy_filters import correlate as correlate
    from dispatch.dropin.numpy_products import dot as dot
    from dispatch.dropin.numpy_products import inner as inner
    from dispatch.dropin.numpy_products import tensordot as tensordot
    from dispatch.ops.attention import attention as attention
    from dispatch.ops.layer_norm import layer_norm as layer_norm
    from dispatch.ops.quantize import dequantize as dequantize
    from dispatch.ops.quantize import quantize as quantize
    from dispatch.patching.names import patched as patched
    from dispatch.report.profile import Profile as Profile
    from dispatch.report.profile import profile as profile
else:
    # These load on first use, which keeps the import short for those who only run layers.
    _HOMES = {
        **dict.fromkeys(("Candidate", "Explanation", "explain", "tune"), "calling.explain"),
        **dict.fromkeys(("convolve", "correlate"), "dropin.numpy_filters"),
        **dict.fromkeys(("dot", "inner", "tensordot"), "dropin.numpy_products"),
        **{name: f"ops.{name}" for name in ("attention", "layer_norm", "quantize")},
        "dequantize": "ops.quantize",
        "einsum": "dropin.einsum",
        "patched": "patching.names",
        **dict.fromkeys(("Profile", "profile"), "report.profile"),
        **{name: name for name in ("grad", "ndimage", "signal")},
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = _importlib.import_module(f"{__name__}.{_HOMES[name]}")
        return globals().setdefault(name, home if name == _HOMES[name] else getattr(home, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})

    _IMPORTED = [name for name, value in globals().items() if callable(value) and not name.startswith("_")]
    __all__ = sorted([*_IMPORTED, *_HOMES])


__version__ = _VERSION

_former_homes.register()
_thread_control.register()
