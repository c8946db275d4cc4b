"""Layouts, strides, padding and output sizes, as convolutions and pools both spell them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from dispatch.calling.operands import View, element_strides, viewed
from dispatch.calling.requests import Result
from dispatch.core.arrays import Array, Padding, Shape, channels_last_order
from dispatch.core.dtypes import DType
from dispatch.ops.arguments import integer, is_sequence, shape_of, unwrapped
from dispatch.problems import Operand

PaddingLike: TypeAlias = int | str | Sequence[int] | Sequence[Sequence[int]]


def _halves(total: int, odd_goes_before: bool) -> tuple[int, int]:
    total = max(total, 0)
    before = (total + odd_goes_before) // 2
    return before, total - before


class Window(NamedTuple):
    """A window's motion along one axis."""

    size: int  # of the input
    kernel: int
    stride: int
    dilation: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def same_padding(self, odd_goes_before: bool) -> tuple[int, int]:
        return _halves((-(-self.size // self.stride) - 1) * self.stride + self.span - self.size, odd_goes_before)

    def outputs(self, before: int, after: int, ceil_mode: bool) -> int:
        slack = self.size + before + after - self.span
        count = slack // self.stride + 1
        # The extra, partial window must start in the input or in the padding before it.
        return count + (ceil_mode and slack % self.stride > 0 and count * self.stride < self.size + before)


def _explicit_padding(padding: Any, rank: int) -> Padding:
    values = list(padding) if is_sequence(padding) else [padding] * rank
    if len(values) == rank and all(is_sequence(pair) and len(pair) == 2 for pair in values):
        pairs = values
    elif len(values) in (rank, 2 * rank) and not any(map(is_sequence, values)):
        pairs = list(zip(values[:rank], values[-rank:], strict=True))
    else:
        raise ValueError(
            f"padding must be an integer, {rank} or {2 * rank} of them or {rank} (before, after) pairs, not {padding!r}"
        )
    return tuple((integer("padding", before, least=0), integer("padding", after, least=0)) for before, after in pairs)


def _rule(padding: Any) -> str | None:
    rule = padding.lower() if isinstance(padding, str) else None
    if rule not in (None, "valid", "same", "same_lower"):
        raise ValueError(f"padding must be 'valid', 'same', 'same_lower' or integers, not {padding!r}")
    return rule


def slide(windows: list[Window], padding: Any, ceil_mode: bool = False) -> tuple[Padding, Shape]:
    """The padding as pairs, and the output's spatial sizes."""
    if (rule := _rule(padding)) in ("same", "same_lower"):
        pairs = tuple(window.same_padding(rule == "same_lower") for window in windows)
        return pairs, tuple(-(-window.size // window.stride) for window in windows)
    pairs = _explicit_padding(0 if rule else unwrapped(padding), len(windows))
    extent = tuple(window.outputs(*pair, ceil_mode) for window, pair in zip(windows, pairs, strict=True))
    if min(extent) < 1:
        padded = tuple(window.size + sum(pair) for window, pair in zip(windows, pairs, strict=True))
        spans = tuple(window.span for window in windows)
        raise ValueError(f"the kernel spans {spans} with its dilation, more than x's size {padded} with its padding")
    return pairs, extent


def spread(windows: list[Window], padding: Any, output_padding: Shape) -> tuple[Padding, Shape]:
    """The same for a transposed convolution, whose padding crops."""
    axes = list(zip(windows, output_padding, strict=True))
    if any(extra >= max(window.stride, window.dilation) for window, extra in axes):
        limits = tuple(max(window.stride, window.dilation) for window in windows)
        raise ValueError(f"output_padding must be below the stride or the dilation, {limits}, not {output_padding}")
    if (rule := _rule(padding)) in ("same", "same_lower"):
        pairs = tuple(_halves(window.span + extra - window.stride, rule == "same_lower") for window, extra in axes)
        return pairs, tuple(window.size * window.stride for window in windows)
    pairs = _explicit_padding(0 if rule else unwrapped(padding), len(windows))
    whole = tuple((window.size - 1) * window.stride + window.span + extra for window, extra in axes)
    extent = tuple(size - sum(pair) for size, pair in zip(whole, pairs, strict=True))
    if min(extent) < 1:
        raise ValueError(f"the result has the size {whole} before it is cropped, and padding {pairs} leaves nothing")
    return pairs, extent


def _in_capitals(layout: Any, default: str) -> str:
    """Empty for what is no text."""
    if layout is None:
        return default
    return layout.upper() if isinstance(layout, str) else ""


def sizing(padding: Any, ceil_mode: bool = False) -> str:
    """The rule of `slide` for valid arguments, as `dsp_sizing` names it."""
    if (rule := _rule(padding)) in ("same", "same_lower"):
        return rule.upper()
    return "ROUNDED_UP" if ceil_mode else "ROUNDED_DOWN"


def spatial_letters(rank: int) -> str:
    return "DHW"[-rank:]


class Layout(NamedTuple):
    """How the caller's `x` and result order their axes."""

    rank: int
    channels_last: bool
    batched: bool

    @classmethod
    def of(cls, x: Array, layout: Any, rank: int, called: str = "x") -> Layout:
        first, last = f"NC{spatial_letters(rank)}", f"N{spatial_letters(rank)}C"
        name = _in_capitals(layout, first)
        if name not in (first, last):
            raise ValueError(f"layout must be {first!r} or {last!r}, not {layout!r}")
        if x.ndim not in (rank + 1, rank + 2):
            raise ValueError(
                f"{called} must have {rank + 2} axes ({name}), or {rank + 1} with no batch, not shape {x.shape}"
            )
        return cls(rank, name == last, x.ndim == rank + 2)

    @property
    def view(self) -> View | None:
        """From the caller's axes to N, C, spatial."""
        axes = (0, self.rank + 1, *range(1, self.rank + 1)) if self.channels_last else tuple(range(self.rank + 2))
        if not self.batched:
            return View(tuple(axis - 1 for axis in axes))
        return View(axes) if self.channels_last else None

    @property
    def letters(self) -> str:
        spatial = spatial_letters(self.rank)
        image = f"{spatial}C" if self.channels_last else f"C{spatial}"
        return f"N{image}" if self.batched else image

    def canonical(self, name: str, size: Any) -> Shape:
        """N, C, spatial from an argument that gives a shape in this layout."""
        shape = shape_of(name, size, len(self.letters), self.letters)
        return shape if self.view is None else tuple((*shape, 1)[axis] for axis in self.view.axes)

    def spelled(self, shape: Shape) -> Shape:
        """The other way."""
        ordered = (shape[0], *shape[2:], shape[1]) if self.channels_last else shape
        return ordered if self.batched else ordered[1:]

    def kernel_letters(self, kernel_layout: Any, channels: str = "OI") -> tuple[str, View | None]:
        """The axes of the weights, and the view from them to `channels`, spatial."""
        axes = spatial_letters(self.rank)
        canonical = f"{channels}{axes}"
        if kernel_layout is None and self.channels_last:
            examples = f"'{axes}IO', '{channels[0]}{axes}{channels[1]}' or '{canonical}'"
            raise ValueError(f"layout 'N{axes}C' needs a kernel_layout, such as {examples}")
        name = _in_capitals(kernel_layout, canonical)
        if sorted(name) != sorted(canonical):
            raise ValueError(f"kernel_layout must be an order of the letters {canonical}, not {kernel_layout!r}")
        return name, None if name == canonical else View(tuple(map(name.index, canonical)))

    def kernel_view(self, w: Array, kernel_layout: Any, channels: str = "OI") -> View | None:
        name, view = self.kernel_letters(kernel_layout, channels)
        if w is None or w.ndim != len(name):
            raise ValueError(f"w must have {len(name)} axes ({name}), not shape {getattr(w, 'shape', None)}")
        return view

    def result(self, x: Array, shape: Shape, dtype: DType) -> Result:
        """A result of canonical `shape`, in the caller's layout and in the memory order of `x`."""
        first, last = tuple(range(self.rank + 2)), channels_last_order(self.rank + 2)
        ours, other = (last, first) if self.channels_last else (first, last)
        memory: Operand = viewed(x.shape, element_strides(x), dtype, self.view)
        order = None
        if memory.is_dense(other) and not memory.is_dense(ours):
            order = tuple(ours.index(axis) for axis in other)
            if not self.batched:
                order = tuple(axis - 1 for axis in order[1:])
        return Result(self.spelled(shape), dtype, order, self.view)
