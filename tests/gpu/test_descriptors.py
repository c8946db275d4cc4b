"""The real cuDNN accepts our descriptors, reads them as we mean them, and gives reasons that reach the user."""

import itertools
import re
from pathlib import Path

import cupy
import numpy as np
import pytest
from cuda.pathfinder import find_nvidia_header_directory
from on_host.cudnn_double import FMA_MATH, read, tensor, weights, window
from on_host.libraries import BFLOAT16

import dispatch
from dispatch.bindings import cudnn, cudnn_legacy
from dispatch.calling.operators import describe
from dispatch.core.errors import Declined
from dispatch.cuda.lowering import Recipe, convolution, images_per_call

FUNCTIONS = {1: dispatch.conv1d, 2: dispatch.conv2d, 3: dispatch.conv3d}


def empty(shape, dtype, channels_last):
    if not channels_last:
        return cupy.empty(shape, dtype)
    return cupy.moveaxis(cupy.empty((shape[0], *shape[2:], shape[1]), dtype), -1, 1)


def lowered(x, w, **options):
    problem = describe(FUNCTIONS[x.ndim - 2], x, w, **options).binding.problem
    return problem, convolution(problem, Recipe(x.dtype, x.dtype, symmetric=True), images_per_call(problem))


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16, np.dtype(np.float32), np.dtype(np.float64)], ids=str)
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("rank", FUNCTIONS)
def test_cudnn_sees_the_arrays_and_the_output_size_that_we_do(rank, channels_last, dtype):
    for stride, dilation, groups, padding in itertools.product((1, 3), (1, 2), (1, 2, 6), (0, 2, "same", "same_lower")):
        x = empty((2, 6, *(11, 12, 13)[:rank]), dtype, channels_last)
        w = empty((12, 6 // groups, *(4, 3, 2)[:rank]), dtype, channels_last)
        problem, described = lowered(x, w, stride=stride, padding=padding, dilation=dilation, groups=groups)
        x_form, w_form, operation, y_form = cudnn_legacy.describe(described, FMA_MATH)

        def as_ours(form, rank=rank):
            seen, shape, strides = form
            axes = (0, 1, *range(len(shape) - rank, len(shape)))  # without the height that 1-D gains
            return tuple(shape[a] for a in axes), tuple(strides[a] * (shape[a] > 1) for a in axes), seen

        assert as_ours(weights(w_form)) == problem.w
        assert as_ours(tensor(y_form)) == problem.out
        if all(before == after for before, after in problem.padding):
            assert as_ours(tensor(x_form)) == problem.x
        (strides, pads, gaps, seen_groups), sum_type, math = window(operation)
        assert (strides[-rank:], gaps[-rank:]) == ([stride] * rank, [dilation] * rank)
        assert (seen_groups, sum_type, math) == (groups, problem.sum_type, FMA_MATH)
        padded = [size + sum(pair) for size, pair in zip(tensor(x_form)[1][-rank:], pads[-rank:], strict=True)]
        assert padded == [size + sum(pair) for size, pair in zip(x.shape[2:], problem.padding, strict=True)]
        (shape,) = read("cudnnGetConvolutionNdForwardOutputDim", 1, operation, x_form, w_form, len(described.y))
        assert tuple(shape[: len(described.y)]) == described.y


def test_asymmetric_padding_is_never_rounded():
    _, described = lowered(cupy.empty((1, 2, 8, 8)), cupy.empty((2, 2, 2, 2)))
    with pytest.raises(Declined, match="both sides alike"):
        cudnn_legacy.describe(described._replace(padding=((0, 1), (0, 0))), FMA_MATH)


def test_a_batch_is_split_where_cudnn_would_refuse_it():
    x = cupy.broadcast_to(cupy.empty((), np.float16), (40, 64, 1024, 1024))
    _, described = lowered(x, cupy.empty((64, 64, 1, 1), np.float16))
    assert described.x[0] == 31
    cudnn_legacy.describe(described, FMA_MATH)
    with pytest.raises(Declined, match="cuDNN answers CUDNN_STATUS_NOT_SUPPORTED"):
        cudnn_legacy.describe(described._replace(x=(33, *described.x[1:])), FMA_MATH)


def test_one_image_past_the_limit_is_left_to_our_kernel():
    x = cupy.broadcast_to(cupy.empty((), np.float32), (1, 2048, 1024, 1024))
    explanation = dispatch.explain(dispatch.conv2d, x, cupy.empty((8, 2048, 1, 1), np.float32))
    assert explanation.chosen == "cuda.direct"
    assert all("2³¹" in each.refusal for each in explanation.candidates if each.name in ("cudnn.auto", "cudnn.graph"))


def test_cudnn_explains_a_bad_descriptor():
    _, described = lowered(cupy.empty((1, 2, 8, 8)), cupy.empty((2, 2, 2, 2)))
    with pytest.raises(Declined, match=r"cuDNN answers CUDNN_STATUS_BAD_PARAM\w*: .*[Ss]tride"):
        cudnn_legacy.describe(described._replace(stride=(0, 1)), FMA_MATH)


def test_the_version_is_the_headers():
    header = (Path(find_nvidia_header_directory("cudnn")) / "cudnn_version.h").read_text()
    parts = (re.search(rf"define CUDNN_{part} (\d+)", header)[1] for part in ("MAJOR", "MINOR", "PATCHLEVEL"))
    assert cudnn.version() == tuple(map(int, parts))
