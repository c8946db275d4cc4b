"""Operators on Dask arrays. The other modules here import Dask, so they load on first use."""


def runs_nothing_yet() -> TypeError:
    return TypeError("a Dask array runs nothing until it is computed: pass one chunk, as x.blocks[0].compute()")
