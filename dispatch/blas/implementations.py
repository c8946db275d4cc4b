"""The two implementations that any CBLAS gives: `gemm` for matrix products and `im2col` for convolutions."""

from collections.abc import Callable
from typing import TypeVar

from dispatch.bindings.blas import Library
from dispatch.blas import batches, im2col
from dispatch.blas.estimates import Speed, convolution_seconds, least_cost, product_seconds
from dispatch.lowering.epilogue import finish
from dispatch.problems import ConvProblem, MatmulProblem, ProductProblem
from dispatch.problems.implementation import Arguments, Bid, Implementation, Parameters, Plan

P = TypeVar("P", bound=ProductProblem)


class BlasImplementation(Implementation[P]):
    algorithm: str

    def __init__(self, family: str, load: Callable[[], Library], speed: Callable[[ProductProblem], Speed]) -> None:
        """`load` is cached, and raises OSError with the reason. `speed` must not load the library."""
        self.name, self.library, self.speed = f"{family}.{self.algorithm}", load, speed

    def absence(self) -> str | None:
        try:
            self.library()
        except OSError as error:
            return str(error)
        return None

    def version(self) -> str:
        return self.library().version

    def type_refusal(self, problem: P) -> str | None:
        types = {problem.x.dtype, problem.w.dtype, problem.out.dtype}
        if types == {problem.sum_type} and problem.sum_type.char in "fdFD":
            return None
        return "BLAS needs both operands and the result in one of float32, float64, complex64 and complex128."

    def bid(self, problem: P, parameters: Parameters) -> Bid | None:
        return None if self.type_refusal(problem) else Bid(least_cost(problem, self.speed(problem)))

    def with_epilogue(self, problem: P, write_sums: Plan) -> Plan:
        at_most = self.library().at_most

        def run(arguments: Arguments) -> None:
            with at_most(problem.threads):
                write_sums(arguments)
            finish(problem, arguments.out, arguments)

        return run


class Gemm(BlasImplementation[MatmulProblem]):
    algorithm = "gemm"
    problem_type = MatmulProblem

    def refusal(self, problem: MatmulProblem) -> str | None:
        if reason := self.type_refusal(problem):
            return reason
        if problem.is_empty or (batches.storage(problem.x) and batches.storage(problem.w)):
            return None
        return "BLAS needs each matrix to have contiguous rows or columns, in ascending order."

    def estimate(self, problem: MatmulProblem) -> float:
        return product_seconds(problem, self.speed(problem))

    def plan(self, problem: MatmulProblem, parameters: Parameters) -> Plan:
        multiply = batches.prepare_in_pieces(self.library(), problem.x, problem.w, problem.out, problem.threads)
        return self.with_epilogue(problem, lambda arguments: multiply(arguments.x, arguments.w, arguments.out))


class Im2col(BlasImplementation[ConvProblem]):
    algorithm = "im2col"
    problem_type = ConvProblem

    def refusal(self, problem: ConvProblem) -> str | None:
        if im2col.block_bytes(problem, (1,) * (len(problem.kernel) + 1)) > 16 * im2col.BLOCK_BYTES:
            return "The input under one position of the kernel is too large to copy."
        return self.type_refusal(problem)

    def estimate(self, problem: ConvProblem) -> float:
        return convolution_seconds(problem, self.speed(problem))

    def plan(self, problem: ConvProblem, parameters: Parameters) -> Plan:
        return self.with_epilogue(problem, im2col.Convolution(self.name, self.library(), problem))
