"""dispatch cache show | clear."""

from collections.abc import Iterator

from dispatch.choice import store
from dispatch.report.columns import duration


def _entries(count: int) -> str:
    return f"{count} {'entry' if count == 1 else 'entries'}"


def show() -> Iterator[str]:
    """The entries as a workload file, so that `bench --save` can tune them afresh."""
    by_hardware: dict[str, list[str]] = {}
    unreadable = []
    for path in store.files():
        try:
            if path.suffix == ".json":
                record = store.read(path)
                won = record.candidates[record.winner]
                choice = " ".join([record.winner, *(f"{name}={value}" for name, value in won.parameters.items())])
                by_hardware.setdefault(record.hardware, []).append(
                    f"{record.problem}  # {choice}, {duration(won.seconds)}"
                )
        except store.UnreadableError as error:
            unreadable.append(f"# {path.name} is ignored: {error}")
    yield f"# {_entries(sum(map(len, by_hardware.values())))} in {store.folder()}"
    for hardware, lines in sorted(by_hardware.items()):
        yield from ("", f"# {hardware}", *sorted(lines))
    yield from unreadable


def clear() -> Iterator[str]:
    paths = store.files()
    for path in paths:
        path.unlink(missing_ok=True)
    yield f"Removed {_entries(len(paths))} from {store.folder()}"
