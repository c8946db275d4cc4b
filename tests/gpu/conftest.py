"""These tests run on the stand-in of on_host/, or with DISPATCH_TEST_HARDWARE=1 on a real GPU. See run.sh."""

import os

import pytest

ON_HARDWARE = os.environ.get("DISPATCH_TEST_HARDWARE") == "1"

if not ON_HARDWARE:
    from on_host import build, device, libraries

    assert build.SANITIZING or "DISPATCH_TEST_SANITIZED" not in os.environ, "the sanitizer was not preloaded"
    device.install()
    libraries.install()

import cupy  # noqa: E402

import dispatch  # noqa: E402


@pytest.fixture(scope="session")
def xp():
    return cupy


@pytest.fixture(autouse=True)
def no_fault_in_the_doubles():
    """A double that meets a wrong call returns an error status, which a fallback could otherwise hide."""
    dispatch.configure()  # forgets the plans of earlier tests
    yield
    if not ON_HARDWARE and device.faults:
        fault, device.faults[:] = device.faults[0], []
        raise fault
