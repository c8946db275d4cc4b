"""The order of our calls, and what happens when one fails, as the doubles of cuDNN, cuBLAS and the runtime see it."""

import contextlib
import gc
import threading
import weakref

import cupy
import numpy as np
import pytest
from on_host import device
from test_on_cupy import on_cpu, whole_numbers

import dispatch
from contract import accepting, assert_everywhere
from dispatch.bindings import cublas, cudnn, cudnn_graph, nvidia
from dispatch.cuda import lowering

X, W, BIAS = whole_numbers(5, 8, 6, 6), whole_numbers(8, 8, 3, 3), whole_numbers(8)
A, B = whole_numbers(3, 8, 16), whole_numbers(16, 8)


def upload(*arrays):
    return [cupy.asarray(array) for array in arrays]


@contextlib.contextmanager
def steps():
    """Collects what reaches the device."""
    start, seen = len(device.log), []
    yield seen
    seen += device.log[start:]


def names_of(function, *args, **kwargs):
    with steps() as seen:
        function(*args, **kwargs)
    return [step.name for step in seen]


def refusals(function, *args, **kwargs):
    return {each.name: each.refusal for each in dispatch.explain(function, *args, **kwargs).candidates}


def test_a_call_queues_no_more_than_it_needs():
    x, w, bias, a, b = upload(X, W, BIAS, A, B)
    assert names_of(dispatch.conv2d, x, w) == ["cudnn algorithm 2"]
    assert names_of(dispatch.conv2d, x, w, bias, activation="gelu") == ["cudnn algorithm 2", "finish"]
    assert names_of(dispatch.conv2d, x, w, padding=[0, 0, 1, 1]) == [
        "fill",
        "cupy_copy__float32_float32",
        "cudnn algorithm 2",
    ]
    assert names_of(dispatch.conv2d, x, w, bias, activation="silu", impl="cuda") == ["tiled"]
    assert names_of(dispatch.conv2d, *upload(*(each.astype("f2") for each in (X, W, BIAS)))) == ["cudnn graph"]
    assert names_of(dispatch.matmul, a, b) == names_of(dispatch.matmul, b.T, a.swapaxes(1, 2)) == ["cublas"]
    assert names_of(dispatch.explain, dispatch.conv2d, x, w) == []


def test_fast_lets_cudnn_choose_winograd_and_round_float16_before_its_epilogue():
    x, w = upload(X.astype("f2"), W.astype("f2"))
    with dispatch.config(precision="fast"):
        assert names_of(dispatch.conv2d, x, w, activation="silu") == ["cudnn algorithm 6", "finish"]


def test_work_goes_to_the_current_stream_and_the_host_never_waits():
    x, w, bias, a, b, a8, b8 = upload(X, W, BIAS, A, B, A.astype("i1"), B.astype("i1"))
    quant = {"quant": dispatch.Quant(scale=0.5), "dtype": np.int8}
    calls = [
        (dispatch.conv2d, (x, dispatch.prepack(w), bias), {"padding": [0, 0, 1, 1], "kernel_layout": "IOHW"}),
        (dispatch.matmul, (a, b), {}),
        (dispatch.dense, (a8, b8.T), quant),
        (dispatch.max_pool2d, (x, 2), {}),
        (dispatch.softmax, (x,), {}),
    ]
    for stream in (cupy.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)):
        with stream, steps() as seen:
            for function, args, options in calls:
                for name in accepting(function, *args, **options):
                    function(*args, **options, impl=name)
        assert {"cudnn graph", "cublas", "tiled", "finish", "pool", "softmax"} <= {step.name for step in seen}
        assert [step for step in seen if step.stream != stream.ptr or step.name == "wait"] == []


def test_prepacked_weights_are_rearranged_once_and_other_streams_wait_for_that(monkeypatch):
    x, w = upload(X, W)
    packed, options = dispatch.prepack(w), {"kernel_layout": "IOHW"}
    assert [len(names_of(dispatch.conv2d, x, w, **options)) for _ in range(2)] == [2, 2]
    monkeypatch.setitem(device.RUNTIME, "eventQuery", lambda event: 600)  # not ready
    dispatch.conv2d(x, packed, **options)
    with cupy.cuda.Stream():
        assert names_of(dispatch.conv2d, x, packed, **options) == ["order", "cudnn algorithm 2"]
    monkeypatch.undo()
    assert names_of(dispatch.conv2d, x, packed, **options) == ["cudnn algorithm 2"]


def test_a_copy_that_is_only_captured_is_not_kept(monkeypatch):
    x, w = upload(X, W)
    packed = dispatch.prepack(w)
    monkeypatch.setitem(device.RUNTIME, "streamIsCapturing", lambda stream: True)
    assert names_of(dispatch.conv2d, x, packed, kernel_layout="IOHW") == ["tiled"]
    monkeypatch.undo()
    assert len(names_of(dispatch.conv2d, x, packed, kernel_layout="IOHW")) == 2


