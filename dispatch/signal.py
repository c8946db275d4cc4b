"""`scipy.signal`, with our convolve, correlate, convolve2d and correlate2d. Every other name is SciPy's."""

from dispatch.dropin.signal_filters import convolve as convolve
from dispatch.dropin.signal_filters import convolve2d as convolve2d
from dispatch.dropin.signal_filters import correlate as correlate
from dispatch.dropin.signal_filters import correlate2d as correlate2d
from dispatch.lowering.originals import forward as _forward

__getattr__, __dir__ = _forward(__name__, "scipy.signal", submodules=["windows"])
