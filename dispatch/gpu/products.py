"""Convolutions, their adjoints and matrix products on our own kernels."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from dispatch.core.dtypes import FLOAT32
from dispatch.core.errors import Declined
from dispatch.gpu import cost
from dispatch.gpu.epilogue import has_work, product_macros, type_refusal, values_of, window_macros
from dispatch.gpu.geometry import MAX_RUN, accumulator, channels_last, common_macros, geometry, index_type, stack
from dispatch.gpu.toolkit import BUSY_THREADS, PRODUCT_CHAIN, SHORT_CHAIN, Capacity, Launch, OwnKernel
from dispatch.kernels import NO_SCALARS, Macros, writing
from dispatch.problems import ConvProblem, MatmulProblem, ProductProblem, TransposedProblem, WeightGradientProblem
from dispatch.problems.implementation import Arguments, Parameters, Plan
from dispatch.problems.windows import Convolving

Product = TypeVar("Product", bound=ProductProblem)

_MOST_BATCH_AXES = 3
_FEW_ROWS = 4
# A weight gradient has too few outputs to fill a card, so its sums are cut. That changes bits, so no card has a say.
_BUSY_OUTPUTS = 2**22
_SHORTEST_PART = 1024  # every tile's number of threads divides it
_MOST_PARTS = 256


class Tile(NamedTuple):
    """A block's share of the result. Each thread takes `quads` x `quads` squares of 4 x 4."""

    row_threads: int
    column_threads: int
    quads: int
    resident_blocks: int  # per multiprocessor, which bounds the registers
    speed: float  # relative, from the loads per product

    @property
    def rows(self) -> int:
        return 4 * self.quads * self.row_threads

    @property
    def columns(self) -> int:
        return 4 * self.quads * self.column_threads

    @property
    def threads(self) -> int:
        return self.row_threads * self.column_threads

    @property
    def parameters(self) -> Parameters:
        return {"rows": self.rows, "columns": self.columns}


TILES = (
    Tile(16, 16, 2, 2, 1.0),
    Tile(16, 8, 2, 3, 0.95),
    Tile(16, 16, 1, 2, 0.6),
    Tile(8, 8, 1, 8, 0.45),
    Tile(32, 4, 1, 4, 0.4),
)


def _shared_bytes(problem: ProductProblem, tile: Tile) -> int:
    """No less than kernels/tiled.c declares."""
    slices, part = 16 * (tile.rows + tile.columns + 8), 4 * tile.row_threads * (4 * tile.column_threads + 1)
    offsets = (8 * tile.threads + tile.rows) * index_type(problem).itemsize
    return max(slices, part) * accumulator(problem.sum_type).itemsize + offsets


def _tiles(problem: ProductProblem, capacity: Capacity) -> list[Tile]:
    has_room = capacity.has_many_registers and problem.sum_type.itemsize <= 4
    tiles = [tile for tile in TILES if tile.quads == 1 or has_room]
    tiles = [tile for tile in tiles if tile.threads <= capacity.threads]
    return [tile for tile in tiles if _shared_bytes(problem, tile) <= capacity.shared_bytes]


def _phases(problem: TransposedProblem) -> list[int]:
    return list(map(min, problem.stride, problem.out.shape[2:]))