def test_a_capture_touches_no_event_from_before_it(monkeypatch):
    x, w = upload(X, W)
    packed, queries = dispatch.prepack(w), []
    monkeypatch.setitem(device.RUNTIME, "eventQuery", lambda event: queries.append(event) or 600)  # not ready
    dispatch.conv2d(x, packed, kernel_layout="IOHW")
    monkeypatch.setitem(device.RUNTIME, "streamIsCapturing", lambda stream: True)
    queries.clear()
    assert (names_of(dispatch.conv2d, x, packed, kernel_layout="IOHW"), queries) == (["cudnn algorithm 2"], [])


def test_an_out_like_the_last_one_is_still_checked_for_its_device_and_overlap():
    square, out = upload(np.ones((16, 16), "f"), np.empty((16, 16), "f"))
    assert dispatch.dense(square, square, out=out) is out
    with cupy.cuda.Device(1):
        elsewhere = cupy.empty_like(out)
    with pytest.raises(TypeError, match="out is on cuda:1"):
        dispatch.dense(square, square, out=elsewhere)
    assert (dispatch.dense(square, square, out=square).get() == 16).all()


def test_a_call_runs_on_its_arrays_device_and_two_do_not_mix():
    with cupy.cuda.Device(1):
        x, w, bias = upload(X, W, BIAS)
    with steps() as seen:
        results = [dispatch.conv2d(x, w, bias, impl=name) for name in accepting(dispatch.conv2d, x, w, bias)]
    assert {step.device for step in seen} == {result.device.id for result in results} == {1}
    assert cupy.cuda.Device().id == 0
    assert dispatch.conv2d(x, dispatch.prepack(w)).device.id == 1
    assert all(np.allclose(result.get(), on_cpu(dispatch.conv2d, X, W, BIAS), rtol=0, atol=1e-3) for result in results)
    with pytest.raises(TypeError, match="x is on cuda:1 but w is on cuda:0"):
        dispatch.conv2d(x, cupy.asarray(W))


