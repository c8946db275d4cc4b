"""Cases with few outputs whose strides, dilations, paddings, sizes or addresses are as large as the operators allow."""

import functools
import math
import mmap

import numpy as np

from contract import adjoints, oracle
from contract.arithmetic import Arithmetic
from contract.arrays import Stored, is_integer, one_in, random_values, weighted
from contract.checking import Case
from contract.geometry import Layout
from contract.products import Convolution
from dispatch.ops.arguments import MAX_OPTION

_FAR_BYTES = 1 << 36
_MAP_NORESERVE = 0x4000
# Groups, and the inputs and outputs of one.
_CHANNELS = [(1, 1, 1), (1, 3, 5), (1, 8, 17), (2, 2, 3), (3, 1, 2), (9, 1, 1)]


@functools.cache
def _sparse_memory(_slot):
    return mmap.mmap(-1, _FAR_BYTES, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)


def far_apart(rng, array, slot):
    """The same values, with one short axis so stretched that offsets along it do not fit in 32 bits."""
    short = [axis for axis, size in enumerate(array.shape) if 1 < size <= 4]
    if not (short and array.size) or 0 in array.strides:
        return array
    axis, strides = rng.choice(short), list(array.copy("K").strides)
    step = rng.choice([1 << 31, 1 << 32, (1 << 31) * min(array.itemsize, 8)])
    strides[axis] = rng.choice([step, -step])
    start = (array.shape[axis] - 1) * step * (strides[axis] < 0)
    far = np.ndarray(array.shape, array.dtype, _sparse_memory(slot), start, strides)
    far[...] = array
    return far


class Repeated(Stored):
    """Values whose axes of length 1 are broadcast to `shape`."""

    def __init__(self, stored, shape):
        super().__init__(**vars(stored) | {"oddity": None})  # what C cannot index would be copied at its full size
        self.shape = shape

    def on(self, xp):
        return xp.broadcast_to(super().on(xp), self.shape)


def _extreme(rng):
    bits = rng.randint(1, 30)
    return rng.choice([1, 1, 2, 3, 2**bits, 2**bits + 1, rng.getrandbits(bits) + 1, MAX_OPTION])


class Axis:
    """A window with up to a dozen positions. Unless `size` is small, the input is constant along it."""

    def __init__(self, rng, kernel, dilation, may_repeat):
        while True:
            self.kernel, self.dilation, self.stride = kernel(), dilation(), _extreme(rng)
            self.size = _extreme(rng) if may_repeat and one_in(rng, 2) else rng.randint(1, 9)
            self.span = (self.kernel - 1) * self.dilation + 1
            # Mostly so that some tap of some window meets the input.
            aimed = rng.randrange(self.kernel) * self.dilation + rng.randint(0, 2) * self.stride - rng.randint(0, 2)
            before = rng.choice([0, max(aimed, 0), max(aimed, 0), _extreme(rng)])
            after = max(0, self.span + rng.randint(0, 3) * self.stride - before - self.size)
            self.padding = before, after
            self.outputs = (before + self.size + after - self.span) // self.stride + 1
            if max(self.padding) <= MAX_OPTION and self.outputs <= 12:
                break
        self.stored_size = self.size if self.size <= 9 else 1
        self.starts = np.arange(self.outputs) * self.stride - before

    def patches(self, values, axis):
        """Each window's taps side by side, so that a stride of `kernel` and no padding give the same sums."""
        at = (self.starts[:, None] + np.arange(self.kernel) * self.dilation).ravel()
        padded = np.insert(values, self.stored_size, 0, axis)
        return padded.take(np.where((at >= 0) & (at < self.size), at % self.stored_size, -1), axis)

    def windows(self):
        """As `oracle.pool_windows`, without visiting every tap."""
        starts, end = self.starts.tolist(), self.size + self.padding[1]
        taps = [range(start, start + self.span, self.dilation) for start in starts]
        return [([i for i in range(self.size) if i in each], min(self.span, end - each.start)) for each in taps]


def _geometry(axes, *names):
    return {name: [getattr(axis, name) for axis in axes] for name in names}


def _convolution_axes(rng, rank, repeated=None):
    kernel, dilation = lambda: rng.choice([1, 2, 3, 3, 3, 5][: 7 - rank]), lambda: _extreme(rng)
    return [Axis(rng, kernel, dilation, index == repeated) for index in range(rank)]


