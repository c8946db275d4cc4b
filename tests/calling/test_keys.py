"""What is kept for one call serves only calls that mean the same, and survives what does not concern it."""

import weakref

import numpy as np
import pytest
import threadpoolctl

import dispatch
from dispatch.bindings.entry import entry
from dispatch.calling.operators import Operator
from dispatch.choice import selection
from dispatch.native.base import Native
from support import command

store_folder = command.store_folder

A = np.ones((4, 4), "f")


class Counter:
    """Like a tensor of one integer: it can change, and it hashes by identity."""

    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value


@pytest.fixture
def plans(monkeypatch):
    """The problems that Python plans on our kernels."""
    made, launcher = [], Native.launcher

    def counting(self, problem, *others):
        made.append(problem)
        return launcher(self, problem, *others)

    monkeypatch.setattr(Native, "launcher", counting)
    return made


@pytest.mark.parametrize("alike", [1.0, True, np.True_, np.float32(1e-45), (1.0,), [True], b"\1", np.ones(1)])
def test_a_repeated_call_skips_no_check(alike):
    x = np.ones((1, 1, 4), "f")
    for stride in (1, (1,), [1], np.int8(1), np.int32(1), np.ones(1, int)) * 2:
        assert dispatch.conv1d(x, x, stride=stride).item() == 4
    with pytest.raises(TypeError, match="stride"):
        dispatch.conv1d(x, x, stride=alike)


@pytest.mark.parametrize(
    "call",
    [
        lambda n: dispatch.conv2d(np.ones((1, 1, 8, 8)), np.ones((1, 1, 2, 2)), stride=n),
        lambda n: dispatch.conv2d(np.ones((1, 1, 8, 8)), np.ones((1, 1, 2, 2)), padding=[0, n]),
        lambda n: dispatch.max_pool1d(np.arange(8.0)[None], (n,)),
        lambda n: dispatch.softmax(np.arange(24.0).reshape(2, 3, 4), n),
        lambda n: dispatch.ndimage.correlate1d(np.arange(24.0).reshape(2, 3, 4), [1, 2], axis=n),
        lambda n: dispatch.ndimage.correlate(np.arange(9.0), np.arange(5.0), origin=n),
        lambda n: dispatch.ndimage.correlate(np.arange(24.0).reshape(2, 3, 4), [1, 2], axes=(n,)),
    ],
)
def test_an_option_that_changes_is_read_again(call):
    option = Counter(1)
    first = call(option)
    option.value += 1
    assert np.array_equal(first, call(1)) and not np.array_equal(first, call(2))
    assert np.array_equal(call(option), call(2))


def test_a_tensor_or_a_list_that_changes_is_read_again():
    torch = pytest.importorskip("torch")
    x, w, tensor, listed, array = np.ones((1, 1, 9, 9)), np.ones((1, 1, 1, 1)), torch.tensor(1), [1, 1], np.array(1)
    for width in (9, 5, 3):
        assert [dispatch.conv2d(x, w, stride=each).shape[-1] for each in (tensor, listed, array)] == [width] * 3
        tensor += 1
        listed[1] += 1
        array += 1


def test_a_repeated_dtype_needs_no_python_and_no_other_is_taken_for_it(monkeypatch):
    x, types = np.ones((1, 1, 4), np.int8), (np.uint8, np.dtype(np.int16), np.int16, float, "int64", np.longlong)
    expected = [np.dtype(each).char for each in types]
    assert [dispatch.conv1d(x, x, dtype=each).dtype.char for each in types] == expected
    monkeypatch.delattr(Operator, "_resolve")
    assert [dispatch.conv1d(x, x, dtype=each).dtype.char for each in types] == expected


def test_wrong_spellings_are_refused_after_right_ones():
    dispatch.matmul(A, A), dispatch.dense(A, A), dispatch.dense(A, w=A)
    for call in (
        lambda: dispatch.matmul(a=A, b=A),
        lambda: dispatch.dense(A, A, w=A),
        lambda: dispatch.dense(A, A, v=1),
    ):
        with pytest.raises(TypeError, match=r"^(matmul|dense)\(\)"):
            call()


def test_a_call_described_while_another_thread_configures_is_not_kept(monkeypatch):
    resolve, changes = Operator._resolve, ["native,mkl,cblas,original"]

    def overtaken(*arguments):
        resolved = resolve(*arguments)
        if changes:
            dispatch.configure(threads=5, disable=changes.pop())
        return resolved

    monkeypatch.setattr(Operator, "_resolve", overtaken)
    monkeypatch.setattr("dispatch.core.settings._configured", {})
    with dispatch.profile() as profile:
        dispatch.matmul(A, A), dispatch.matmul(A, A)
    assert (profile.calls[1].impl, profile.calls[1]._problem.threads) == ("reference.numpy", 5)


def test_an_out_like_the_last_one_is_still_checked():
    square, out = np.ones((40, 40), "f"), np.empty((40, 40), "f")
    dispatch.dense(square, square, out=out)
    assert (dispatch.dense(square, square, out=square) == 40).all()
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        dispatch.dense(square, square, out=out)


def test_the_caches_are_bounded(monkeypatch):
    monkeypatch.setattr(selection, "MAX_SELECTIONS", 5)
    for size in range(1, 2500):
        dispatch.dense(A, A, activation=(0, size))
        dispatch.softmax(np.ones(size % 50 + 1), impl="reference")
    assert 0 < len(entry.calls) <= 2048 and 0 < len(entry.routes) <= 512 and 0 < len(selection._selections) <= 5


def test_nothing_kept_holds_on_to_a_callers_arrays():
    for impl in (None, "reference"):
        arrays = [np.ones(shape) for shape in ((3, 4), (5, 4), (5,), (3, 5), (3, 5))]
        references = list(map(weakref.ref, arrays))
        dispatch.dense(*arrays[:3], residual=arrays[3], out=arrays[4], impl=impl)
        dispatch.convolve(arrays[2][:2], arrays[2], impl=impl)
        del arrays
        assert [each() for each in references] == [None] * 5


def test_plans_survive_a_thread_limit_a_new_clamp_and_the_tuning_of_others(plans):
    def run(high=6):
        with dispatch.profile():  # which takes Python's path
            dispatch.dense(A, A, activation=(0, high))

    run()
    with threadpoolctl.threadpool_limits(1):
        run()
    count = len(plans)
    with dispatch.config(autotune=True):
        dispatch.dense(A[:2], A)
    del plans[count:]
    run(), run(high=5)
    with threadpoolctl.threadpool_limits(1):
        run()
    assert 0 < len(plans) == count
