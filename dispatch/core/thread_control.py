"""Lets threadpoolctl see and limit our threads."""

import threadpoolctl

from dispatch.core import settings


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = "dispatch"
    internal_api = "dispatch"
    filename_prefixes = ("_dispatch_native",)

    def get_num_threads(self) -> int:
        return settings.process_threads()

    def set_num_threads(self, num_threads: int) -> None:
        settings.limit_threads(num_threads)

    def get_version(self) -> None:
        return None


def register() -> None:
    threadpoolctl.register(_Controller)
