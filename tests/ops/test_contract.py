"""Every implementation that accepts a random problem must agree with the oracle."""

import hypothesis
import pytest

from contract import GENERATORS, check


@pytest.mark.parametrize("generate", GENERATORS.values(), ids=GENERATORS)
@hypothesis.given(rng=hypothesis.strategies.randoms(use_true_random=False))
def test_every_implementation_agrees_with_the_oracle(generate, rng):
    case = generate(rng)
    hypothesis.note(repr(case))
    for name in check(case):
        hypothesis.event(name)  # shown by --hypothesis-show-statistics
