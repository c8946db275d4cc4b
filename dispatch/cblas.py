"""CBLAS: the OpenBLAS that NumPy's wheel brings, or the system's."""

from dispatch.bindings import cblas
from dispatch.blas.estimates import Speed
from dispatch.blas.implementations import Gemm, Im2col
from dispatch.problems import ProductProblem


def _speed(problem: ProductProblem) -> Speed:
    # After a threaded call OpenBLAS spins for 100 ms and slows whatever follows, so a small win is no win.
    return Speed(0.7 if problem.threads > 1 else 0.85, problem.threads, splits_batches=False)


IMPLEMENTATIONS = (Gemm("cblas", cblas.load, _speed), Im2col("cblas", cblas.load, _speed))
