"""The memory of results is recycled, but never while anything can still reach it."""

import gc
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dispatch
from dispatch.bindings.entry import MAX_IDLE_BYTES, entry
from support.command import python

MIB = 1 << 20
MOST_IDLE_BLOCKS = 32


def new(size=MIB):
    return entry.empty(np.dtype(np.uint8), (size,), (1,))


def free_idle_bytes():
    return entry.reset_recycling(MAX_IDLE_BYTES)


@pytest.fixture(autouse=True)
def nothing_idle():
    gc.collect()
    free_idle_bytes()


def test_a_dropped_result_serves_the_next_call():
    a = np.ones((400, 400), np.float32)
    first = dispatch.dense(a, a).ctypes.data
    other = np.empty((400, 400), np.float32)  # would take the place, had it been freed
    result = dispatch.dense(a, a)
    assert result.ctypes.data == first != other.ctypes.data and first % 64 == 0
    assert result.flags.writeable and (pickle.loads(pickle.dumps(result)) == 400).all()


HOLDERS = {
    "itself": lambda array: array,
    "a view of a view": lambda array: array[5:].reshape(-1, 1).T[0, ::-2],
    "a memoryview": memoryview,
    "frombuffer": np.frombuffer,
    "DLPack": np.from_dlpack,
    "an iterator": lambda array: array.flat,
    "as_strided": np.lib.stride_tricks.as_strided,
    "ctypes": np.ctypeslib.as_ctypes,
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_memory_is_not_handed_out_while_it_is_held(hold):
    array = new()
    place, holder = array.ctypes.data, hold(array)
    del array
    gc.collect()
    other = new()
    assert other.ctypes.data != place
    del holder
    gc.collect()
    assert new().ctypes.data == place


def test_an_array_that_a_finalizer_revives_keeps_its_memory():
    revived = []

    class Owner:
        def __del__(self):
            revived.append(self.array)

    owner = Owner()
    owner.array, owner.cycle = new(), owner
    del owner
    gc.collect()
    assert not np.shares_memory(new(), revived[0])


@pytest.mark.parametrize(("size", "kept"), [(MIB // 2, MOST_IDLE_BLOCKS), (30 * MIB, 4), (MAX_IDLE_BYTES + 1, 0)])
def test_idle_memory_is_bounded(size, kept):
    arrays = [new(size) for _ in range(80 if size < MIB else 6)]
    arrays.clear()
    assert free_idle_bytes() == kept * size


@pytest.mark.parametrize("side", [8, 256, 1500])
def test_a_result_owns_its_data_and_can_be_resized(side):
    a = np.ones((side, side), np.float32)
    for _ in range(2):
        result = dispatch.matmul(a, a)
        assert result.flags.owndata and result.base is None
        result.resize((2 * side, side), refcheck=False)
        assert (result[:side] == side).all() and not result[side:].any()
        result.resize(3, refcheck=False)
        assert result.tolist() == [side] * 3


def test_a_result_with_channels_last_in_memory_owns_its_data():
    x = np.ones((2, 70, 70, 8), np.float32).transpose(0, 3, 1, 2)
    assert dispatch.conv2d(x, np.ones((8, 8, 1, 1), np.float32)).flags.owndata


def test_other_arrays_keep_numpys_allocator():
    new()
    assert np._core.multiarray.get_handler_name(np.empty(MIB)) == "default_allocator"


def test_more_live_results_than_blocks_are_kept_stay_apart():
    arrays = [new() for _ in range(2 * MOST_IDLE_BLOCKS)]
    for mark, array in enumerate(arrays):
        array[:] = mark
    new()[:] = np.full(MIB, 255, np.uint8)
    assert all((array == mark).all() for mark, array in enumerate(arrays))


def test_dropping_a_result_runs_no_python():
    """A Ctrl-C that arrived during `dense(x, w) + y` would be raised there, and discarded."""
    array, frames = new(), []
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
    del array
    sys.setprofile(None)
    assert not frames


def test_growing_results_leave_no_blocks_behind():
    for size in range(MIB, 2 * MIB, MIB // 16):
        new(size)
    assert free_idle_bytes() == size


def test_a_small_result_does_not_pin_a_large_block():
    place = new(16 * MIB).ctypes.data
    assert new().ctypes.data != place


def test_threads_never_share_a_block():
    def churn(mark):
        rng, held = random.Random(mark), []
        for _ in range(1500):
            held.append(new(rng.randint(MIB // 2, MIB)))
            held[-1][:64] = mark
            if len(held) > 2:
                assert (held.pop(rng.randrange(3))[:64] == mark).all()

    with ThreadPoolExecutor(8) as threads:
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-6)
        try:
            list(threads.map(churn, range(8)))
        finally:
            sys.setswitchinterval(interval)


def test_results_that_outlive_the_modules_are_freed_quietly():
    code = """
import builtins, sys, numpy, dispatch
a = numpy.ones((400, 400), "f4")
sys.kept, builtins.kept, numpy.kept, dispatch.core.settings.kept = (dispatch.dense(a, a) for _ in range(4))
cycle = [dispatch.dense(a, a)]
cycle.append(cycle)
"""
    assert python("-X", "dev", "-c", code) == (0, "", "")
