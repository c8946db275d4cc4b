"""ncnn (Winograd for 3x3), input and output left in its own packed layout."""

from collections.abc import Iterator
from typing import Any

import ncnn as n
import numpy as np

from cases import OUT_ZERO, X_ZERO, Case
from race import Way


def ways(case: Case, threads: int) -> Iterator[Way]:
    if case.op != "conv" or case.rank != 2 or case.plain:
        return
    x, w, bias = case.inputs()
    quantized = case.dtype == "int8"
    layer, groups = ("ConvolutionDepthWise", f" 7={case.groups}") if case.groups > 1 else ("Convolution", "")
    net = n.Net()
    net.opt.num_threads = threads
    for flag in ("vulkan_compute", "fp16_storage", "fp16_packed", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{flag}", False)
    net.load_param_mem(
        f"7767517\n2 2\nInput in 0 1 x\n{layer} conv 1 1 x y 0={case.w[0]} 1={case.w[3]} 11={case.w[2]} "
        f"2={case.dilation} 3={case.stride} 4={case.padding} 5=1 6={w.size} {'8=101' if quantized else '9=1'}{groups}\n"
    )
    blob = bytes(4) + w.tobytes() + bias.tobytes()
    if quantized:
        x = (x.astype(np.int16) - X_ZERO).astype(np.int8)
        floats = np.r_[bias, np.ones(case.w[0] + 1), case.scale].astype(np.float32)  # bias, then the scales
        blob = (0x0D4B38).to_bytes(4, "little") + w.tobytes() + bytes(-w.size % 4) + floats.tobytes()
    net.load_model_mem(blob)
    features = np._core._multiarray_umath.__cpu_features__
    lanes = 16 if features.get("AVX512_SKX") else 8 if features.get("AVX") else 4
    lanes = 8 if quantized else lanes
    pack = lanes if case.x[1] % lanes == 0 else 1
    images = [n.convert_packing(n.Mat(image).clone(), pack, net.opt) for image in x]

    def run(keep: Any = blob) -> list[Any]:
        outputs = []
        for image in images:
            extractor = net.create_extractor()
            extractor.input("x", image)
            outputs.append(extractor.extract("y", 1)[1])
        return outputs

    def result(outputs: list[Any]) -> np.ndarray:
        y = np.stack([np.array(n.convert_packing(y, 1, net.opt)) for y in outputs])
        return y.view(np.int8).astype(np.float64) + OUT_ZERO if quantized else y

    yield "", run, result
