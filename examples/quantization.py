"""Post-training quantization of one layer: uint8 activations, and int8 weights with a scale per output channel."""

from typing import NamedTuple

import numpy as np

import dispatch


class Grid(NamedTuple):
    """A uint8 `q` stands for `(q - zero_point) * step`."""

    step: float
    zero_point: int

    @classmethod
    def fitted_to(cls, values):
        """Clipping a few outliers gives finer steps to all the rest, so take the range of least squared error."""
        low, high = min(float(values.min()), 0), max(float(values.max()), 1e-12)
        zero_point = round(255 * low / (low - high))
        sample = np.random.default_rng(0).choice(values.ravel(), 200_000)
        grids = [cls(share * (high - low) / 255, zero_point) for share in np.linspace(0.2, 1, 9).tolist()]
        return min(grids, key=lambda grid: np.square(grid.decode(grid.encode(sample)) - sample).sum())

    def encode(self, values):
        return np.clip(np.rint(values / self.step) + self.zero_point, 0, 255).astype(np.uint8)

    def decode(self, codes):
        return (codes.astype(np.float32) - self.zero_point) * self.step


def quantize_layer(w, bias, x_grid, out_grid=None, residual_grid=None):
    """The weights, the bias and the keywords of the int8 call. With no `out_grid` the result is float32."""
    rows = w.reshape(len(w), -1).astype(np.float64)
    # A channel whose weights are all but zero still needs a step at which its bias fits int32.
    w_steps = np.maximum(abs(rows).max(1) / 127, abs(bias) / x_grid.step / 2**30 + 1e-30)
    out_step, out_zero_point = out_grid or (1, 0)
    residual_step, residual_zero_point = residual_grid or (out_step, 0)
    quant = dispatch.Quant(
        x_zero_point=x_grid.zero_point,
        scale=x_grid.step * w_steps / out_step,
        out_zero_point=out_zero_point,
        residual_scale=residual_step / out_step,
        residual_zero_point=residual_zero_point,
    )
    int8_w = np.rint(rows / w_steps[:, None]).astype(np.int8).reshape(w.shape)
    int32_bias = np.rint(bias / (x_grid.step * w_steps)).astype(np.int32)
    return int8_w, int32_bias, {"quant": quant, "dtype": np.uint8 if out_grid else np.float32}
