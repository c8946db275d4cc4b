"""The implementations backed by csrc/drivers."""

from dispatch.bindings.native import lib
from dispatch.native.base import Native
from dispatch.native.filters import PlanarFilter
from dispatch.native.pool import Pool
from dispatch.native.winograd import Winograd
from dispatch.problems import ConvProblem, FilterProblem, MatmulProblem, PoolProblem, SoftmaxProblem

IMPLEMENTATIONS = (
    Native("direct", ConvProblem, lib.DSP_DIRECT, "pixels sweep"),
    Native("gemm", MatmulProblem, lib.DSP_DIRECT, "pixels sweep"),
    Winograd("winograd_f4", ConvProblem, lib.DSP_WINOGRAD, "tiles sweep", tile=4),
    Winograd("winograd_f2", ConvProblem, lib.DSP_WINOGRAD, "tiles sweep", tile=2),
    Native("depthwise", ConvProblem, lib.DSP_DEPTHWISE, "lines outputs pixels"),
    Native("planar", ConvProblem, lib.DSP_PLANAR, "pixels"),
    PlanarFilter("planar", FilterProblem, lib.DSP_PLANAR, "pixels"),
    Native("few_rows", ConvProblem, lib.DSP_FEW_ROWS, "outputs"),
    Native("few_rows", MatmulProblem, lib.DSP_FEW_ROWS, "outputs"),
    Native("small", MatmulProblem, lib.DSP_SMALL),
    Pool("pool", PoolProblem, lib.DSP_POOL),
    Native("softmax", SoftmaxProblem, lib.DSP_SOFTMAX),
)
