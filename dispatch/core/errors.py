"""The exceptions of this package."""


class UnsupportedError(ValueError):
    """A forced implementation cannot run this call. The message gives its reason."""

    __module__ = "dispatch"


class Declined(Exception):
    """A plan cannot serve these values. It has written nothing, so the next candidate runs."""
