"""Strided arrays as the transposes, leading dimensions and batch steps of GEMM. Nothing is copied."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from dispatch.bindings.blas import Library
from dispatch.bindings.native import address, ffi, lib
from dispatch.core.arrays import Array
from dispatch.core.dtypes import DType
from dispatch.core.errors import Declined
from dispatch.lowering.pieces import piece_shape, pieces
from dispatch.problems import Operand

Multiply: TypeAlias = Callable[[Array, Array, Array], None]

LETTERS: dict[DType, str] = {np.dtype(code): letter for code, letter in zip("fdFDi", "sdczi", strict=True)}
PIECE_MACS = 1.5e10  # per thread, in float32: about a third of a second
SHORTEST_PIECE = 256  # rows or columns; with fewer, packing them again would show


class Storage(NamedTuple):
    transposed: bool
    leading: int


def storage(matrices: Operand) -> Storage | None:
    """How BLAS would name the last two axes, if it can. A wrong leading dimension would make it skip the call."""
    axes = list(zip(matrices.shape[-2:], matrices.strides[-2:], strict=True))
    for transposed, ((lines, line_step), (length, step)) in ((False, axes), (True, axes[::-1])):
        if (length == 1 or step == 1) and (lines == 1 or line_step >= length):
            return Storage(transposed, length if lines == 1 else line_step)
    return None


def _transposed(matrices: Operand) -> Operand:
    shape, strides = (each[:-2] + each[:-3:-1] for each in (matrices.shape, matrices.strides))
    return Operand(shape, strides, matrices.dtype)


def _stacked(matrices: Operand) -> Operand | None:
    """With the last batch axis folded into the rows, if its matrices follow each other."""
    (count, rows, columns), (step, row_step, column_step) = matrices.shape[-3:], matrices.strides[-3:]
    if count > 1 and rows > 1 and step != rows * row_step:
        return None
    shape = (*matrices.shape[:-3], count * rows, columns)
    tall = Operand(shape, (*matrices.strides[:-3], row_step or step, column_step), matrices.dtype)
    return tall if storage(tall) else None


def simplified(a: Operand, b: Operand, c: Operand) -> tuple[Operand, Operand, Operand]:
    """Operands with equally many axes, where a stack times one matrix has become one tall product."""
    a, b = (
        Operand((1,) * (more := len(c.shape) - len(x.shape)) + x.shape, (0,) * more + x.strides, x.dtype)
        for x in (a, b)
    )
    while len(c.shape) > 2 and b.strides[-3] == 0 and a.shape[-3] == c.shape[-3]:
        tall_a, tall_c = _stacked(a), _stacked(c)
        if tall_a is None or tall_c is None:
            break
        a, b, c = tall_a, Operand(b.shape[:-3] + b.shape[-2:], b.strides[:-3] + b.strides[-2:], b.dtype), tall_c
    return a, b, c


def _run(batch: object, a: Array, b: Array, c: Array) -> None:
    if not lib.dsp_blas_multiply(batch, address(a), address(b), address(c)):
        raise MemoryError("There is no memory for the float64 totals of a deep product.")


def prepare(library: Library, a: Operand, b: Operand, c: Operand) -> Multiply:
    """`c = a @ b` for arrays like these, each of which has a `storage`."""
    if c.shape[-1] > 1 and c.strides[-1] != 1:  # BLAS cannot transpose its result
        flipped = prepare(library, _transposed(b), _transposed(a), _transposed(c))
        return lambda a, b, c: flipped(b, a, c)
    operands = a, b, c = simplified(a, b, c)
    of_a, of_b, of_c = (each for each in map(storage, operands) if each is not None)
    sizes = {"m": c.shape[-2], "n": c.shape[-1], "k": a.shape[-1]}
    sizes |= {"lda": of_a.leading, "ldb": of_b.leading, "ldc": of_c.leading}
    if not library.wide_integers and max(sizes.values()) >= 2**31:
        raise Declined(f"Its 32-bit integers cannot hold the size {max(sizes.values())}.")
    axes = [
        (size, *(operand.strides[axis] * operand.dtype.itemsize for operand in operands))
        for axis, size in enumerate(c.shape[:-2])
    ]
    letter = LETTERS[c.dtype]
    fields = {"type": letter.encode(), "wide_integers": library.wide_integers, "axis_count": len(axes), "axes": axes}
    fields |= {"a_transposed": of_a.transposed, "b_transposed": of_b.transposed}
    return functools.partial(_run, ffi.new("dsp_blas_batch *", fields | sizes | library.routines[letter]._asdict()))


def prepare_in_pieces(library: Library, a: Operand, b: Operand, c: Operand, threads: int) -> Multiply:
    """As `prepare`, for products that may be long."""
    whole, slowness = prepare(library, a, b, c), c.dtype.itemsize // 4 * (2 if c.dtype.kind == "c" else 1)
    shape = piece_shape(c.shape, a.shape[-1], threads * PIECE_MACS / slowness, SHORTEST_PIECE)
    if shape == c.shape:
        return whole

    def like(operand: Operand, part: Array) -> Operand:
        strides = tuple(step * (size > 1) for size, step in zip(part.shape, operand.strides, strict=True))
        return Operand(part.shape, strides, operand.dtype)

    def multiply(x: Array, w: Array, out: Array) -> None:
        for parts in pieces(x, w, out, shape):
            prepare(library, *map(like, (a, b, c), parts))(*parts)

    return multiply
