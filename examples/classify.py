"""Say what photographs show, with a pretrained ResNet that runs on NumPy and dispatch alone.

It needs `pip install huggingface_hub pillow safetensors scikit-image`, and downloads the weights on first use.
"""

import argparse
import json
import time
from importlib import resources
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors import SafetensorError
from safetensors.numpy import load_file

import dispatch
from resnet import ResNet

MODELS = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
SIZE, CROP = 224, 0.95  # as these weights were evaluated
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
CALIBRATION = ("astronaut.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")


def sample(name):
    """A photograph that comes with scikit-image."""
    return Path(str(resources.files("skimage.data") / name))


def load_image(path):
    """The upright centre of a photograph, normalised, as (SIZE, SIZE, 3)."""
    with Image.open(path) as opened:
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I;16"):  # Pillow would clip these to 8 bits instead of scaling them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = ImageOps.fit(image.convert("RGB"), (SIZE, SIZE), Image.Resampling.BICUBIC, bleed=(1 - CROP) / 2)
    return (np.asarray(image, np.float32) / 255 - MEAN) / DEVIATION


def load_weights(model):
    return load_file(hf_hub_download(MODELS[model], "model.safetensors"))


def class_names(count):
    if count != 1000:
        return [f"class {index}" for index in range(count)]
    labels = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text("utf-8"))["id2label"]
    return [labels[str(index)] for index in range(count)]


def parser():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", nargs="*", type=Path, metavar="IMAGE", help="default: scikit-image's cat")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--model", choices=MODELS, default="resnet18", help="default: %(default)s")
    source.add_argument("--weights", type=Path, metavar="FILE", help="a ResNet's .safetensors, with timm's names")
    parser.add_argument("--int8", action="store_true", help="quantize, and compare with float32")
    parser.add_argument(
        "--calibrate", type=Path, action="append", metavar="IMAGE", help="for --int8; repeat it (default: four samples)"
    )
    return parser


def classify(options):
    paths = options.images or [sample("chelsea.png")]
    images = [load_image(path)[None] for path in paths]
    try:
        network = ResNet(load_file(options.weights) if options.weights else load_weights(options.model))
    except (KeyError, SafetensorError) as error:
        raise OSError(f"{options.weights} does not hold a ResNet in safetensors format: {error!r}") from None
    if options.int8:
        float_best = [network(image).argmax() for image in images]
        network.quantize(np.stack([load_image(path) for path in options.calibrate or map(sample, CALIBRATION)]))
    names = class_names(network(images[0]).size)  # the first pass also packs the weights
    rankings = []
    for path, image in zip(paths, images, strict=True):
        start = time.perf_counter()
        probabilities = dispatch.softmax(network(image)[0])
        print(f"{path.name}: {(time.perf_counter() - start) * 1e3:.1f} ms in {'int8' if options.int8 else 'float32'}")
        rankings.append(np.argsort(-probabilities)[:5])
        for index in rankings[-1]:
            print(f"  {probabilities[index]:6.1%}  {names[index]}")
    if options.int8:
        first, near = (sum(b in r[:n] for b, r in zip(float_best, rankings, strict=True)) for n in (1, 3))
        print(f"float32's top class is int8's first on {first} of {len(paths)}, and in its top three on {near}")


def main(arguments=None):
    options = parser().parse_args(arguments)
    if options.calibrate and not options.int8:
        parser().error("--calibrate needs --int8")
    try:
        classify(options)
    except (OSError, Image.DecompressionBombError) as error:
        parser().exit(2, f"classify.py: {error}\n")


if __name__ == "__main__":
    main()
