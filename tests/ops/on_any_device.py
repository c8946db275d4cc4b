"""The tests that take an array module, for the suites of other devices to adopt."""

import inspect

from ops import test_adjoints, test_edge_cases

TESTS = {
    name: test
    for name, test in (vars(test_edge_cases) | vars(test_adjoints)).items()
    if name.startswith("test_") and "xp" in inspect.signature(test).parameters
}
