"""The outputs of one direct job: counts of images and along each axis, consecutive in the flattened result."""

import math

from dispatch.core.problems import Shape
from dispatch.native.nest import Nest
from dispatch.native.schedule import divide_up, even_block


def _box(nest: Nest, pixels: int, multiple: int) -> Shape:
    box = [1, 1, 1, 1]
    for i in reversed(range(4)):
        extent, step = nest.extents[i], multiple if math.prod(box) == 1 else 1
        box[i] = min(extent, even_block(extent, pixels, step))
        if box[i] < extent:
            break
        pixels //= extent
    return tuple(box)


def box_count(nest: Nest, box: Shape) -> int:
    return math.prod(map(divide_up, nest.extents, box))


def patch_size(nest: Nest, box: Shape) -> int:
    """The input pixels that a box's windows cover."""
    return box[0] * math.prod(axis.staged(count) for axis, count in zip(nest.axes, box[1:], strict=True))


def box_within(nest: Nest, pixels: int, patch: int, multiple: int) -> Shape:
    """The largest box of about `pixels` outputs or fewer, whose windows cover `patch` pixels or fewer."""
    while patch_size(nest, box := _box(nest, pixels, multiple)) > patch and pixels > 2 * multiple:
        pixels = min(pixels, math.prod(box)) * 3 // 4
    return box
