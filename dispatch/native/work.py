"""Cycles spent around the multiplications, in the steps that the drivers share."""

from dispatch.core.problems import SMOOTH_ACTIVATIONS, ProductProblem
from dispatch.native.arithmetic import Tile
from dispatch.native.nest import Nest


def _copying(rows: int, columns: int, row_stride: int, column_stride: int, tile: Tile, size: int = 4) -> float:
    """One `dsp_copy` of elements of `size` bytes."""
    if column_stride == 1 or columns == 1:
        return 25 + rows * (2 + 1.2 * columns / tile.lanes)
    if row_stride == 1 and min(rows, columns) * min(size, 4) >= 16:
        return 40 + rows * columns * 2.5 / tile.lanes
    return 30 + rows * columns * 1.2


def staging(nest: Nest, tile: Tile, pixels: int, channels: int, step: int = 1) -> float:
    """One line of input."""
    if nest.x.channel == 1 and step * nest.x.axis[2] == channels:
        pixels, channels = 1, pixels * channels
    converts_in_pieces = channels < tile.lanes and nest.x.dtype.itemsize < tile.operand_bytes
    copying = _copying(pixels, channels, step * nest.x.axis[2], nest.x.channel, tile, nest.x.dtype.itemsize)
    return 25 + copying + 15 * pixels * converts_in_pieces


def packing(nest: Nest, tile: Tile) -> float:
    """One group's weights."""
    depth_step = min(map(abs, filter(None, (nest.w.channel, *nest.w.axis))), default=1)
    panels, rows = -(-nest.outputs // tile.width), nest.taps * nest.inputs
    gathering = _copying(rows, min(tile.width, nest.outputs), depth_step, nest.w.outer, tile)
    placing = 0 if nest.taps == tile.group == 1 else 15 * nest.taps + rows * 1.5 * tile.width / tile.lanes
    return panels * (60 + gathering + placing)


def finishing(problem: ProductProblem, nest: Nest, tile: Tile, fused: bool) -> float:
    """Every output, beyond a bare store. If `fused`, a plain epilogue on whole vectors costs nothing more."""
    epilogue, pixels = problem.epilogue, nest.group_count * nest.pixels
    per_vector = 0 if fused and problem.out.dtype == problem.sum_type else 2
    per_vector += 2 * epilogue.scaled + 10 * (epilogue.activation in SMOOTH_ACTIVATIONS)
    cycles = pixels * (nest.outputs / tile.lanes * per_vector + 8 * (nest.outputs % tile.lanes > 0))
    if nest.out.channel != 1:
        moves = 1 + (epilogue.residual is not None)
        cycles += moves * _copying(nest.outputs, pixels, 1, 2, tile)
    return cycles
