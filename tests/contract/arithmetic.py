"""Random types, values and epilogues for sums of products, with the results that they must give."""

import math
from dataclasses import dataclass

import numpy as np

from contract import oracle
from contract.arrays import BFLOAT16, is_integer, one_in, random_values, stored, weighted

# x, w, `dtype=`, the sum's type, the result's type
_FLOAT_TYPES = {
    ("f4", "f4", None, "f4", "f4"): 24,
    ("f8", "f8", None, "f8", "f8"): 7,
    ("f2", "f2", None, "f4", "f2"): 2,
    ("c8", "c8", None, "c8", "c8"): 1,
    ("c16", "c16", None, "c16", "c16"): 1,
    ("c8", "f4", None, "c8", "c8"): 1,
    ("f4", "f8", None, "f8", "f8"): 1,
    ("f4", "f2", None, "f4", "f4"): 1,
    ("f2", "f2", "f4", "f4", "f4"): 1,
    ("f4", "f4", "f8", "f8", "f8"): 1,
    ("u1", "f4", None, "f4", "f4"): 1,
} | {(half, half, None, "f4", half): 2 for half in BFLOAT16}
_INTEGER_TYPES = {(x, w, None, "i4", "i4"): 8 for x in ("u1", "i1") for w in ("i1", "u1")} | {
    ("i2", "i2", "i4", "i4", "i4"): 3,
    ("u1", "i2", "i4", "i4", "i4"): 1,
    ("i2", "i2", None, "i8", "i8"): 1,
    ("i4", "i8", None, "i8", "i8"): 1,
    ("i1", "i1", "i1", "i1", "i1"): 1,
    ("u1", "i1", "i8", "i8", "i8"): 1,
}
_TOLERANCES = {"f4": 1e-5, "c8": 1e-5, "f8": 1e-13, "c16": 1e-13}


def _within(rng, dtype, shape=()):
    return random_values(rng, shape or (1,), dtype, rng.choice(["normal", "normal", "extremes"])).reshape(shape)


def _largest(values):
    return abs(values[np.isfinite(values)]).max(initial=1)


@dataclass
class Arithmetic:
    rng: object
    x_type: str
    w_type: str
    requested: str | None
    sum_type: str
    result_type: str
    data: str
    quant: dict | None = None

    @classmethod
    def random(cls, rng, integers):
        if integers:
            data = weighted(rng, {"normal": 3, "extremes": 2, "one extreme": 1})
            return cls(rng, *weighted(rng, _INTEGER_TYPES), data)
        types = weighted(rng, _FLOAT_TYPES)
        return cls(rng, *types, "non-finite" if types[3][0] == "f" and one_in(rng, 5) else "normal")

    def operands(self, x_shape, w_shape, depth):
        """Float sums come out near 1, where the activations bend."""
        spread = 1 / math.sqrt(depth or 1) / (150 if is_integer(self.x_type) else 1)
        w_data = "normal" if self.data == "non-finite" and not one_in(self.rng, 3) else self.data
        x = random_values(self.rng, x_shape, self.x_type, self.data)
        return x, random_values(self.rng, w_shape, self.w_type, w_data, spread)

    def centred(self, x, w, w_axis, may_quantize=True):
        """The operands in the oracle's types, less the zero points of a random `quant`."""
        x, w, rng = oracle.widened(x), oracle.widened(w), self.rng
        if not may_quantize or self.sum_type != "i4" or one_in(rng, 4):
            return x, w
        self.quant = {"x_zero_point": 0, "w_zero_point": 0}
        if not one_in(rng, 3):
            self.quant["x_zero_point"] = int(_within(rng, self.x_type))
        if one_in(rng, 2):
            self.quant["w_zero_point"] = _within(rng, self.w_type, rng.choice([(), (w.shape[w_axis],)]))
        centred_w = np.moveaxis(np.moveaxis(w, w_axis, -1) - self.quant["w_zero_point"], -1, w_axis)
        return x - self.quant["x_zero_point"], centred_w

    def finish(self, sums, store_residual=None):
        """Draw an epilogue for `sums`, whose channels are last. Returns the options and the rest of a `Case`.

        `store_residual(values)` gives a `Stored` and its values with channels last. Without it there is no epilogue.
        """
        rng, self.options, self._store_residual = self.rng, {}, store_residual
        if self.requested:
            self.options["dtype"] = self.requested
        if store_residual and one_in(rng, 2):
            dtype = rng.choice([self.sum_type, self.sum_type, self.w_type])
            bias = random_values(rng, sums.shape[-1:], dtype)
            if dtype == "i4" and not one_in(rng, 6):
                bias >>= 18
            self.options["bias"] = stored(rng, bias)
            sums = sums + self._as_addend(self.options["bias"].values)
        if self.quant is not None:
            self.options["quant"] = self.quant
        scaled = self.quant is not None and not one_in(rng, 3)
        expected, tolerance = self._scaled(sums.astype(np.int32)) if scaled else self._plain(sums)
        return self.options, np.dtype(self.result_type), expected, tolerance

    def _as_addend(self, values):
        return oracle.widened(values.astype(self.sum_type))

    def _residual(self, shape, dtypes):
        if not (self._store_residual and one_in(self.rng, 3)):
            return None
        values = random_values(self.rng, shape, self.rng.choice(dtypes), self.data if self.quant is None else "normal")
        self.options["residual"], values = self._store_residual(values)
        return values

    def _activation(self, choices):
        if self._store_residual and not self.sum_type.startswith("c") and one_in(self.rng, 2):
            self.options["activation"] = self.rng.choice(["relu", "relu", *choices])
        return self.options.get("activation")

    def _plain(self, sums):
        residual = self._residual(sums.shape, [self.result_type, self.result_type, self.x_type, self.sum_type])
        total = sums if residual is None else sums + self._as_addend(residual)
        if is_integer(self.sum_type):
            activation = self._activation([(-100, 20000), (-math.inf, 5), (3, 3)])
            return oracle.activate(total.astype(self.sum_type), activation), 0
        activation = self._activation([(0, 6), (-0.3, 0.7), (-math.inf, 0.5), *oracle.SMOOTH])
        return oracle.activate(total, activation), _TOLERANCES[self.sum_type] * max(_largest(sums), _largest(total))

    def _scaled(self, acc):
        rng, quant = self.rng, self.quant
        self.result_type = self.options["dtype"] = rng.choice(["u1", "i1", "f4"])
        if self.result_type == "f4" and one_in(rng, 2):
            del self.options["dtype"]
        # Mostly a scale that fills the 8 bits and saturates a little. Powers of two make ties.
        scale = weighted(rng, {200 / _largest(acc.astype(float)): 5, 0.5: 1, -(2.0**-9): 1, 3e5: 1})
        quant["scale"] = scale * np.linspace(0.5, 1.5, acc.shape[-1]) if one_in(rng, 2) else scale
        if self.result_type != "f4":
            quant["out_zero_point"] = int(_within(rng, self.result_type))
        residual = self._residual(acc.shape, [self.result_type, self.result_type, "u1", "i1", "f4", "i2"])
        if residual is not None:
            quant["residual_scale"] = rng.choice([1.0, 0.5, 0.37])
            if is_integer(residual.dtype):
                quant["residual_zero_point"] = int(_within(rng, residual.dtype))
        activation = self._activation([(0, 6 / 0.11), (-20.5, 30.5)])
        return oracle.requantize(acc, quant, residual, activation, np.dtype(self.result_type)), 0
