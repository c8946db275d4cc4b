"""The drop-ins that have recipes give what their originals give, however they are run."""

import contextlib
import inspect
import os

import dask.array as da
import numpy as np
import pytest

import dispatch
from dispatch.calling.operators import describe_parts
from dispatch.cli.lines import read_line

from .calls import least_served, original, ours
from .recipe_calls import ALONG_AN_AXIS, CONTRACTIONS, RECIPES, SEPARABLE, TRANSFORMS, Call, random_call

CALLS = int(os.environ.get("DISPATCH_TEST_EXAMPLES", 100))


@pytest.mark.parametrize("op", RECIPES)
def test_native_like_the_original(op):
    served = 0
    for seed in range(CALLS):
        call = random_call(op, seed)
        results = [call.run()]
        with contextlib.suppress(dispatch.UnsupportedError):
            results.append(call.run(impl="native"))
            served += 1
        call.check(*results)
    assert served > CALLS * least_served(op, 0.8)


@pytest.mark.parametrize("op", RECIPES)
def test_across_blocks_and_threads(op):
    for seed in range(1000, 1000 + CALLS // 12):
        call, results = random_call(op, seed, scale=2), []
        for threads in (1, 5):
            with dispatch.config(threads=threads):
                results.append(call.run())
        call.check(*results)
        if op in SEPARABLE:
            np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("op", RECIPES)
def test_every_candidate_is_right_and_the_profile_records_the_one_explained(op):
    checked = 0
    for seed in range(2000, 2000 + CALLS // 10):
        call = random_call(op, seed)
        with contextlib.suppress(dispatch.UnsupportedError):
            explanation = dispatch.explain(ours(op), *call.args, **call.options)
            with dispatch.profile() as profile:
                call.check(call.run())
            assert {each.op for each in profile.calls} == {op} and profile.macs == explanation.macs, call
            if len(profile.calls) == 1:
                assert profile.calls[0].impl == explanation.chosen, call
                call.check(*(call.run(impl=each.name) for each in explanation.candidates if not each.refusal))
                assert "original.function" in [each.name for each in explanation.candidates]
            checked += 1
    assert checked > least_served(op, CALLS / 16)


@pytest.mark.parametrize("op", RECIPES)
def test_like_the_original_with_no_native_kernel(op):
    with dispatch.config(disable="native"):
        for seed in range(3000, 3000 + CALLS // 20):
            call = random_call(op, seed)
            call.check(call.run())


@pytest.mark.parametrize("op", RECIPES)
def test_lines_read_back(op):
    read = 0
    for seed in range(CALLS // 4):
        call = random_call(op, seed)
        with contextlib.suppress(dispatch.UnsupportedError):
            for request in describe_parts(ours(op), *call.args, **call.options):
                problem = request.binding.problem
                again = read_line(problem.line()).problem
                assert (again.line(), again.macs, again.out.shape) == (problem.line(), problem.macs, problem.out.shape)
                is_exact = "float32(" not in repr(problem.recipe) and "a" not in problem.recipe.options
                assert again == problem or not is_exact, problem.line()
                read += 1
    assert read > least_served(op, CALLS / 6)


@pytest.mark.parametrize("op", RECIPES)
def test_the_signature_is_the_originals(op):
    def described(function):
        return [(name, each.kind, each.default) for name, each in inspect.signature(function).parameters.items()]

    impl = ("impl", inspect.Parameter.KEYWORD_ONLY, None)
    assert impl in (mine := described(ours(op)))
    if op in ("dot", "inner") and np.lib.NumpyVersion(np.__version__) < "2.4.0":
        pytest.skip("NumPy's has no signature")
    assert [each for each in mine if each != impl] == described(original(op))


@pytest.mark.parametrize("op", SEPARABLE + ALONG_AN_AXIS + TRANSFORMS)
def test_dask_stays_lazy(op):
    lazy_ones, place = 0, {"signal.lfilter": 2, "signal.filtfilt": 2, "signal.upfirdn": 1}.get(op, 0)
    for seed in range(4000, 4000 + CALLS // 8):
        call = random_call(op, seed)
        options = {
            name: value for name, value in call.options.items() if name not in ("zi", "axes")[: 1 + (op in TRANSFORMS)]
        }
        call, args = Call(op, call.args, options), list(call.args)
        args[place] = da.from_array(args[place], [max(size // 3, 2) for size in args[place].shape])
        result = Call(op, tuple(args), options).run()
        if isinstance(result, da.Array):
            lazy_ones += 1
            with np.errstate(invalid="ignore"):
                computed = result.compute(scheduler="synchronous")
            assert (result.shape, result.dtype) == (computed.shape, computed.dtype), call
            call.check(computed)
    assert lazy_ones >= least_served(op, CALLS // 12)


@pytest.mark.parametrize("op", CONTRACTIONS)
def test_dask_contractions_are_dasks_own(op):
    a, b = np.arange(12.0).reshape(3, 4), np.arange(16.0).reshape(4, 4)
    before, after = ("ij,jk",) * (op == "einsum"), (1,) * (op == "tensordot")
    with pytest.warns(FutureWarning) if op == "inner" else contextlib.nullcontext():  # Dask has none, and computes
        result = ours(op)(*before, da.from_array(a, 2), b, *after)
    assert isinstance(result, da.Array) == (op != "inner")
    np.testing.assert_array_equal(result, original(op)(*before, a, b, *after))
