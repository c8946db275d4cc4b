"""One seed's call on every implementation, each cut into blocks as some other machine or some tuning would cut it."""

import contextlib
import functools
import math
import random
import types

import numpy as np
import pytest

import dispatch
from contract import GENERATORS
from contract.arrays import POISON, Stored, one_in, weighted
from contract.checking import _compare
from dispatch.bindings import native
from dispatch.bindings.entry import MAX_IDLE_BYTES, entry
from dispatch.blas import batches
from dispatch.calling.operators import describe
from dispatch.calling.routine import Routine
from dispatch.choice import table
from dispatch.choice.selection import planned
from dispatch.core import settings
from dispatch.core.errors import Declined
from dispatch.native import launch
from dispatch.ops.chain import Chain
from dispatch.problems import ConvProblem, WeightGradientProblem
from dropin import calls, recipe_calls
from fuzz import extremes, mutations
from ops import layer_calls, model_steps

_SMALL = 200_000  # elements of a spoiled call's arrays, or of a padded copy


class Small(random.Random):
    """Draws from wide ranges evenly in the logarithm, so that most sizes are cheap and a few are not."""

    def randint(self, low, high):
        if high - low < 32:
            return super().randint(low, high)
        return low + int((high - low + 1) ** self.random()) - 1


@contextlib.contextmanager
def _another_machine(rng):
    """Caches of any size, and calls that are sliced however short they are. Results are never recycled, as an
    overrun into the rest of a recycled block would escape ASan."""
    with pytest.MonkeyPatch.context() as patch, dispatch.config(threads=weighted(rng, {1: 3, 2: 2, 3: 2, 7: 1})):
        patch.setattr(native._cpu(), "l1_bytes", 1 << rng.randint(10, 17))
        patch.setattr(native._cpu(), "l2_bytes", 1 << rng.randint(12, 24))
        patch.setattr(native._cpu(), "l3_bytes", 1 << rng.randint(10, 26))
        if one_in(rng, 4):
            patch.setattr(launch, "SLICE_SECONDS", 1e-7)
            patch.setattr(batches, "PIECE_MACS", 2000)
            patch.setattr(batches, "SHORTEST_PIECE", rng.choice([1, 8]))
        native.machine.cache_clear()
        settings.announce_change()
        entry.reset_recycling(0)
        try:
            yield
        finally:
            entry.reset_recycling(MAX_IDLE_BYTES)


def _parameters(rng, implementation, problem):
    knobs = [knob for knob in getattr(implementation, "knobs", ()) if one_in(rng, 2)]
    return {knob: rng.choice([5, 20, 50, 200, 2000]) for knob in knobs} | {"threads": rng.randint(1, problem.threads)}


def _is_affordable_natively(problem):
    """Complex operands may be copied into real ones, at the size that they are broadcast to."""
    return problem.sum_type.kind != "c" or problem.x.size < 100 * _SMALL


def _is_affordable(implementation, problem):
    """All but the native kernels may copy the padded input, or all that lies under a window."""
    if implementation.family == "native":
        return _is_affordable_natively(problem)
    if not isinstance(problem, ConvProblem | WeightGradientProblem):
        return True
    padded = (size + sum(pair) for size, pair in zip(problem.x.shape[2:], problem.padding, strict=True))
    return math.prod(problem.x.shape[:2]) * math.prod(padded) < _SMALL // 4


def _poisoned(allocate):
    result = allocate()
    result.ravel("K").view(np.uint8)[:] = POISON
    return result


def _results(rng, call):
    """Each implementation's name and result. A native one must give the same bits however its work is cut."""
    problem, routine = call.binding.problem, Routine(call)
    routine.allocate = functools.partial(_poisoned, routine.allocate)

    def run(implementation):
        plan = planned(implementation, problem, _parameters(rng, implementation, problem))
        routine.selection = types.SimpleNamespace(run=plan)  # only its handling of the arguments is wanted
        return np.asarray(routine.run(*call.values))

    for implementation in table.implementations(problem)[-1 if problem.is_empty else 0 :]:
        if implementation.refusal(problem) or implementation.late_refusal(problem):
            continue
        if not problem.is_empty and one_in(rng, 4):
            assert 0 < implementation.estimate(problem) < math.inf, implementation.name
        if not _is_affordable(implementation, problem):
            continue
        try:
            result = run(implementation)
        except (Declined, dispatch.UnsupportedError):
            continue
        if implementation.family == "native" and one_in(rng, 4):
            again = run(implementation)
            assert ((again == result) | ((again != again) & (result != result))).all(), f"{implementation.name} varies"
        yield implementation.name, result


def _arguments(rng, case):
    args = [operand.on(np) for operand in case.operands]
    if one_in(rng, 10):
        args = [extremes.far_apart(rng, array, slot) for slot, array in enumerate(args)]
    options = {name: value.on(np) if isinstance(value, Stored) else value for name, value in case.options.items()}
    if "quant" in options:
        options["quant"] = dispatch.Quant(**options["quant"])
    return case.positional(args), options