def _part_depth(problem: ProductProblem) -> int:
    """The parts' sums take less memory than the operands."""
    if not (isinstance(problem, WeightGradientProblem) and problem.depth):
        return problem.depth
    affordable = min(_BUSY_OUTPUTS, problem.bytes // problem.sum_type.itemsize // 2) // problem.out.size
    parts = max(min(affordable, _MOST_PARTS), 1)
    return -(-problem.depth // (parts * _SHORTEST_PART)) * _SHORTEST_PART


def _products(problem: ProductProblem) -> int:
    """In one grid."""
    if isinstance(problem, TransposedProblem):
        return math.prod(_phases(problem))
    return -(-problem.depth // _part_depth(problem)) if problem.depth else 1


def matrices(problem: ProductProblem) -> tuple[int, int, int]:
    """The groups of one product, and the rows and columns of each."""
    out = problem.out
    if isinstance(problem, MatmulProblem):
        rows, columns = stack(problem)[0].size, out.shape[-1]
        groups = out.size // (rows * columns)
    else:
        assert isinstance(problem, Convolving)
        channels, groups = out.shape[problem.channel_axis], problem.groups
        rows, columns = out.size // channels, channels // groups
    if isinstance(problem, TransposedProblem):
        rows = out.shape[0] * math.prod(
            -(-size // step) for size, step in zip(out.shape[2:], problem.stride, strict=True)
        )
    return groups, rows, columns


def _blocks(problem: ProductProblem, tile: Tile) -> int:
    """Of one product."""
    groups, rows, columns = matrices(problem)
    return -(-rows // tile.rows) * -(-columns // tile.columns) * groups


def _best_tile(problem: ProductProblem, capacity: Capacity) -> Tile:
    """The one whose busiest multiprocessor finishes first."""
    if not (tiles := _tiles(problem, capacity)):
        raise Declined(f"No tile fits this device's {capacity.threads} threads and {capacity.shared_bytes:,} bytes.")

    def time(tile: Tile) -> float:
        turns = -(-_products(problem) * _blocks(problem, tile) // capacity.processors)
        return turns * tile.rows * tile.columns / tile.speed

    return min(tiles, key=time)


def _along_depth(problem: ProductProblem) -> Macros:
    """Whether each operand is closer to contiguous along the depth than along its rows or columns."""

    def closer(along: Sequence[int], across: int) -> bool:
        return not across or min((abs(stride) for stride in along if stride), default=math.inf) < abs(across)

    x, w = problem.x.strides, problem.w.strides
    if isinstance(problem, MatmulProblem):
        return {"X_ALONG_DEPTH": closer(x[-1:], stack(problem)[0].x), "W_ALONG_DEPTH": closer(w[-2:-1], w[-1])}
    if isinstance(problem, ConvProblem):
        return {"X_ALONG_DEPTH": channels_last(problem), "W_ALONG_DEPTH": closer(w[1:], w[0])}
    w_along_depth = closer((w[0], *w[2:]), w[1])
    if isinstance(problem, TransposedProblem):
        return {"X_ALONG_DEPTH": channels_last(problem), "W_ALONG_DEPTH": w_along_depth}
    return {"X_ALONG_DEPTH": not channels_last(problem), "W_ALONG_DEPTH": w_along_depth, "CHANNELS_LAST": False}


def chain(problem: ProductProblem) -> int:
    """The most terms of one float32 chain, or 0 if the whole sum may be one. A single channel may be a filter's, which
    is promised a smaller error."""
    most = SHORT_CHAIN if isinstance(problem, ConvProblem) and problem.w.shape[:2] == (1, 1) else PRODUCT_CHAIN
    return most if problem.sum_type == FLOAT32 and min(problem.depth, _part_depth(problem)) > most else 0


class OwnProduct(OwnKernel[Product]):
    def refusal(self, problem: Product) -> str | None:
        if isinstance(problem, MatmulProblem) and problem.out.size and len(stack(problem)[1]) > _MOST_BATCH_AXES:
            return f"It takes {_MOST_BATCH_AXES} batch axes at most, once those with even steps are merged."
        return type_refusal(problem)

    def _launching(self, problem: Product, launch: Launch, **fields: int) -> Plan:
        shape = geometry(problem, **fields)
        values = values_of(problem, self.toolkit)
        return lambda arguments: launch(shape, *values(arguments))


class Tiled(OwnProduct[Product]):
    """kernels/tiled.c, which reads any strides in place."""

    def estimate(self, problem: Product) -> float:
        return cost.seconds(problem, 0.5)

    def variants(self, problem: Product) -> Sequence[Parameters]:
        return [tile.parameters for tile in _tiles(problem, self.toolkit.capacity(problem.device))]

    def _plan(self, problem: Product, parameters: Parameters) -> Plan:
        capacity = self.toolkit.capacity(problem.device)
        tuned = (tile for tile in _tiles(problem, capacity) if tile.parameters == parameters)
        tile = next(tuned, None) or _best_tile(problem, capacity)
        blocks, products = _blocks(problem, tile), _products(problem)
        in_parts = isinstance(problem, WeightGradientProblem) and products > 1
        macros = {
            **product_macros(problem),
            **_along_depth(problem),
            **writing(problem.sum_type if in_parts else problem.out.dtype, problem.sum_type),
            "ROW_THREADS": tile.row_threads,
            "COLUMN_THREADS": tile.column_threads,
            "QUADS": tile.quads,
            "RESIDENT_BLOCKS": tile.resident_blocks,
            "CHAIN": chain(problem),
            "TRANSPOSED": isinstance(problem, TransposedProblem),
            "IN_PARTS": in_parts,
        }
        launch = self.toolkit.kernel(problem.device, "tiled.c", macros, products * blocks, tile.threads)
        plan = self._launching(problem, launch, items=blocks, part_depth=_part_depth(problem))
        return self._adding_parts(problem, plan, products) if in_parts else plan

    def _adding_parts(self, problem: Product, plan: Plan, count: int) -> Plan:
        size, macros = problem.out.size, {**common_macros(problem), "LONG_SUM": problem.sum_type == FLOAT32}
        add = self._flat_kernel(problem, "add_parts.c", macros, size)
        shape = geometry(problem, items=size, inputs=count)

        def run(arguments: Arguments) -> None:
            parts = self.toolkit.scratch(problem.device, (count, size), problem.sum_type)
            plan(dataclasses.replace(arguments, out=parts))
            add(shape, (parts, None, arguments.out, None, None, None), NO_SCALARS)

        return run


class Depthwise(OwnProduct[ConvProblem]):
    def refusal(self, problem: ConvProblem) -> str | None:
        if problem.w.shape[1] != 1:
            return f"It takes one input channel per group, not {problem.w.shape[1]}."
        return super().refusal(problem)

    def estimate(self, problem: ConvProblem) -> float:
        if problem.out.shape[1] > 4 * problem.groups:
            return cost.seconds(problem, 0.3)  # with many filters per input, tiles share the loads
        # This is bound by memory, so saving cuDNN's second pass decides. Nor has cuDNN a kernel for lone filters.
        return cost.seconds(problem, 1.2 if has_work(problem.epilogue) or problem.groups == 1 else 0.6)

    def _plan(self, problem: ConvProblem, parameters: Parameters) -> Plan:
        extent = problem.out.shape[2]
        run = MAX_RUN if len(problem.kernel) > 1 and extent >= MAX_RUN else 1
        items = problem.out.size // extent * -(-extent // run)
        macros = {
            **product_macros(problem),
            **window_macros(problem),
            "RUN_LENGTH": run,
            "LONG_SUM": chain(problem) > 0,
        }
        return self._launching(problem, self._flat_kernel(problem, "depthwise.c", macros, items), items=items)


class FewRows(OwnProduct[MatmulProblem]):
    def refusal(self, problem: MatmulProblem) -> str | None:
        if problem.out.size and (rows := matrices(problem)[1]) > _FEW_ROWS:
            return f"It takes up to {_FEW_ROWS} rows, not {rows:,}."
        return super().refusal(problem)

    def estimate(self, problem: MatmulProblem) -> float:
        return cost.seconds(problem, 0.6)

    def _plan(self, problem: MatmulProblem, parameters: Parameters) -> Plan:
        (groups, rows, columns), along_depth = matrices(problem), _along_depth(problem)["W_ALONG_DEPTH"]
        # A team's loads are contiguous along the depth. Across it, teams grow only to fill the card.
        wanted = max(BUSY_THREADS // (groups * columns), 32 if along_depth else 1)
        team = self._team_size(problem, min(wanted, problem.depth // 16))
        macros = {**product_macros(problem), "ROWS": 1 if rows == 1 else _FEW_ROWS, "W_ALONG_DEPTH": along_depth}
        macros["LONG_SUM"] = 0 < chain(problem) < problem.depth // team
        launch = self._flat_kernel(problem, "few_rows.c", macros, groups * columns * team)
        return self._launching(problem, launch, items=groups * columns, team_size=team)
