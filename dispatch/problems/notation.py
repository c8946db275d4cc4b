"""The words of problem lines."""

from collections.abc import Iterable, Iterator, Sequence


def shape_text(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))


def list_text(values: Iterable[object]) -> str:
    return ",".join(map(str, values))


def per_axis(name: str, values: Sequence[int], default: Sequence[int] | None) -> Iterator[str]:
    if values != default:
        yield f"--{name} {values[0] if len(set(values)) == 1 else list_text(values)}"


def value_text(value: object, is_inner: bool = False) -> str:
    """A number, a word or nested tuples of them."""
    if not isinstance(value, tuple):
        return str(value).strip("()") if isinstance(value, complex) else str(value)
    items = ",".join(value_text(each, True) for each in value)
    if len(value) == 1:
        return f"({items},)"
    return f"({items})" if is_inner or not value else items
