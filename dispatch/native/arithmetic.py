"""Which kernels multiply which types."""

import functools
from typing import NamedTuple

from dispatch.bindings.native import lib, machine
from dispatch.core.dtypes import FLOAT32, FLOAT64, INT32, DType, is_8_bit, is_bfloat16, is_integer
from dispatch.core.problems import ProductProblem

_TYPES = {
    "f2": lib.DSP_F16, "f4": lib.DSP_F32, "f8": lib.DSP_F64, "b1": lib.DSP_U8,
    "i1": lib.DSP_I8, "i2": lib.DSP_I16, "i4": lib.DSP_I32, "i8": lib.DSP_I64,
    "u1": lib.DSP_U8, "u2": lib.DSP_U16, "u4": lib.DSP_U32, "u8": lib.DSP_U64,
}  # fmt: skip


def c_type(dtype: DType) -> int | None:
    code: int | None = lib.DSP_BF16 if is_bfloat16(dtype) else _TYPES.get(dtype.str[1:])
    return code


class Tile(NamedTuple):
    """A math's register tile: see `dsp_tile_shape`."""

    math: int
    rows: int
    width: int
    lanes: int
    group: int
    depth_multiple: int
    operand_type: int
    lane_bytes: int
    macs_per_cycle: float

    @property
    def operand_bytes(self) -> int:
        return self.lane_bytes // self.group

    def cycles(self, rows: float, depth: float, columns: int) -> float:
        """For a product of `rows` x `depth` by `depth` x `columns`, with the store of each tile."""
        whole, rest = divmod(-(-columns // self.lanes), self.width // self.lanes)
        dot = self.lanes * self.group / self.macs_per_cycle
        tiles, steps = -(-rows // self.rows), depth / self.group
        if self.math == lib.DSP_MATH_I8_TILES:  # it works on whole tiles, is set up per call, and stores through memory
            return (whole + (rest > 0)) * tiles * (steps * self.rows * 2 * dot + 200) + 400

        def panel(vectors: int) -> float:
            # Eight sums in flight hide a multiplier's latency, and narrower tiles wait on their loads.
            busy = max(rows * vectors * dot, tiles * (4 if self.group == 1 else 1), (rows + tiles * vectors) / 2)
            return steps * busy + rows * vectors + 14 * tiles

        return whole * panel(self.width // self.lanes) + (panel(rest) if rest else 0)


@functools.cache
def tile_of(math: int) -> Tile | None:
    if not (shape := lib.dsp_shape(machine().kernels, math)):
        return None
    lane_bytes = 8 if shape.sum_type in (lib.DSP_F64, lib.DSP_I64) else 4
    sizes = (shape.rows, shape.vectors * shape.lanes, shape.lanes, shape.group, shape.depth_multiple)
    return Tile(math, *sizes, shape.operand_type, lane_bytes, shape.macs_per_cycle)


def usual_tile(math: int) -> Tile:
    """The tile of a math that every instruction set has, which is all but those of bytes."""
    tile = tile_of(math)
    assert tile is not None
    return tile


def float_tile(sum_type: DType) -> Tile:
    return usual_tile(lib.DSP_MATH_F64 if sum_type == FLOAT64 else lib.DSP_MATH_F32)


def type_refusal(problem: ProductProblem) -> str | None:
    total, result, epilogue = problem.sum_type, problem.out.dtype, problem.epilogue
    for dtype in (total, problem.x.dtype, problem.w.dtype):
        if c_type(dtype) is None or total.kind == "b":
            return f"The native kernels have no {dtype} arithmetic."
    if total == FLOAT64 and result not in (FLOAT32, FLOAT64):
        return f"The native kernels do not round float64 sums to {result}."
    if is_integer(total) and total != INT32:
        if epilogue.activation is not None:
            return f"The native kernels clamp integer sums in int32 only, not {total}."
        if total.itemsize < 4 and (epilogue.bias or epilogue.residual is not None):
            return f"The native kernels add no bias or residual to {total} sums."
    return None


def tile_for(problem: ProductProblem) -> Tile:
    """The tile for an accepted problem, short of one that multiplies bytes."""
    if not is_integer(problem.sum_type):
        return float_tile(problem.sum_type)
    if problem.sum_type.itemsize == 8:
        return usual_tile(lib.DSP_MATH_I64)
    # Less its zero point, a byte fits in 16 bits. An int16 need not.
    operands = (problem.x.dtype, problem.w.dtype)
    fit = all(dtype.itemsize == 1 or (dtype.str[1:] == "i2" and not problem.epilogue.quant) for dtype in operands)
    return usual_tile(lib.DSP_MATH_I16 if fit else lib.DSP_MATH_I32)


def byte_tiles_for(problem: ProductProblem) -> list[Tile]:
    """The tiles of the instructions that multiply bytes, if there are any and they suit the problem."""
    if not (is_8_bit(problem.x.dtype) and is_8_bit(problem.w.dtype) and tile_for(problem).math == lib.DSP_MATH_I16):
        return []
    return [tile for tile in map(tile_of, (lib.DSP_MATH_I8, lib.DSP_MATH_I8_TILES)) if tile]
