"""NumPy's and SciPy's filters."""

from dataclasses import dataclass
from typing import Any

from dispatch.core.arrays import Padding, Shape
from dispatch.core.dtypes import DType
from dispatch.problems.base import Line, ProductProblem
from dispatch.problems.notation import list_text


@dataclass(frozen=True)
class Filter:
    """What one of NumPy's or SciPy's filters computes: a correlation at stride 1, with an entry per axis of `x`.

    `boundary` is one of `ndimage`'s "constant", "nearest", "wrap", "reflect" and "mirror", or NumPy's "absent",
    where a weight beyond the edge is not multiplied at all.
    """

    op: str  # its name below `dispatch`
    options: tuple[tuple[str, Any], ...]  # the keywords that make that function, or its original, compute this
    kernel: Shape  # the shape of `w`, with a 1 for each axis that is not filtered
    padding: Padding
    flipped: bool  # `w` is reversed along every axis; if not, it is conjugated
    boundary: str
    fill: complex = 0
    dtype: DType | None = None  # of the result, where the caller chooses it

    @property
    def is_ndimage(self) -> bool:
        return self.op.startswith("ndimage.")

    @property
    def skips_tiny_weights(self) -> bool:
        return self.is_ndimage and not self.op.endswith("1d")

    @property
    def sums_directly(self) -> bool:
        """Whether the original would never use an FFT."""
        return dict(self.options).get("method") not in ("auto", "fft")

    @property
    def pad_mode(self) -> Any:
        """The boundary as `numpy.pad` spells it."""
        renamed = {"absent": "constant", "nearest": "edge", "reflect": "symmetric", "mirror": "reflect"}
        return renamed.get(self.boundary, self.boundary)

    def extent(self, shape: Shape) -> Shape:
        axes = zip(shape, self.kernel, self.padding, strict=True)
        return tuple(size + before + after - taps + 1 for size, taps, (before, after) in axes)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FilterProblem(ProductProblem):
    """`x` and `w` have the caller's shapes and `out` is C-contiguous. It is never empty and has no epilogue.

    It is not a `ConvProblem`, so nothing written for those can overlook a boundary rule.
    """

    filter: Filter

    @property
    def options(self) -> tuple[tuple[str, Any], ...]:
        return self.filter.options

    @property
    def multiplies_padding(self) -> bool:
        """SciPy hands vectors to NumPy, which never does, unless the kernel is the longer."""
        return self.filter.boundary != "absent" or self.w.size > self.x.size

    @property
    def depth(self) -> int:
        return self.w.size

    @property
    def channel_axis(self) -> int:
        return 0

    @property
    def names_its_result(self) -> bool:
        return self.filter.dtype is not None

    def spelled(self) -> Line:
        options = []
        for name, value in self.options:
            if name != "output" and value is not None:
                options.append(f"--{name} {list_text(value) or '()' if isinstance(value, tuple) else value}")
        return self.with_epilogue([self.x, self.w], options)
