"""Problem lines: each problem's line reads back as that problem, however it is typed."""

import operator
import random
import re

import numpy as np
import pytest

import dispatch
from contract import GENERATORS
from contract.arrays import Stored
from dispatch.calling.operators import describe
from dispatch.cli.lines import OPERATORS, read_line
from dispatch.cli.words import FLAGS, READERS, spelled


def problem_of(function, *args, **kwargs):
    return describe(function, *args, **kwargs).binding.problem


def assert_reads_back(problem):
    with dispatch.config(threads=7, precision="fast"):  # a full line depends on no setting
        assert read_line(problem.line()).problem == problem, problem.line()
    assert read_line(problem.line(short=True)).problem == problem


@pytest.mark.parametrize("generate", GENERATORS.values(), ids=GENERATORS)
def test_the_line_of_a_random_call_reads_back(generate):
    for seed in range(60):
        case = generate(random.Random(seed))
        args = case.positional(operand.on(np) for operand in case.operands)
        options = {name: value.on(np) if isinstance(value, Stored) else value for name, value in case.options.items()}
        if "quant" in options:
            options["quant"] = dispatch.Quant(**options["quant"])
        assert_reads_back(problem_of(case.function, *args, **options))


def ones(*shape, dtype="f"):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("line", "args", "options"),
    [
        ("matmul 4x6 6x3 --x-strides -12,2 --w-order 1,0", (ones(4, 12)[::-1, ::2], ones(3, 6).T), {}),
        ("matmul 5x2x3 3x1 --x-strides 0,3,1", (np.broadcast_to(ones(2, 3), (5, 2, 3)), ones(3)), {}),
        ("matmul 2x2 2x2 --dtype int8,int8,int32", (ones(2, 2, dtype="b"),) * 2, {"dtype": np.int32}),
        ("batch_matmul 2x3x4 1x5x4 --transpose-b", (ones(2, 3, 4), ones(1, 5, 4)), {"transpose_b": True}),
        ("dense 1x4 3x4 --bias --activation clamp", (ones(4), ones(3, 4), ones(3)), {"activation": (-1, 1)}),
        (
            "conv2d 1x5x6x3 2x2x3x4 --padding 0,0,1,1 --layout NHWC --kernel-layout HWIO",
            (ones(1, 5, 6, 3), ones(2, 2, 3, 4)),
            {"padding": "same", "layout": "NHWC", "kernel_layout": "HWIO"},
        ),
        (
            "conv1d 1x5x3 4x3x2 --layout NWC --kernel-layout OIW",
            (ones(1, 5, 3, dtype=">f4").transpose(0, 2, 1), ones(4, 3, 2)),
            {},
        ),
        ("conv1d 1x2x0 1x2x3 --padding same", (ones(1, 2, 0), ones(1, 2, 3)), {"padding": "same"}),
        ("avg_pool1d 1x2x9 --kernel-size 2 --no-count-include-pad", (ones(2, 9), 2), {"count_include_pad": False}),
        ("softmax 3x2 --axis 0 --x-order 1,0", (ones(2, 3).T, -2), {}),
        ("convolve 9 3 --mode same", (ones(3), ones(9), "same"), {}),
        (
            "signal.correlate2d 9x9 3x2 --mode full --boundary fill --fillvalue -1.5",
            (ones(9, 9), ones(3, 2)),
            {"fillvalue": -1.5},
        ),
        (
            "ndimage.convolve 9x9 3 --mode wrap --cval 0.0 --origin -1 --axes 1 --dtype uint8,float32,float64",
            (ones(9, 9, dtype="B"), ones(3)),
            {"output": np.float64, "mode": "wrap", "origin": -1, "axes": 1},
        ),
    ],
)
def test_the_spelling_of_a_call(line, args, options):
    """The store's keys are these lines, so a change here orphans every stored measurement."""
    problem = problem_of(operator.attrgetter(line.split()[0])(dispatch), *args, **options)
    assert problem.line(short=True) == line
    assert_reads_back(problem)


@pytest.mark.parametrize("bias", ["--bias", "--bias --wide-bias"])
def test_a_gpu_line_needs_no_gpu(bias):
    problem = read_line(f"dense 2x3 4x3 {bias} --dtype float16 --device cuda").problem
    assert (str(problem.device), problem.epilogue.narrow_bias) == ("cuda:0", bias == "--bias")
    assert_reads_back(problem)


@pytest.mark.parametrize(
    "typed",
    [
        "CONV2D 1X8X9X9 4X8X3X3 --PADDING 1 --Activation ReLU",
        "\tconv2d\t1×8×9×9\t4×8×3×3  --padding=1 --activation=relu ",
        "conv2d 1,8,9,9 4,8,3,3 --padding 1,1 --activation relu",
        "conv2d (1, 8, 9, 9) [4, 8, 3, 3] padding=(1, 1) activation='relu'",
        "conv2d 1 x 8 x 9 x 9\u00a04 x 8 x 3 x 3 \u2013padding 1 \u2014activation relu",
        "conv2d --activation relu --padding = 1x1 1x8x9x9 4x8x3x3 --stride 1 --dtype fp32 --no-bias",
        "conv2d 1x8x9x9 4x8x3x3 --padding ((1, 1), (1, 1)) --activation relu --kernel_layout oihw --x-order NCHW",
        "conv2d 1x8x9x9 4x8x3x3 --padding SAME --activation relu --prepack false",
        "conv2d 1x8x9x9 4x8x3x3 padding=\u201csame\u201d \u2011\u2011activation \u2018relu\u2019 bias=False",
        "\ufeffconv2d 1x8x9x9\u200b 4x8\u2060x3x3 \u200b--padding 1 --activation relu\u200e",
    ],
)
def test_a_line_as_people_type_it(typed):
    assert read_line(typed) == read_line("conv2d 1x8x9x9 4x8x3x3 --padding 1 --activation relu")


