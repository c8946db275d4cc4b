"""PyTorch: oneDNN for convolutions, MKL for matrix products, QNNPACK and FBGEMM for int8."""

from collections.abc import Iterator

import numpy as np
import torch as t

from cases import OUT_ZERO, X_ZERO, Case, first, last
from race import Way


def ways(case: Case, threads: int) -> Iterator[Way]:
    t.set_num_threads(threads)
    t.set_grad_enabled(False)
    x, w, bias = map(t.from_numpy, case.inputs())
    if case.op == "matmul" and case.dtype != "int8":
        yield "", lambda: t.matmul(x, w), np.asarray
    if case.op != "conv":
        return
    if case.plain:
        conv = getattr(t.nn.functional, f"conv{case.rank}d")
        geometry = (case.stride, case.padding, case.dilation, case.groups)
        yield "", lambda: conv(x, w, bias, *geometry), np.asarray
        return
    stride, pad, dilation = ([v] * case.rank for v in (case.stride, case.padding, case.dilation))
    x = last_memory = t.from_numpy(first(last(x.numpy())))
    if case.dtype == "float32":
        ops = t.ops.mkldnn
        packed = ops._reorder_convolution_weight(w, pad, stride, dilation, case.groups, case.x)
        rest = (bias, pad, stride, dilation, case.groups, "relu", [], None)
        yield "onednn", lambda: ops._convolution_pointwise(x, packed, *rest), np.asarray
        return
    x = t._make_per_tensor_quantized_tensor(last_memory, 1.0, X_ZERO)
    w = t._make_per_tensor_quantized_tensor(w, 1.0, 0)
    conv = getattr(t.ops.quantized, f"conv{case.rank}d")
    prepack = getattr(t.ops.quantized, f"conv{case.rank}d_prepack")
    for engine in t.backends.quantized.supported_engines:
        if engine != "x86":  # an alias that picks fbgemm or onednn
            t.backends.quantized.engine = engine
            p = prepack(w, bias.float(), stride, pad, dilation, case.groups)
            yield engine, lambda p=p: conv(x, p, 1 / case.scale, OUT_ZERO), lambda y: y.int_repr().numpy()
