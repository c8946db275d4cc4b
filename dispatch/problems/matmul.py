"""Matrix products."""

import numpy as np

from dispatch.problems.base import Line, Operand, ProductProblem


def _swapped(operand: Operand) -> Operand:
    return operand.transposed((*range(len(operand.shape) - 2), -1, -2))


class MatmulProblem(ProductProblem):
    """`x` is (..., M, K), `w` is (..., K, N) and `out` is C-contiguous. Batch axes broadcast as in NumPy."""

    @property
    def depth(self) -> int:
        return self.x.shape[-1]

    @property
    def channel_axis(self) -> int:
        return len(self.out.shape) - 1

    @property
    def names_its_result(self) -> bool:
        if self.op != "matmul":
            return super().names_its_result
        return bool(self.out.dtype != np.matmul.resolve_dtypes((self.x.dtype, self.w.dtype, None))[-1])

    def spelled(self) -> Line:
        operands, options = [self.x, _swapped(self.w) if self.op == "dense" else self.w], []
        for index, name in enumerate("ab" if self.op == "batch_matmul" else ""):
            if _swapped(operands[index]).is_dense() and not operands[index].is_dense():
                operands[index] = _swapped(operands[index])
                options.append(f"--transpose-{name}")
        return self.with_epilogue(operands, options)
