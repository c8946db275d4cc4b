"""`scipy.ndimage`, with our convolve, correlate, convolve1d and correlate1d. Every other name is SciPy's."""

from dispatch.dropin.image_filters import convolve as convolve
from dispatch.dropin.image_filters import convolve1d as convolve1d
from dispatch.dropin.image_filters import correlate as correlate
from dispatch.dropin.image_filters import correlate1d as correlate1d
from dispatch.lowering.originals import forward as _forward

__getattr__, __dir__ = _forward(__name__, "scipy.ndimage")
