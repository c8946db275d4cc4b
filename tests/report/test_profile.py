"""profile and scope."""

import asyncio
import csv
import json
import threading

import numpy as np
import pytest

import dispatch
from dispatch.core.errors import Declined
from support import command

fakes, store_folder = command.fakes, command.store_folder

A, B = np.ones((2, 3), "f"), np.ones((3, 4), "f")


def test_calls_are_recorded_only_inside_the_block():
    dispatch.matmul(A, B)
    with dispatch.profile() as profile:
        dispatch.softmax(dispatch.matmul(A, B))
        dispatch.convolve(np.ones(5), np.ones(2))
        dispatch.explain(dispatch.matmul, A, B)
    dispatch.matmul(A, B)
    counts = [(call.op, call.scope, call.macs, call.flops, call.bytes) for call in profile.calls]
    assert counts == [("matmul", "", 24, 48, 104), ("softmax", "", 0, 0, 64), ("convolve", "", 12, 24, 104)]
    assert (profile.macs, profile.flops) == (36, 72)
    assert profile.calls[0].impl == dispatch.explain(dispatch.matmul, A, B).chosen


def test_a_call_has_the_time_and_name_of_what_really_ran(fakes):
    fakes[0].raises = Declined
    with dispatch.profile() as profile:
        dispatch.matmul(A, B)
    assert (profile.calls[0].impl, profile.calls[0].seconds) == ("mkl.better", pytest.approx(2e-3))


def test_profiles_and_scopes_nest_and_survive_an_error():
    with dispatch.profile() as outer, dispatch.scope("a"):
        with pytest.raises(ValueError, match="lengths"), dispatch.profile() as inner, dispatch.scope("b"):
            dispatch.matmul(A, B)
            dispatch.matmul(A, A)
        dispatch.matmul(A, B)
    assert [call.scope for call in outer.calls] == ["a/b", "a"]
    assert [call.scope for call in inner.calls] == ["a/b"]


@pytest.mark.parametrize("block", [dispatch.config(threads=1), dispatch.scope("a"), dispatch.profile()])
def test_a_block_is_no_decorator_and_is_open_once_at_a_time(block):
    with pytest.raises(TypeError, match="not callable"):
        block(print)
    for _ in range(2):
        with block, pytest.raises(RuntimeError, match="open already"), block:
            pass


def test_a_block_that_is_kept_starts_afresh_from_where_it_is_entered():
    profile, scope = dispatch.profile(), dispatch.scope("inner")
    for outer in "ab":
        with profile as p, dispatch.scope(outer), scope:
            dispatch.matmul(A, B)
        assert [call.scope for call in p.calls] == [f"{outer}/inner"]


def test_every_thread_is_recorded_under_its_own_scope():
    together = threading.Barrier(4)

    def work(name):
        with dispatch.scope(name):
            together.wait()
            for _ in range(200):
                dispatch.matmul(A, B)

    threads = [threading.Thread(target=work, args=(name,)) for name in "abcd"]
    with dispatch.profile() as profile:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert sorted(call.scope for call in profile.calls) == sorted("abcd" * 200)


def test_a_scope_belongs_to_its_task():
    async def work(name):
        with dispatch.scope(name):
            await asyncio.sleep(0)
            dispatch.matmul(A, B)

    async def both():
        await asyncio.gather(work("a"), work("b"))

    with dispatch.profile() as profile:
        asyncio.run(both())
    assert [call.scope for call in profile.calls] == ["a", "b"]


@pytest.mark.parametrize("count", [0, 3])
def test_it_prints_and_saves(fakes, tmp_path, count):
    with dispatch.profile() as profile, dispatch.scope("@[red]<b>"):
        for _ in range(count):
            dispatch.matmul(A, B)
    assert ("@[red]<b>" in str(profile)) == bool(count)
    profile.save(tmp_path / "p.JSON")
    report = json.loads((tmp_path / "p.JSON").read_text())
    assert (report["macs"], report["seconds"]) == (24 * count, pytest.approx(4e-3 * count))
    profile.save(str(tmp_path / "p.csv"))
    rows = csv.DictReader((tmp_path / "p.csv").read_text().splitlines())
    assert [(row["name"], row["count"]) for row in rows] == [("'@[red]<b>", "3")] * bool(count)
    for ending in ("pdf", "txt", "htm", "table"):
        with pytest.raises(ValueError, match=r"\.html, \.json or \.csv,"):
            profile.save(tmp_path / f"p.{ending}")
    pytest.importorskip("matplotlib")
    profile.save(tmp_path / "p.html")
    assert ("@[red]&lt;b&gt;" in (tmp_path / "p.html").read_text("utf-8")) == bool(count)