def test_living_threads_have_their_own_handles_and_later_ones_inherit_them():
    x, w, a, b = upload(X, W, A, B)
    together, created = threading.Barrier(3), []

    def work():
        dispatch.conv2d(x, w), dispatch.matmul(a, b)
        together.wait(600)

    for _ in range(2):
        threads = [threading.Thread(target=work) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        created.append((len(cudnn.load().handles), len(cublas.load().handles)))
    assert created[0] == created[1] >= (3, 3)


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_batch_past_the_limit_is_split(monkeypatch, channels_last):
    monkeypatch.setattr(lowering, "MAX_ELEMENTS", 2 * 7 * 9 * 9)
    x, w, residual = whole_numbers(5, 7, 7, 7), whole_numbers(7, 7, 3, 3), whole_numbers(5, 7, 7, 7)[::-1]
    options = {
        "padding": 1,
        "activation": "relu",
        "kernel_layout": "OIHW",
        "layout": "NHWC" if channels_last else "NCHW",
    }
    expected = on_cpu(dispatch.conv2d, x, w, residual=residual, **options)
    assert_everywhere(cupy, expected, dispatch.conv2d, x, w, residual=cupy.asarray(residual), **options)
    assert names_of(dispatch.conv2d, *upload(x, w), impl="cudnn.graph", **options).count("cudnn graph") == 3


def test_refusals_are_in_cudnns_words():
    reasons = refusals(dispatch.conv2d, *upload(X, W))
    assert reasons["cudnn.direct"] == (
        "cuDNN answers CUDNN_STATUS_NOT_SUPPORTED: algorithm 3 is not implemented for this convolution."
    )
    assert "int32" in refusals(dispatch.conv2d, *upload(X.astype("i1"), W.astype("i1")))["cudnn.auto"]


@pytest.mark.parametrize(
    ("failing", "last"),
    [
        (["cudnnGetConvolutionForwardAlgorithm_v7"], "cudnn graph"),
        (["cudnnConvolutionForward"], "cudnn graph"),
        (["cudnnConvolutionForward", "cudnnBackendExecute"], "tiled"),
        (["cudnnSetStream"], "tiled"),
    ],
)
def test_when_a_cudnn_call_fails_the_next_candidate_runs(monkeypatch, failing, last):
    monkeypatch.setattr(cudnn.load(), "failing", dict.fromkeys(failing, 5000))
    x, w = upload(X, W)
    with steps() as seen:
        result = dispatch.conv2d(x, w)
    assert seen[-1].name == last
    assert np.array_equal(result.get(), on_cpu(dispatch.conv2d, X, W))
    with pytest.raises(dispatch.UnsupportedError, match="CUDNN_STATUS_EXECUTION_FAILED"):
        dispatch.conv2d(x, w, impl="cudnn.auto")


def test_when_cublas_fails_or_meets_a_zero_point_our_kernel_runs(monkeypatch):
    a, b = upload(A.astype("i1"), B.T.astype("i1", order="C"))
    assert names_of(dispatch.dense, a, b, quant=dispatch.Quant())[-1] == "cublas"
    assert names_of(dispatch.dense, a, b, quant=dispatch.Quant(w_zero_point=3))[-1] == "tiled"
    monkeypatch.setattr(cublas.load(), "failing", {"cublasGemmStridedBatchedEx": 15})
    assert names_of(dispatch.dense, a, b) == ["tiled"]
    with pytest.raises(dispatch.UnsupportedError, match="CUBLAS_STATUS_NOT_SUPPORTED"):
        dispatch.dense(a, b, impl="cublas")


@pytest.mark.parametrize(("library", "title"), [("cudnn", "cuDNN"), ("cublasLt", "cuBLAS")])
def test_without_a_library_the_call_stays_on_the_gpu(monkeypatch, library, title):
    from cuda import pathfinder

    def load(name, real=pathfinder.load_nvidia_dynamic_lib):
        if name == library:
            raise pathfinder.DynamicLibNotFoundError(name)
        return real(name)

    monkeypatch.setattr(pathfinder, "load_nvidia_dynamic_lib", load)
    for binding in (cudnn, cublas)[: 1 + (library == "cublasLt")]:
        monkeypatch.setattr(binding, "load", binding.load.__wrapped__)
    x, w = upload(X, W)
    assert refusals(dispatch.conv2d, x, w)["cudnn.auto"].startswith(f"{title} is not installed")
    assert names_of(dispatch.conv2d, x, w) == ["tiled"]
    with pytest.raises(nvidia.Absent):
        cudnn.version()


def test_a_pathfinder_too_old_to_know_cudnn_is_named(monkeypatch):
    from cuda import pathfinder

    def load(name):
        raise pathfinder.DynamicLibNotFoundError(name)

    monkeypatch.setattr(pathfinder, "load_nvidia_dynamic_lib", load)
    monkeypatch.setattr(pathfinder, "__version__", "1.3.4")
    with pytest.raises(nvidia.Absent, match=r"cuda-pathfinder 1\.3\.4 cannot find cuDNN: 1\.7 is needed"):
        nvidia.find("cudnn", "cuDNN")


@pytest.mark.parametrize(
    ("version", "rank", "dtype", "precision", "groups", "is_refused"),
    [
        ((9, 8, 0), 3, "f2", "default", 1, True),
        ((9, 15, 1), 3, "f4", "fast", 1, True),
        ((9, 15, 1), 3, "f4", "default", 1, False),
        ((9, 15, 1), 2, "f2", "default", 1, False),
        ((9, 7, 1), 3, "f2", "default", 1, False),
        ((9, 16, 0), 3, "f2", "default", 1, False),
        ((9, 23, 1), 2, "f4", "default", 8, True),
        ((9, 23, 1), 2, "f4", "default", 1, False),
        ((9, 24, 0), 2, "f4", "default", 8, False),
    ],
)
def test_a_faulty_release_is_kept_from_what_it_gets_wrong(
    monkeypatch, version, rank, dtype, precision, groups, is_refused
):
    monkeypatch.setattr(cudnn, "version", lambda: version)
    x, w = cupy.empty((1, 8, *[4] * rank), dtype), cupy.empty((8, 8 // groups, *[3] * rank), dtype)
    with dispatch.config(precision=precision):
        reasons = refusals(getattr(dispatch, f"conv{rank}d"), x, w, groups=groups)
    assert ["reported" in (reasons[name] or "") for name in ("cudnn.auto", "cudnn.graph")] == [is_refused] * 2


def test_a_captured_engine_outlives_the_plans(monkeypatch):
    x, w = upload(X, W)
    engines = []
    run = cudnn_graph.Engine.run
    monkeypatch.setattr(
        cudnn_graph.Engine, "run", lambda self, *rest: engines.append(weakref.ref(self)) or run(self, *rest)
    )
    for is_capturing in (False, True):
        monkeypatch.setitem(device.RUNTIME, "streamIsCapturing", lambda stream, answer=is_capturing: answer)
        with cupy.cuda.Stream():
            dispatch.conv2d(x, w, impl="cudnn.graph")
        dispatch.configure()
        gc.collect()
    assert [engine() is not None for engine in engines] == [False, True]


def test_without_the_deprecated_calls_the_graph_serves(monkeypatch):
    monkeypatch.setattr("dispatch.bindings.cudnn_legacy.is_present", lambda: False)
    assert names_of(dispatch.conv2d, *upload(X, W)) == ["cudnn graph"]


@pytest.fixture
def pool():
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    yield pool
    pool.set_limit(0)


def test_short_of_memory_a_smaller_workspace_serves_and_then_cupy_raises(pool, monkeypatch):
    monkeypatch.setattr(cudnn.load(), "gemm_workspace", 2**27)
    x, w = upload(X, W)
    dispatch.conv2d(x, w)
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 2**20)
    assert names_of(dispatch.conv2d, x, w) == ["cudnn graph"]  # planned while there was room
    dispatch.configure()
    assert names_of(dispatch.conv2d, x, w) == ["cudnn algorithm 1"]
    assert "workspace of 134,217,728 bytes" in refusals(dispatch.conv2d, x, w)["cudnn.gemm"]
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        dispatch.conv2d(x, w, padding=2000)
