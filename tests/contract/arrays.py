"""Random values, and the many ways an array can lie in memory."""

import importlib.util
from dataclasses import dataclass

import numpy as np

BFLOAT16 = [np.dtype(importlib.import_module("ml_dtypes").bfloat16)] if importlib.util.find_spec("ml_dtypes") else []
POISON = 0xFF  # NaN in every float type


def one_in(rng, count):
    """False is the simple outcome, which hypothesis shrinks towards."""
    return rng.randint(1, count) == count


def weighted(rng, weights):
    return rng.choice([value for value, weight in weights.items() for _ in range(weight)])


def is_integer(dtype):
    return np.dtype(dtype).kind in "biu"


def random_values(rng, shape, dtype, kind="normal", spread=1.0):
    """`kind` is "normal", "non-finite" (for real floats), "extremes" or "one extreme" (for integers)."""
    source, dtype = np.random.default_rng([rng.randint(0, 255), *shape]), np.dtype(dtype)
    if dtype.kind == "b":
        return source.random(shape) < 0.2
    if dtype.kind in "iu":
        limits = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
        if kind == "one extreme":
            return np.full(shape, rng.choice(limits), dtype)
        return source.choice(limits, shape) if kind == "extremes" else source.integers(*limits, shape, dtype, True)
    values = source.standard_normal(shape) * spread
    if dtype.kind == "c":
        values = values + 1j * source.standard_normal(shape) * spread
    elif kind == "non-finite" and values.size:
        for _ in range(rng.randint(0, 2)):
            values.flat[source.integers(values.size)] = rng.choice([np.inf, -np.inf, np.nan])
    return values.astype(dtype)


def poisoned(xp, shape, dtype):
    return xp.asarray(np.full((*shape, np.dtype(dtype).itemsize), POISON, np.uint8).view(dtype).reshape(shape))


@dataclass
class Stored:
    """Values, and where they lie within a larger block whose other bytes are poison."""

    values: np.ndarray
    order: tuple  # the axes in memory, slowest first
    steps: tuple  # per axis: 1, 2, -1 or -2, or 0 to repeat one value
    margins: tuple  # unused positions after each axis
    oddity: str | None = None  # "swapped", "misaligned", "shifted" or "read-only": for NumPy only

    def __repr__(self):
        odd = {"order": self.order != tuple(range(len(self.order))), "steps": set(self.steps) - {1}}
        odd |= {"margins": any(self.margins), "oddity": self.oddity}
        details = "".join(f" {name}={getattr(self, name)}" for name in odd if odd[name])
        return f"<{self.values.dtype} {self.values.shape}{details}>"

    def _window(self, block):
        axes = list(zip(self.values.shape, self.steps, strict=True))
        block = block.transpose(np.argsort(self.order).tolist())
        block = block[tuple(slice(size * abs(step) if step else 1) for size, step in axes)]
        return block[tuple(slice(None, None, step or 1) for step in self.steps)]

    def on(self, xp):
        axes = zip(self.values.shape, self.steps, self.margins, strict=True)
        sizes = [(size * abs(step) if step else 1) + margin for size, step, margin in axes]
        oddity, dtype = self.oddity if xp is np else None, self.values.dtype
        block = poisoned(np, [sizes[axis] for axis in self.order], dtype)
        if oddity == "swapped" and dtype.kind != "V":
            block = block.view(dtype.newbyteorder())
        elif oddity in ("misaligned", "shifted"):
            offset = 1 if oddity == "misaligned" else dtype.itemsize
            block = np.full(block.nbytes + offset, POISON, np.uint8)[offset:].view(dtype).reshape(block.shape)
        self._window(block)[...] = self.values[tuple(slice(None if step else 1) for step in self.steps)]
        if oddity == "read-only":
            block.flags.writeable = False
        array = self._window(xp.asarray(block))
        return xp.broadcast_to(array, self.values.shape) if 0 in self.steps else array


def stored(rng, values, orders=()):
    """Mostly gapless, in C order or one of `orders`, since those reach the fast paths."""
    ndim = values.ndim
    order, steps, margins = rng.choice([tuple(range(ndim)), *orders]), [1] * ndim, [0] * ndim
    if one_in(rng, 10):
        remaining = list(range(ndim))
        order = tuple(remaining.pop(rng.randint(0, len(remaining) - 1)) for _ in range(ndim))
    if values.size and one_in(rng, 5):
        for _ in range(rng.randint(1, 2)):
            axis, step = rng.randint(0, ndim - 1), rng.choice([1, 1, 2, -1, -2, 0])
            steps[axis], margins[axis] = step, rng.randint(step == 1, 3)
    values = np.broadcast_to(values[tuple(slice(None if step else 1) for step in steps)], values.shape)
    oddity = weighted(rng, {None: 14, "shifted": 3, "read-only": 1, "swapped": 1, "misaligned": 1})
    return Stored(values.copy(), order, tuple(steps), tuple(margins), oddity)
