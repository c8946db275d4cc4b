"""Whole ONNX models beside ONNX Runtime and OpenVINO. Answers are compared with ONNX Runtime's."""

import importlib
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

import race
import scoring
from models import Feed, ImageModel, TextModel

# Of the result's norm. In int8, one value that rounds the other way spreads through the later layers.
TOLERANCES = {"float32": 1e-4, "int8": 0.1}
MINILM = "Xenova/all-MiniLM-L6-v2"


def opened(contestant: str, path: str, threads: int) -> Callable[[Feed], np.ndarray]:
    if contestant == "openvino":
        os.environ["CI"] = "true"  # turns off its telemetry
        core = importlib.import_module("openvino").Core()
        options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_HYPER_THREADING": True}
        request = core.compile_model(path, "CPU", options).create_infer_request()
        return lambda feed: request.infer(feed, share_inputs=True, share_outputs=True)[0]
    module = importlib.import_module("dispatch.onnx" if contestant == "dispatch" else contestant)
    settings = module.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3  # no time goes to warnings
    session = module.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)[0]


class Network(NamedTuple):
    suite: str
    name: str
    model: ImageModel | TextModel

    def ways(self, contestant: str, threads: int) -> Iterator[race.Way]:
        run, feeds = opened(contestant, str(self.model.path()), threads), self.model.feeds()
        yield "", lambda: [run(feed) for feed in feeds][-1], np.array

    def wrong(self, answers: scoring.Answers) -> list[str]:
        standard = answers["onnxruntime"]
        allowed = TOLERANCES[self.suite] * np.linalg.norm(standard)
        return [label for label, y in answers.items() if not np.linalg.norm(y - standard) <= allowed]


RESNET_18 = {"layer_type": "basic", "depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]}
EFFICIENTNET_B0 = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280}
VIT_SMALL = {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 1536}
NETWORKS = [
    Network("float32", "resnet-50", ImageModel("resnet")),
    Network("float32", "resnet-18", ImageModel("resnet", RESNET_18, batch=8)),
    Network("float32", "mobilenet-v2", ImageModel("mobilenet_v2")),
    Network("float32", "efficientnet-b0", ImageModel("efficientnet", EFFICIENTNET_B0)),
    Network("float32", "convnext-tiny", ImageModel("convnext", dynamo=True)),
    Network("float32", "vit-small", ImageModel("vit", VIT_SMALL, dynamo=True)),
    Network("float32", "minilm", TextModel(MINILM, "onnx/model.onnx")),
    Network("int8", "resnet-50-int8", ImageModel("resnet", int8=True)),
    Network("int8", "mobilenet-v2-int8", ImageModel("mobilenet_v2", int8=True)),
    Network("int8", "minilm-int8", TextModel(MINILM, "onnx/model_quantized.onnx")),
]


def main() -> int:
    parser = scoring.options(__doc__, ["onnxruntime", "openvino"], budget=0.3)
    networks = scoring.chosen(NETWORKS, parser, judge="onnxruntime")
    for network in networks:
        network.model.path()  # here, so that no contestant's process loads PyTorch
    return scoring.status(scoring.score(networks, parser.parse_args()))
