"""What the parts' command lines share."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

CANNOT_RUN_HERE = 77  # the exit status that test runners take for a skip


def command_line(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def cannot_run_here(reason: str) -> NoReturn:
    print(reason)
    sys.exit(CANNOT_RUN_HERE)


def run_chosen(description: str | None, checks: Sequence[Callable[[], None]]) -> int:
    """The command of a part whose checks each print their own figures."""
    names = [check.__name__ for check in checks]
    parser = command_line(description)
    parser.add_argument("only", nargs="*", help=f"of {', '.join(names)} (default: all)")
    only = parser.parse_args().only or names
    if unknown := set(only).difference(names):
        parser.error(f"there is no check called {', '.join(sorted(unknown))}")
    for check in checks:
        if check.__name__ in only:
            check()
    return 0
