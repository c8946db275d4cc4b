"""patched(): what it reaches, what it leaves alone, and what it restores."""

import contextlib
import inspect
import operator
import pickle
import sys
import textwrap
import threading
import types
import weakref

import dask.array as da
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import skimage.filters
import skimage.metrics

import dispatch
from dispatch.calling.operators import OPERATORS
from dispatch.patching.names import OPS_BY_MODULE
from support.command import python

IMAGE = np.random.default_rng(0).random((200, 200))
OPS = [op for ops in OPS_BY_MODULE.values() for op in ops]


def named(op):
    return operator.attrgetter(op)(scipy if "." in op else np)


def ops_of(call):
    with dispatch.profile() as profile:
        call()
    return [each.op for each in profile.calls]


def script(code):
    result = python("-W", "error", "-c", textwrap.dedent(code))
    assert result == (0, "", ""), result.err


def signature_of(function):
    """Before NumPy 2.4, `dot` and `inner` have none."""
    with contextlib.suppress(ValueError):
        return inspect.signature(function)


def test_every_drop_in_but_matmul_is_patched_and_restored():
    for name in dispatch.__all__:
        getattr(dispatch, name)
    assert set(OPS) == {op for op, each in OPERATORS.items() if each._traits.has_original}
    before, matmul = list(map(named, OPS)), np.matmul
    with dispatch.patched():
        for old, new in zip(before, map(named, OPS), strict=True):
            assert new is not old and new == old and hash(new) == hash(old)
            assert (new.__name__, new.__doc__, new.__module__) == (old.__name__, old.__doc__, old.__module__)
            assert signature_of(new) == signature_of(old)
        assert np.matmul is matmul and ops_of(lambda: (IMAGE @ IMAGE, IMAGE.dot(IMAGE))) == []
        assert ops_of(lambda: (np.dot([1, 2], [3, 4]), scipy.ndimage.sobel(IMAGE))) == ["dot", "ndimage.sobel"]
    assert all(map(operator.is_, before, map(named, OPS)))


def test_blocks_nest_and_end_in_any_order_or_with_an_error():
    first, second, finders = dispatch.patched(), dispatch.patched(), list(sys.meta_path)
    first.__enter__()
    with pytest.raises(KeyError), second:
        first.__exit__(None, None, None)
        assert ops_of(lambda: scipy.ndimage.laplace(IMAGE)) == ["ndimage.laplace"]
        raise KeyError
    assert ops_of(lambda: scipy.ndimage.laplace(IMAGE)) == [] and sys.meta_path == finders


def test_it_reaches_other_threads_and_libraries_imported_earlier():
    def work():
        return skimage.metrics.structural_similarity(IMAGE, skimage.filters.gaussian(IMAGE), data_range=1)

    expected, thread = work(), threading.Thread(target=work)
    with dispatch.patched():
        assert work() == pytest.approx(expected, 1e-12)
        ops = ops_of(lambda: (thread.start(), thread.join()))
    assert ops == ["ndimage.gaussian_filter"] + ["ndimage.uniform_filter"] * 5


def test_names_taken_inside_are_restored_and_kept_references_fall_silent(monkeypatch):
    monkeypatch.setitem(sys.modules, "late", late := types.ModuleType("late"))
    with dispatch.patched():
        exec("from scipy.ndimage import sobel as edges; table = [edges]", vars(late))
        assert ops_of(lambda: late.edges(IMAGE)) == ["ndimage.sobel"]
    assert late.edges is scipy.ndimage.sobel and ops_of(lambda: late.table[0](IMAGE)) == []


def test_what_is_not_ours_is_wholly_the_originals():
    with dispatch.patched():
        for call in (
            lambda: scipy.ndimage.gaussian_filter(IMAGE, 1, output=bool),
            lambda: scipy.signal.decimate(IMAGE, 2),
            lambda: scipy.signal.lfilter(np.ones(3, np.longdouble), 1, IMAGE),
            lambda: np.einsum("ii", IMAGE),
            lambda: np.dot(IMAGE.astype(object)[:3], IMAGE[0]),
        ):
            assert ops_of(call) == []
        assert ops_of(lambda: dispatch.ndimage.sobel(IMAGE, impl="original")) == ["ndimage.sobel"]
        assert isinstance(np.dot(np.ma.array(IMAGE), IMAGE), np.ma.MaskedArray)
        assert type(scipy.ndimage.sobel(da.from_array(IMAGE))) is np.ndarray
        with pytest.warns(UserWarning, match="promoting specified output"):
            scipy.ndimage.uniform_filter(IMAGE * 1j, output=float)
        with pytest.raises(RuntimeError, match="boundary mode not supported"):
            scipy.ndimage.sobel(IMAGE, mode="nonsense")


