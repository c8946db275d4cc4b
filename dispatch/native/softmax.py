"""native.softmax. See csrc/softmax.c."""

from dispatch.bindings.native import lib
from dispatch.core.implementation import Parameters
from dispatch.core.problems import SoftmaxProblem
from dispatch.native.arithmetic import c_type, float_tile
from dispatch.native.nest import Axis, Layout, Nest
from dispatch.native.schedule import JOBS_PER_THREAD, Native, Schedule, divide_up, even_block, seconds_for, thread_count


class Softmax(Native[SoftmaxProblem]):
    name = "native.softmax"

    def refusal(self, problem: SoftmaxProblem) -> str | None:
        return f"The native kernels have no {problem.x.dtype} arithmetic." if c_type(problem.x.dtype) is None else None

    def schedule(self, problem: SoftmaxProblem, parameters: Parameters) -> Schedule:
        x, tile = problem.x, float_tile(problem.sum_type)
        length = x.shape[problem.axis]
        inner = x.strides[problem.axis] if length > 1 else x.size
        outer = x.size // length // inner
        layout = Layout(x.dtype, 0, 1, (0, 0, 0), (0,))
        nest = Nest(outer, (1,), length, inner, (Axis(),) * 3, layout, layout, layout)
        vectors = divide_up(length, tile.lanes) + 4 if inner == 1 else length * divide_up(inner, tile.lanes)
        threads = thread_count(problem, 14 * outer * vectors, parameters)
        wanted = max(threads * JOBS_PER_THREAD, outer * vectors // 10**6)
        block, columns = divide_up(outer, wanted), even_block(inner, inner * outer // wanted, 64)
        jobs = divide_up(outer, block) * divide_up(inner, columns)
        fields = {"threads": threads, "block": (block, 1, 1, 1), "block_outputs": columns}
        return Schedule(
            lib.DSP_SOFTMAX, nest, tile, seconds_for(14 * outer * vectors, problem.bytes, jobs, threads), fields
        )


IMPLEMENTATIONS = (Softmax(SoftmaxProblem),)
