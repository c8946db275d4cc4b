"""Linux's control groups, through which containers, systemd and Slurm limit a process."""

from collections.abc import Iterator
from pathlib import Path


def words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def folders(controller: str, root: Path) -> Iterator[Path]:
    """Where this process's groups and their ancestors would keep their limits, in either version."""
    groups = {line.split(":", 2)[-1].lstrip("/") for line in words(root / "proc/self/cgroup")} | {""}
    for group in {ancestor for name in groups for ancestor in (Path(name), *Path(name).parents)}:
        yield root / "sys/fs/cgroup" / group
        yield root / "sys/fs/cgroup" / controller / group
