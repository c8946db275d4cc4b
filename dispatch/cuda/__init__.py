"""Our own CUDA kernels, and the launch and staging code that cuDNN's and cuBLAS's implementations share with them."""

from dispatch.cuda.products import Depthwise, Tiled
from dispatch.cuda.reductions import Pool, Softmax
from dispatch.problems import ConvProblem, MatmulProblem

IMPLEMENTATIONS = (Tiled("cuda.direct", ConvProblem), Depthwise(), Tiled("cuda.gemm", MatmulProblem), Pool(), Softmax())
