"""The contract and the edge cases on pyopencl arrays, for every candidate."""

import os
import random

import pytest

import dispatch
from contract import GENERATORS, check
from ops import on_any_device

EXAMPLES = int(os.environ.get("DISPATCH_TEST_EXAMPLES", 30))
SEED = int(os.environ.get("DISPATCH_TEST_SEED", 0))

globals().update(on_any_device.TESTS)


@pytest.mark.parametrize("example", range(EXAMPLES))
@pytest.mark.parametrize("kind", GENERATORS)
def test_the_contract(xp, kind, example):
    case = GENERATORS[kind](random.Random(f"{SEED} {example}"))
    if any(operand.values.dtype.kind == "c" for operand in case.operands):
        with pytest.raises(dispatch.UnsupportedError, match="does not take complex"):
            check(case, xp)
    else:
        check(case, xp)
