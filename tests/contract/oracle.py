"""The right answers, in float64 and int64. It shares no code with dispatch and calls no BLAS."""

import math

import numpy as np

_erfc = np.vectorize(math.erfc, otypes=[float])

SMOOTH = {
    "gelu": lambda v: v / 2 * _erfc(-v / math.sqrt(2)),
    "gelu_tanh": lambda v: v / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v**3))),
    "silu": lambda v: v / (1 + np.exp(-v)),
    "sigmoid": lambda v: 1 / (1 + np.exp(-v)),
    "hardswish": lambda v: v * np.clip(v + 3, 0, 6) / 6,
}


def widened(values):
    """int64 wraps modulo 2**64, so it is right modulo every narrower type too."""
    return values.astype(
        {"c": np.complex128, "b": np.int64, "i": np.int64, "u": np.int64}.get(values.dtype.kind, float)
    )


def matmul(a, b):
    """Both have at least two axes."""
    return np.einsum("...mk,...nk->...mn", np.ascontiguousarray(a), np.ascontiguousarray(b.swapaxes(-1, -2)))


def convolve(x, w, stride, padding, dilation, groups):
    """`x` is N, C, spatial and `w` is O, I, spatial. The result has its channels last."""
    rank, depth = x.ndim - 2, math.prod(w.shape[1:])
    spans = [(size - 1) * gap + 1 for size, gap in zip(w.shape[2:], dilation, strict=True)]
    padded = np.pad(x, [(0, 0), (0, 0), *padding])
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, tuple(range(2, x.ndim)))
    windows = np.moveaxis(windows[:, :, *(slice(None, None, step) for step in (*stride, *dilation))], 1, 1 + rank)
    positions = windows.shape[: 1 + rank]
    rows = windows.reshape(math.prod(positions), groups, depth).swapaxes(0, 1)
    sums = matmul(rows, w.reshape(groups, len(w) // groups, depth).swapaxes(1, 2))
    return sums.swapaxes(0, 1).reshape(*positions, len(w))


def convolve_transposed(x, w, stride, befores, extent, dilation, groups):
    """`w` is I, O, spatial. The result has its channels last, and begins `befores` into the uncropped one."""
    batch, channels, *sizes = x.shape
    inputs, outputs = channels // groups, w.shape[1]
    rows = np.moveaxis(x, 1, -1).reshape(batch * math.prod(sizes), groups, inputs).swapaxes(0, 1)
    sums = np.zeros((batch, *extent, groups * outputs), np.result_type(x, w))
    for tap in np.ndindex(w.shape[2:]):
        products = matmul(rows, w[..., *tap].reshape(groups, inputs, outputs))
        products = products.swapaxes(0, 1).reshape(batch, *sizes, groups * outputs)
        axes = zip(sizes, stride, tap, dilation, befores, strict=True)
        places = [np.arange(size) * step + k * gap - before for size, step, k, gap, before in axes]
        kept = [(each >= 0) & (each < length) for each, length in zip(places, extent, strict=True)]
        targets = (each[is_kept] for each, is_kept in zip(places, kept, strict=True))
        sums[:, *np.ix_(*targets)] += products[:, *np.ix_(*kept)]
    return sums


def weight_gradient(x, gradient, kernel, stride, padding, dilation, groups):
    """A convolution in which the images are the channels, and the gradient is the kernel. It gives O, I, spatial."""
    inputs, extent = x.shape[1] // groups, gradient.shape[2:]
    axes = zip(kernel, extent, stride, padding, dilation, strict=True)
    for axis, (taps, count, step, pair, gap) in enumerate(axes, 2):
        # What each tap meets, side by side. The padding may be far too wide to store.
        at, size = (np.arange(taps)[:, None] * gap + np.arange(count) * step - pair[0]).ravel(), x.shape[axis]
        x = np.insert(x, size, 0, axis).take(np.where((at >= 0) & (at < size), at, -1), axis)
    by_input = x.conj().reshape(len(x), groups, inputs, *x.shape[2:]).swapaxes(0, 2)
    by_input = by_input.reshape(inputs, groups * len(x), *x.shape[2:])
    sums = convolve(by_input, gradient.swapaxes(0, 1), extent, [(0, 0)] * len(extent), [1] * len(extent), groups)
    return np.moveaxis(sums, -1, 0)


def activate(v, activation):
    if activation in SMOOTH:
        return SMOOTH[activation](v)
    if activation is None:
        return v
    low, high = (0, math.inf) if activation == "relu" else activation
    if v.dtype.kind in "iu":
        low, high = max(low, np.iinfo(v.dtype).min), min(high, np.iinfo(v.dtype).max)
    low, high = v.dtype.type(low), v.dtype.type(high)
    return np.where(v < low, low, np.where(v > high, high, v))


def requantize(acc, quant, residual, activation, dtype):
    """`acc` is int32 with its channels last. NumPy rounds each float32 step on its own, as the contract does."""
    v = acc.astype(np.float32) * np.asarray(quant["scale"], np.float32)
    if residual is not None:
        centred = (widened(residual) - quant.get("residual_zero_point", 0)).astype(np.float32)
        v = v + centred * np.float32(quant.get("residual_scale", 1))
    v = activate(v, activation)
    if dtype == np.float32:
        return v
    return np.clip(np.rint(v).astype(float) + quant["out_zero_point"], np.iinfo(dtype).min, np.iinfo(dtype).max)


def pool_windows(size, kernel, stride, dilation, padding, ceil_mode):
    """For each output along one axis: the input positions it sees, and its length with the padding."""
    (before, after), span = padding, (kernel - 1) * dilation + 1
    count = (math.ceil if ceil_mode else math.floor)((size + before + after - span) / stride) + 1
    partial = (count - 1) * stride + span > size + before + after
    if partial and (count - 1) * stride >= size + before:
        count -= 1
    taps = [range(start, start + span, dilation) for start in range(-before, count * stride - before, stride)]
    return [([i for i in each if 0 <= i < size], sum(i < size + after for i in each)) for each in taps]


def adaptive_windows(size, count):
    taps = [list(range(math.floor(i * size / count), math.ceil((i + 1) * size / count))) for i in range(count)]
    return [(each, len(each)) for each in taps]


def pool(x, windows, average, count_include_pad):
    """`x` is N, C, spatial, and `windows` has one list per spatial axis."""
    integers, wide = x.dtype.kind in "iu", widened(x)
    out = np.empty(x.shape[:2] + tuple(map(len, windows)), wide.dtype)
    for position in np.ndindex(out.shape[2:]):
        taps, lengths = zip(*(axis[i] for axis, i in zip(windows, position, strict=True)), strict=True)
        count = math.prod(map(len, taps))
        seen = wide[:, :, *np.ix_(*taps)].reshape(*x.shape[:2], count)
        if average:
            mean = seen.sum(2) / max(math.prod(lengths) if count_include_pad else count, 1)
            out[:, :, *position] = (np.rint if x.itemsize == 1 else np.trunc)(mean) if integers else mean
        else:
            out[:, :, *position] = seen.max(2, initial=np.iinfo(x.dtype).min if integers else -np.inf)
    return out


def pool_gradient(x, gradient, windows, average, count_include_pad):
    """A max pool's goes to each window's last NaN, or else to the first of its largest values."""
    out = np.zeros(x.shape)
    for position in np.ndindex(gradient.shape[2:]):
        taps, lengths = zip(*(axis[i] for axis, i in zip(windows, position, strict=True)), strict=True)
        window, count = (slice(None), slice(None), *np.ix_(*taps)), math.prod(map(len, taps))
        if not count:
            continue
        given, seen = widened(gradient[:, :, *position, None]), widened(x[window]).reshape(*x.shape[:2], count)
        if average:
            shares = np.broadcast_to(given / (math.prod(lengths) if count_include_pad else count), seen.shape)
        else:
            last_nan = count - 1 - np.isnan(seen)[..., ::-1].argmax(2)
            winner = np.where(np.isnan(seen).any(2), last_nan, seen.argmax(2))
            shares = np.where(np.arange(count) == winner[..., None], given, 0)
        out[window] += shares.reshape(out[window].shape)
    return out


def softmax(x, axis):
    powers = np.exp(widened(x) - widened(x).max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)
