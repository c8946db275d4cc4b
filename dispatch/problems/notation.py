"""The words of problem lines."""

from collections.abc import Iterable, Iterator, Sequence


def shape_text(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))


def list_text(values: Iterable[object]) -> str:
    return ",".join(map(str, values))


def per_axis(name: str, values: Sequence[int], default: Sequence[int] | None) -> Iterator[str]:
    if values != default:
        yield f"--{name} {values[0] if len(set(values)) == 1 else list_text(values)}"
