"""Seeds the property tests. DISPATCH_TEST_EXAMPLES sets how many cases each runs, DISPATCH_TEST_SEED which ones."""

import os
import tempfile

import hypothesis
import numpy as np
import pytest

hypothesis.settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("DISPATCH_TEST_EXAMPLES", 150)),
    database=None,
    deadline=None,
    derandomize=False,  # hypothesis turns it on under CI, and would then ignore the seed
    report_multiple_bugs=False,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    store = tempfile.TemporaryDirectory()  # so that no test reads or changes the user's own measurements
    config.add_cleanup(store.cleanup)
    os.environ["DISPATCH_CACHE_DIR"] = store.name
    if config.option.hypothesis_seed is None:
        config.option.hypothesis_seed = os.environ.get("DISPATCH_TEST_SEED", "0")


@pytest.fixture
def xp():
    """The array module. The GPU tests override it with CuPy."""
    return np