def test_both_forms_of_a_function_pickle():
    kept = [np.dot, scipy.ndimage.sobel, np.sum]
    with dispatch.patched():
        blob = pickle.dumps([*kept, np.dot, scipy.ndimage.sobel])
        assert pickle.loads(blob) == kept + kept[:2]
    assert all(map(operator.is_, pickle.loads(blob), kept + kept[:2]))


def test_scipy_is_patched_when_it_loads_and_not_loaded_to_be_patched():
    script("""
        import sys, numpy as np, dispatch
        with dispatch.patched():
            assert not {"scipy.signal", "scipy.ndimage"} & sys.modules.keys()
            dispatch.signal.lfilter([1.0], [1, 0.5], np.ones(9))  # its original is first looked up here
            from scipy.signal import lfilter
            with dispatch.profile() as profile:
                lfilter([1.0, 2], 1, np.ones(9)), lfilter([1.0], [1, 0.5], np.ones(9))
        assert [call.op for call in profile.calls] == ["signal.lfilter"]
        assert lfilter is sys.modules["scipy.signal._signaltools"].lfilter
    """)


USES = {
    "import pint": """
        metres = pint.UnitRegistry().Quantity(a, "m")
        for product in (np.dot(metres, metres), np.einsum("ij,jk", metres, metres)):
            assert str(product.units) == "meter ** 2" and np.allclose(product.magnitude, a @ a)
    """,
    "import astropy.units as u": """
        metres = a * u.m
        for product in (np.dot(metres, metres), np.einsum("ij,jk", metres, metres), np.tensordot(metres, metres, 1)):
            assert product.unit == u.m**2 and np.allclose(product.value, a @ a)
        assert np.convolve(metres[0], metres[0]).unit == np.inner(metres, metres).unit == u.m**2
    """,
    "import xarray": """
        labelled = xarray.DataArray(a, dims=("x", "y"))
        assert np.allclose(xarray.dot(labelled, labelled, dim="y"), (a * a).sum(1))
        assert np.allclose(np.dot(labelled, labelled), a @ a)
    """,
    "import dask.array as da": """
        lazy = da.from_array(a, 70)
        for product in (np.dot(lazy, lazy), np.einsum("ij,jk", lazy, lazy), np.tensordot(lazy, lazy, 1), lazy @ lazy):
            assert isinstance(product, da.Array) and np.allclose(product.compute(), a @ a)
    """,
    "import numba": """
        compiled = numba.njit(lambda a: np.dot(a, a)[0] + np.correlate(a[0], a[0])[0])
        assert np.allclose(compiled(a), (a @ a)[0] + a[0] @ a[0])
    """,
    "import multiprocessing": """
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            for function in (np.dot, *earlier):
                assert np.allclose(pool.apply(function, (a, a)), a @ a)
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", "inside"])
@pytest.mark.parametrize("statement", USES)
def test_libraries_that_know_functions_by_identity(statement, when):
    use = textwrap.dedent(USES[statement])
    script(f"""
        import numpy as np, dispatch
        a, earlier = np.random.default_rng(0).random((140, 140)), [np.dot]
        {statement * (when == "before")}
        with dispatch.patched():
            {statement}
            exec({use!r})
        exec({use!r})
    """)


def test_an_array_function_may_test_by_identity():
    class Box:
        def __array_function__(self, func, types, args, kwargs):
            return "dot" if func is np.dot else "einsum" if func is earlier[0] else NotImplemented

    earlier = [np.einsum]
    with dispatch.patched():
        assert (np.dot(IMAGE, Box()), np.einsum("i,i", Box(), Box())) == ("dot", "einsum")
        with pytest.raises(TypeError, match="no implementation found"):
            np.inner(Box(), Box())


def test_scipys_names_stay_functions():
    with dispatch.patched():
        assert inspect.isfunction(scipy.ndimage.sobel) and "def sobel" in inspect.getsource(scipy.ndimage.sobel)
        assert weakref.ref(scipy.ndimage.sobel)() is scipy.ndimage.sobel
