"""Our own CUDA kernels, and the launch and staging code that cuDNN's and cuBLAS's implementations share with them."""

from dispatch.core.problems import ConvProblem, MatmulProblem
from dispatch.cuda.products import Depthwise, Tiled
from dispatch.cuda.reductions import Pool, Softmax

IMPLEMENTATIONS = (Tiled("cuda.direct", ConvProblem), Depthwise(), Tiled("cuda.gemm", MatmulProblem), Pool(), Softmax())
