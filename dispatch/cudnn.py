"""Convolutions and their adjoints on cuDNN: its named algorithms, its own choice among them, and its graph engines."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence

from dispatch.bindings import cudnn, cudnn_graph, cudnn_legacy
from dispatch.bindings.cudnn_graph import Fusion
from dispatch.core.dtypes import FLOAT32, INT32
from dispatch.core.errors import Declined
from dispatch.cuda import adjoints
from dispatch.cuda.arithmetic import INT8, int8_refusal, operand_type, without_zero_points
from dispatch.cuda.family import OnGpu
from dispatch.cuda.lowering import (
    MAX_ELEMENTS,
    Choose,
    Lowered,
    Recipe,
    Runner,
    allows_tf32,
    convolution,
    images_per_call,
)
from dispatch.gpu import cost
from dispatch.gpu.epilogue import bias_type, type_refusal
from dispatch.gpu.geometry import channels_last
from dispatch.problems import SMOOTH_ACTIVATIONS, ConvProblem, TransposedProblem, WeightGradientProblem
from dispatch.problems.implementation import Parameters, Plan
from dispatch.problems.windows import Convolving

_MOST_ENGINES = 10  # that tuning tries
_DIRECTIONS: dict[type[Convolving], cudnn.Direction] = {
    ConvProblem: cudnn.FORWARD,
    TransposedProblem: cudnn.BACKWARD_DATA,
    WeightGradientProblem: cudnn.BACKWARD_FILTER,
}


def _rounds_twice(problem: Convolving) -> bool:
    """Whether storing the sums in the operands' type, ahead of the epilogue, would lose bits that the result keeps.

    A clamp does no harm, since rounding keeps the order of values.
    """
    epilogue = problem.epilogue
    moves_values = epilogue.bias or epilogue.residual is not None or epilogue.activation in SMOOTH_ACTIVATIONS
    if (operands := operand_type(problem)) == problem.sum_type:
        return False
    return problem.out.dtype != operands or (moves_values and problem.precision != "fast")


def _plain_recipe(problem: Convolving, symmetric: bool) -> Recipe:
    dtype = problem.sum_type if _rounds_twice(problem) else operand_type(problem)
    return Recipe(dtype, dtype, symmetric)


def _known_fault(problem: Convolving, version: tuple[int, ...]) -> str | None:
    """Other packages pin their own cuDNN, so these releases cannot simply be ruled out."""
    dtype = operand_type(problem)
    uses_tensor_cores = dtype.itemsize == 2 or (dtype == FLOAT32 and allows_tf32(problem))
    if (9, 8) <= version < (9, 16) and len(problem.kernel) == 3 and uses_tensor_cores:
        return "cuDNN 9.8 to 9.15 are reported to give wrong 3-D results in 16-bit types and TF32: use 9.16 or later."
    if version == (9, 23, 1) and problem.groups > 1:
        return "cuDNN 9.23.1 is reported to give grouped convolutions that vary between runs: use 9.24 or later."
    return None


def _described(problem: Convolving, recipe: Recipe) -> cudnn.Convolution:
    if isinstance(problem, adjoints.Adjoint):
        return adjoints.backward(problem, recipe)
    assert isinstance(problem, ConvProblem)
    return convolution(problem, recipe, images_per_call(problem))


def _lowered(name: str, problem: Convolving, recipe: Recipe, choose: Choose) -> Plan:
    if isinstance(problem, TransposedProblem):
        return adjoints.BackwardData(name, problem, recipe, choose)
    if isinstance(problem, WeightGradientProblem):
        return adjoints.BackwardFilter(problem, recipe, choose)
    assert isinstance(problem, ConvProblem)
    return Lowered(name, problem, recipe, choose)


def _size_refusal(problem: Convolving) -> str | None:
    if isinstance(problem, adjoints.Adjoint) and adjoints.most_elements(problem) > MAX_ELEMENTS:
        return "cuDNN takes fewer than 2³¹ elements, and the padded images, their gradient or the weights have more."
    if isinstance(problem, ConvProblem) and (not images_per_call(problem) or problem.w.size > MAX_ELEMENTS):
        return "cuDNN takes fewer than 2³¹ elements, and one padded image or the weights have more."
    return None


class _Cudnn(OnGpu[Convolving]):
    def __init__(self, algorithm: str, problem_type: type[Convolving]) -> None:
        self.name, self._algorithm, self.problem_type = f"cudnn.{algorithm}", algorithm, problem_type

    def version(self) -> str:
        return "cuDNN {}.{}.{}".format(*cudnn.version())

    def refusal(self, problem: Convolving) -> str | None:
        if problem.sum_type.kind in "iu" and not isinstance(problem, ConvProblem):
            return "cuDNN's backward passes give no integer sums."
        return (None if problem.is_empty else _size_refusal(problem)) or type_refusal(problem)

    def late_refusal(self, problem: Convolving) -> str | None:
        return self.absence() or _known_fault(problem, cudnn.version())


class Legacy(_Cudnn):
    """One of the deprecated interface's algorithms, or with "auto" the one that cuDNN expects to be fastest."""

    def absence(self) -> str | None:
        if reason := super().absence():
            return reason
        return None if cudnn_legacy.is_present() else f"{self.version()} lacks the deprecated calls that this needs."

    def refusal(self, problem: Convolving) -> str | None:
        if problem.sum_type.kind in "iu" and isinstance(problem, ConvProblem):
            return "These calls take int8 only with channels last, and even then cannot return exact int32 sums."
        if self._algorithm in cudnn_legacy.TRANSFORMS and problem.precision != "fast":
            return 'It spreads NaN and Inf to other outputs, so it needs precision="fast".'
        varies = self._algorithm in cudnn_legacy.NONDETERMINISTIC[_DIRECTIONS[self.problem_type]]
        if varies and problem.precision != "fast":
            return 'Its results vary from run to run, so it needs precision="fast".'
        return super().refusal(problem)

    def estimate(self, problem: Convolving) -> float:
        return cost.seconds(problem, 1.0 if self._algorithm == "auto" else 0.8)

    def _choose(self, device: int, described: cudnn.Convolution) -> Iterator[Runner]:
        if self._algorithm == "auto":
            return cudnn_legacy.ranked(device, described)
        return iter([cudnn_legacy.named(device, described, self._algorithm)])

    def plan(self, problem: Convolving, parameters: Parameters) -> Plan:
        recipe = _plain_recipe(problem, symmetric=True)
        return _lowered(self.name, problem, recipe, functools.partial(self._choose, problem.device.number))