@np.errstate(all="ignore")
def convolution(rng):
    rank, batch = weighted(rng, {1: 3, 2: 3, 3: 1}), rng.randint(1, 2)
    axes = _convolution_axes(rng, rank, repeated=rng.randrange(2 * rank))
    groups, inputs, outputs = rng.choice(_CHANNELS)
    taps, sizes, stored_sizes = _geometry(axes, "kernel", "size", "stored_size").values()
    arithmetic, layout = Arithmetic.random(rng, integers=one_in(rng, 3)), Layout.random(rng, rank, batch)
    shapes = (batch, groups * inputs, *stored_sizes), (groups * outputs, inputs, *taps)
    x, w = arithmetic.operands(*shapes, inputs * math.prod(taps))
    x, w = layout.store(rng, x), Layout(rank, False, True).store(rng, w)
    patches, centred_w = arithmetic.centred(layout.canonical(x.values), w.values, w_axis=0)
    for index, axis in enumerate(axes):
        patches = axis.patches(patches, 2 + index)
    sums = oracle.convolve(patches, centred_w, taps, [(0, 0)] * rank, [1] * rank, groups)
    options, dtype, expected, tolerance = arithmetic.finish(sums)
    options |= _geometry(axes, "stride", "padding", "dilation") | layout.options
    options |= {"groups": groups, "kernel_layout": f"OI{layout.letters}"}
    x = Repeated(x, layout.spell(np.broadcast_to(False, (batch, groups * inputs, *sizes))).shape)
    expected = layout.spell(np.moveaxis(expected, -1, 1))
    return Case(f"conv{rank}d", [x, w], options, dtype, expected, tolerance, arithmetic.data, one_in(rng, 2))


def convolution_gradient(rng):
    axes = _convolution_axes(rng, weighted(rng, {1: 3, 2: 3, 3: 1}))
    sizes, *window, pairs = _geometry(axes, "size", "kernel", "stride", "dilation", "padding").values()
    conv = Convolution(rng.randint(1, 2), *rng.choice(_CHANNELS), sizes, *map(tuple, window), pairs, pairs)
    return adjoints.either_gradient(rng, conv)


def _pool_gradient(rng, x, layout, windows, average, options):
    values = layout.canonical(x.values)
    gradient = layout.store(rng, random_values(rng, (*values.shape[:2], *map(len, windows)), values.dtype.str[1:]))
    pooled = layout.canonical(gradient.values), windows, average, options.get("count_include_pad")
    expected = layout.spell(oracle.pool_gradient(values, *pooled))
    tolerance = 1e-5 * max(abs(expected).max(), 1)
    if average:
        op = f"grad.avg_pool{layout.rank}d"
        return Case(op, [gradient], options, values.dtype, expected, tolerance, size=expected.shape)
    return Case(f"grad.max_pool{layout.rank}d", [x, gradient], options, values.dtype, expected, tolerance)


@np.errstate(all="ignore")
def pool(rng):
    rank, average = weighted(rng, {1: 3, 2: 3, 3: 1}), one_in(rng, 2)
    axes = [Axis(rng, lambda: _extreme(rng), lambda: 1 if average else _extreme(rng), False) for _ in range(rank)]
    dtype, layout = rng.choice(["f4", "f4", "f8", "u1", "i1"]), Layout.random(rng, rank, 1)
    x = layout.store(rng, random_values(rng, (1, rng.choice([1, 3, 17]), *(axis.size for axis in axes)), dtype))
    options = {"kernel_size": [axis.kernel for axis in axes]} | _geometry(axes, "stride", "padding") | layout.options
    options |= {"count_include_pad": one_in(rng, 2)} if average else _geometry(axes, "dilation")
    windows = [axis.windows() for axis in axes]
    if not is_integer(dtype) and one_in(rng, 2):
        return _pool_gradient(rng, x, layout, windows, average, options)
    expected = layout.spell(oracle.pool(layout.canonical(x.values), windows, average, options.get("count_include_pad")))
    tolerance = 1e-5 if average and not is_integer(dtype) else 0
    return Case(f"{'avg' if average else 'max'}_pool{rank}d", [x], options, np.dtype(dtype), expected, tolerance)