def _valid(generate, rng, note):
    note(case := generate(rng))
    args, options = _arguments(rng, case)
    call = describe(function := case.function, *args, **options)
    for name, result in _results(rng, call):
        _compare(case, result, name)
        yield name
    is_native = dispatch.explain(function, *args, **options).chosen.startswith("native.")
    if is_native and _is_affordable_natively(call.binding.problem):
        for _ in range(2):  # as a new size, then as a repeated call
            _compare(case, np.asarray(function(*args, **options)), "the public call")
        yield "(public call)"


def _filter(rng, note):
    note(case := calls.random_call(rng.choice(calls.OPS), rng.getrandbits(32), scale=rng.choice([0.1, 0.1, 0.3])))
    x, w = (extremes.far_apart(rng, each, slot) if one_in(rng, 10) else each for slot, each in enumerate(case[1:3]))
    try:
        call = describe(calls.ours(case.op), x, w, **case.options)
    except (dispatch.UnsupportedError, ValueError):  # the original's business
        return
    swapped = call.values[0] is not x
    results = dict(_results(rng, call))
    if not swapped:
        case.check(*(result for name, result in results.items() if not name.startswith(("reference", "original"))))
    yield from results


def _recipe(rng, note):
    op, scale = rng.choice(recipe_calls.RECIPES), rng.choice([0.35, 0.35, 0.6])
    note(call := recipe_calls.random_call(op, rng.getrandbits(32), scale))
    with contextlib.suppress(dispatch.UnsupportedError):
        call.check(call.run(impl="native"))
        yield "(recipe)"


def _layer(rng, note):
    note(call := layer_calls.random_call(rng.choice(layer_calls.OPS), rng.getrandbits(32), scale=0.4))
    call.check(call.run(impl="native"), call.run())
    yield "(layer)"


def _chain(rng, note):
    """Operands that broadcast in any way, in any memory."""
    source = np.random.default_rng(seed := rng.getrandbits(32))
    shape = [rng.randint(1, (3000, 70, 18, 9)[rank - 1]) for rank in [rng.randint(1, 4)] for _ in range(rank)]
    shapes = [[rng.choice([size, size, 1]) for size in shape][rng.choice([0, 0, 1]) :] for _ in range(4)]
    operands = [
        np.asarray(calls.array(source, each or [1], rng.choice(["f4", "f4", "u1", "i2"]), 5)) for each in shapes
    ]
    note((seed, shapes, dtype := np.dtype(rng.choice(["f4", "u1"]))))
    result = Chain([("multiply", 0, 1), ("maximum", 2, 4), ("subtract", 5, 3), ("add", 1.5, 6)], 4, dtype)(*operands)
    a, b, c, d = (each.astype("f4") for each in operands)
    expected = np.maximum(c, a * b) - d + 1.5
    np.testing.assert_array_equal(result, expected if dtype.kind == "f" else np.rint(expected).clip(0, 255))
    yield "native.chain"


def _model_steps(rng, note):
    note((seed := rng.getrandbits(32), shape := [rng.randint(1, 3), rng.randint(1, 300), rng.randint(1, 140)]))
    for check in (model_steps.check, model_steps.check_copy):
        check(np.random.default_rng(seed), *shape)
    yield "native.lines"


def _invalid(rng, note):
    """A spoiled call is refused with TypeError or ValueError, or every implementation runs it safely."""
    case = rng.choice(list(GENERATORS.values()))(rng)
    function, arguments = case.function, _arguments(rng, case)
    try:
        args, options = mutations.spoil(rng, function, *arguments)
        note((case.op, args, options))
        call = describe(function, *args, **options)
    except (TypeError, ValueError):
        yield "(refused)"
        return
    problem = call.binding.problem
    if max(problem.bytes // 4, problem.macs // 100) > _SMALL:
        dispatch.explain(function, *args, **options | {"impl": None})
        yield "(only planned)"
        return
    results = dict(_results(rng, call))
    if problem.out.dtype.kind in "biu":
        for name, result in results.items():
            assert np.array_equal(result, results.get("reference.numpy", result)), f"{name} differs from the reference"
    yield from results


_SHARES = {"conv_float": 5, "conv_integer": 3, "matmul_float": 3, "matmul_integer": 2, "pool": 1, "softmax": 1}
_SHARES |= {"transposed_float": 3, "transposed_integer": 2, "weight_gradient": 2, "pool_gradient": 1}
_KINDS = {functools.partial(_valid, GENERATORS[name]): share for name, share in _SHARES.items()} | {
    functools.partial(_valid, extremes.convolution): 3,
    functools.partial(_valid, extremes.convolution_gradient): 2,
    functools.partial(_valid, extremes.pool): 2,
    _filter: 3,
    _recipe: 4,
    _layer: 3,
    _chain: 1,
    _model_steps: 1,
    _invalid: 4,
}


def trial(seed):
    """Returns the names of the implementations that ran."""
    rng, notes = Small(seed), []
    try:
        with _another_machine(rng):
            return list(weighted(rng, _KINDS)(rng, notes.append))
    except Exception as error:
        with np.printoptions(threshold=0, edgeitems=0):
            error.add_note(f"seed {seed}: {notes}")
        raise
