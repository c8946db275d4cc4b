"""The real cuDNN plans our graphs for an H100. Its engines that are compiled at run time need a driver, so only the
precompiled ones take part."""

import cupy
import numpy as np
import pytest
from on_host.libraries import BFLOAT16

import dispatch
from dispatch import cudnn
from dispatch.bindings.cudnn import load
from dispatch.bindings.cudnn_graph import Fusion
from dispatch.calling.operators import describe
from dispatch.problems import ConvProblem

F16, F32, F64, INT8 = map(np.dtype, ("f2", "f4", "f8", "i1"))
TENSOR_CORE, DOWN_CONVERT, REDUCED_PRECISION, FFT, WINOGRAD = 0, 1, 2, 3, 5


def problem_of(dtype, layout="NHWC", channels=64, bias=None, residual=False, padding=1, groups=1, **options):
    rank = len(layout) - 2

    def array(count, width):
        spatial = (28,) * rank
        return cupy.empty((count, width, *spatial) if layout[1] == "C" else (count, *spatial, width), dtype)

    arrays = array(8, channels), cupy.empty((64, channels // groups, *(3,) * rank), dtype)
    options |= {"layout": layout, "kernel_layout": f"OI{'DHW'[-rank:]}", "padding": padding, "groups": groups}
    options |= {"bias": None if bias is None else cupy.empty(64, bias), "residual": array(8, 64) if residual else None}
    return describe(getattr(dispatch, f"conv{rank}d"), *arrays, **options).binding.problem


def planned(problem, **parameters):
    """The recipe, the number of operations in cuDNN's graph, and the engine's numerical notes."""
    plan = cudnn.Graph(ConvProblem).plan(problem, parameters)
    (engine,) = plan._runners.values()
    operations, notes = load().describe(load().address(engine._plan.pointer))
    return plan._recipe, len(operations), notes


@pytest.mark.parametrize("layout", ["NCW", "NWC", "NCHW", "NHWC", "NCDHW", "NDHWC"])
@pytest.mark.parametrize("dtype", [F16, BFLOAT16, F32, F64], ids=str)
def test_every_type_and_order_gets_an_engine_that_loses_nothing(dtype, layout):
    for options in ({}, {"stride": 2}, {"dilation": 2}, {"groups": 4}, {"groups": 64}, {"channels": 3}):
        recipe, _, notes = planned(problem_of(dtype, layout, **options))
        assert recipe.operand_type == dtype
        assert not notes & {DOWN_CONVERT, REDUCED_PRECISION, FFT, WINOGRAD}
        assert dtype != F32 or TENSOR_CORE not in notes


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_tensor_cores_take_16_bits_always_and_float32_only_when_fast(layout):
    assert TENSOR_CORE in planned(problem_of(F16, layout))[2]
    exact = problem_of(F32, layout)
    assert all(
        TENSOR_CORE not in planned(exact, **variant)[2] for variant in ({}, *cudnn.Graph(ConvProblem).variants(exact))
    )
    with dispatch.config(precision="fast"):
        assert TENSOR_CORE in planned(problem_of(F32, layout))[2]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", [F16, BFLOAT16, F32], ids=str)
def test_bias_and_residual_are_fused_and_relu_too_when_fast(dtype, layout):
    options = {"bias": dtype, "residual": True, "activation": "relu"}
    recipe, operations, _ = planned(problem_of(dtype, layout, **options))
    assert (recipe.fusion, operations) == (Fusion(dtype, dtype, relu=False), 3)
    with dispatch.config(precision="fast"):
        recipe, operations, notes = planned(problem_of(dtype, layout, **options))
    assert (recipe.fusion, operations) == (Fusion(dtype, dtype, relu=True), 4)
    assert TENSOR_CORE in notes


def test_what_cannot_be_fused_into_16_bits_is_widened_and_keeps_its_tensor_cores():
    recipe, operations, notes = planned(problem_of(F16, bias=F16, activation="silu"))
    assert (recipe.y_type, operations) == (F32, 1)
    assert TENSOR_CORE in notes


@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
def test_asymmetric_padding_needs_no_copy(dtype):
    assert not planned(problem_of(dtype, padding=[(0, 1), (2, 1)]))[0].symmetric


@pytest.mark.parametrize("channels", [3, 64])
def test_int8_gives_int32(channels):
    recipe = planned(problem_of(INT8, channels=channels))[0]
    assert (recipe.operand_type, recipe.y_type) == (INT8, np.int32)
    assert "channels last" in cudnn.Graph(ConvProblem).refusal(problem_of(INT8, "NCHW"))


def test_tuning_is_offered_other_engines_and_survives_a_rank_that_has_gone():
    problem = problem_of(F16)
    variants = cudnn.Graph(ConvProblem).variants(problem)
    assert len(variants) >= 3
    for parameters in (*variants, {"engine": 1000}):
        assert planned(problem, **parameters)[1] == 1