@pytest.mark.parametrize("op", ["conv2d", "max_pool2d"])
def test_letters_name_the_axes_of_an_image_with_no_batch(op):
    rest = "4x8x3x3 --w-order {}" if op == "conv2d" else "--kernel-size 2"
    lettered = read_line(f"{op} 8x9x9 {rest.format('ohwi')} --x-order hwc")
    assert lettered == read_line(f"{op} 8x9x9 {rest.format('0,2,3,1')} --x-order 1,2,0")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("conv2 1x1x4x4 1x1x3x3", "did you mean conv2d"),
        ("conv2d 1x1x4x4", "two shapes, not 1"),
        ("attention 2x4x8", "two or three shapes, not 1"),
        ("conv2d 1x1x4x4 1x1x3x3 --x-order nhw", "or the letters NCHW"),
        ("conv2d 1x2x4x4 1x3x3x3", "2 channels, but w takes 3"),
        ("conv2d 1x1x4x4 1x1x3x3 --paddin 1", "did you mean --padding"),
        ("conv2d 1x1x4x4 1x1x3x3 --padding", "needs a value"),
        ("conv2d 1x1x4x4 1x1x3x3 --padding -1", "at least 0"),
        ("conv2d 1x1x4x4 1x1x3x3 --stride 1 --stride 2", "twice"),
        ("matmul 1,024x8 8x8", "mixes x and commas"),
        ("matmul 8x8 8x-8", "none negative"),
        ("matmul 8x8.5 8x8", "whole numbers"),
        ("matmul 8x8 8x8 --bias", "matmul has no option --bias"),
        ("matmul 8x8 8x8 --dtype float", "not a type"),
        ("matmul 8x8 8x8 --dtype i8", "not a type"),
        ("matmul 8x8 8x8 --dtype f16", "not a type such as float16"),
        ("matmul 8*8 8*8", "such as 1x3x224x224"),
        ("dense 8x8 8x8 --bias=yes", "true or false"),
        ("dense 8x8 8x8 --bias 1", "two shapes, not 3"),
        ("matmul 8x8 8x8 --x-order 0,0", "slowest first"),
        ("matmul 8x8 8x8 --x-strides 1", "1 values"),
        ("matmul 8x8 8x8 --prepack --w-order F", "no meaning"),
        ("matmul 8x8 8x8 --threads 0", "between 1 and"),
        ("matmul 9999999999x9999999999 9999999999x1", "too large"),
        ("dense 8x8 8x8 --quant", "integer operands"),
        ("max_pool2d 1x1x4x4", "needs --kernel-size"),
        ("softmax 4 " + "--axis 0 " * 300, "at most 2,000 characters"),
    ],
)
def test_a_bad_line_names_its_cause(line, cause):
    with pytest.raises(ValueError, match=cause):
        read_line(line)


SEEDS = (
    "conv2d 2x8x9x9 4x4x3x3 --groups 2 --stride 2,1 --padding 1,0,2,1 --bias --residual --activation 0,6 --prepack",
    "conv1d 1x9x4 3x4x2 --layout NWC --kernel-layout WIO --quant --dtype uint8,int8,uint8 --x-strides 99,-8,2",
    "batch_matmul 3x4x5 1x6x5 --transpose-b --dtype float16,float32 --x-order 2,0,1 --threads 3 --device cuda:1",
    "matmul 2x1x4x5 3x5x6 --w-strides 0,6,1 --precision strict",
    "avg_pool2d 1x3x9x9 --kernel-size 3 --stride 2 --padding same --ceil-mode",
    "adaptive_max_pool1d 2x3x9 --output-size 4",
    "softmax 3x4x5 --axis 1",
    "ndimage.correlate1d 9x9 3 --axis 0 --mode constant --cval 2 --origin 1",
    "signal.convolve 9x9 3x3 --mode valid --method direct",
)
PIECES = (
    *OPERATORS,
    *map(spelled, [*FLAGS, *READERS]),
    *("0", "1", "2", "-1", "3x3", "0x4", "1,2", "2147483648", "9" * 18, "9" * 40, "1e9", "nan", "1j", "same", "F"),
    *("int8", "bool", "complex64", "bfloat16", "float128", "relu", "gelu", "=", ",", "(", "()", "--", "x", "٣", "\0"),
)


def test_a_garbled_line_is_refused_or_reads_back():
    pick, accepted = random.Random(0), 0
    for _ in range(3000):
        words = pick.choice(SEEDS).split()
        for _ in range(pick.randint(1, 2)):
            at, piece = pick.randrange(len(words)), pick.choice(PIECES)
            cut = pick.randint(0, len(words[at]))
            edits = ([], [piece], [words[at], piece], [words[at][:cut] + piece + words[at][cut + 1 :]])
            other_digits = [re.sub("[0-9]", lambda _: pick.choice("01234"), words[at], count=pick.randint(1, 3))]
            words[at : at + 1] = pick.choice([*edits, other_digits, other_digits])
        try:
            problem = read_line(" ".join(words)).problem
        except ValueError:
            continue
        if "nan" not in words:  # it equals nothing
            assert_reads_back(problem)
            accepted += 1
    assert accepted > 100
