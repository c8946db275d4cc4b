"""`scipy.signal`, with our convolve, correlate, convolve2d and correlate2d. Every other name is SciPy's."""

from dispatch.core.originals import forward as _forward
from dispatch.ops.signal_filters import convolve as convolve
from dispatch.ops.signal_filters import convolve2d as convolve2d
from dispatch.ops.signal_filters import correlate as correlate
from dispatch.ops.signal_filters import correlate2d as correlate2d

__getattr__, __dir__ = _forward(__name__, "scipy.signal", submodules=["windows"])