def _fused_recipe(problem: Convolving) -> Recipe | None:
    epilogue, dtype = problem.epilogue, operand_type(problem)
    # Only cuDNN's slowest engine promises to keep NaN, and a ReLU in the others can turn it into 0.
    relu = epilogue.activation == "relu" and problem.precision == "fast"
    adds = epilogue.bias or epilogue.residual is not None
    if not (adds or relu) or epilogue.activation in SMOOTH_ACTIVATIONS or problem.out.dtype != dtype:
        return None
    return Recipe(dtype, dtype, False, Fusion(bias_type(problem) if epilogue.bias else dtype, epilogue.residual, relu))


def _graph_recipes(problem: Convolving) -> Iterator[Recipe]:
    """From the one that leaves us the least to do."""
    if not isinstance(problem, ConvProblem):
        yield _plain_recipe(problem, symmetric=True)
        return
    if problem.sum_type == INT32:
        yield Recipe(INT8, INT32, symmetric=False)  # a fused epilogue would be computed in float
        return
    if (fused := _fused_recipe(problem)) is not None:
        yield fused
    if _rounds_twice(problem):
        yield Recipe(operand_type(problem), FLOAT32, symmetric=False)
    yield _plain_recipe(problem, symmetric=False)
    yield _plain_recipe(problem, symmetric=True)


def _engines(device: int, recipe: Recipe, described: cudnn.Convolution) -> Iterator[Runner]:
    """cuDNN's last resorts are so slow that another recipe is better, if one is left."""
    last_resorts = recipe.symmetric or recipe.operand_type == INT8
    return cudnn_graph.ranked(device, described, recipe.fusion, last_resorts)


class Graph(_Cudnn):
    def __init__(self, problem_type: type[Convolving]) -> None:
        super().__init__("graph", problem_type)

    def refusal(self, problem: Convolving) -> str | None:
        if problem.sum_type.kind in "iu" and isinstance(problem, ConvProblem):
            if reason := int8_refusal(problem):
                return reason
            if not channels_last(problem):
                return "It takes int8 only with channels last."
        return super().refusal(problem)

    def estimate(self, problem: Convolving) -> float:
        if problem.sum_type == INT32:
            return cost.seconds(problem, 0.4)  # no engine with int32 results uses tensor cores
        # It leads only where the other calls would have to widen their operands.
        return cost.seconds(problem, 1.1 if _rounds_twice(problem) and isinstance(problem, ConvProblem) else 0.9)

    def variants(self, problem: Convolving) -> Sequence[Parameters]:
        for recipe in _graph_recipes(problem):
            with contextlib.suppress(Declined):
                engines = _engines(problem.device.number, recipe, _described(problem, recipe))
                if count := len(list(itertools.islice(engines, _MOST_ENGINES))):
                    return [{"engine": rank} for rank in range(1, count)]
        return ()

    def plan(self, problem: Convolving, parameters: Parameters) -> Plan:
        *preferred, last = _graph_recipes(problem)
        for recipe in preferred:
            with contextlib.suppress(Declined):
                return self._plan(problem, recipe, parameters.get("engine", 0))
        return self._plan(problem, last, parameters.get("engine", 0))

    def _plan(self, problem: Convolving, recipe: Recipe, rank: int) -> Plan:
        def choose(described: cudnn.Convolution) -> Iterator[Runner]:
            engines = _engines(problem.device.number, recipe, described)
            leaders = list(itertools.islice(engines, max(rank, 0) + 1))
            return itertools.chain(leaders[-1:], leaders[:-1], engines)

        plan = _lowered(self.name, problem, recipe, choose)
        return without_zero_points(plan) if problem.epilogue.quant else plan


def _all_for(problem_type: type[Convolving]) -> list[_Cudnn]:
    direction = _DIRECTIONS[problem_type]
    names = cudnn_legacy.PLAIN_SUMS[direction] + cudnn_legacy.NONDETERMINISTIC[direction] + cudnn_legacy.TRANSFORMS
    return [Legacy("auto", problem_type), Graph(problem_type), *(Legacy(name, problem_type) for name in names)]


IMPLEMENTATIONS = tuple(each for problem_type in _DIRECTIONS for each in _all_for(problem_type))
