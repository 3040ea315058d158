"""Tells whether files have been replaced, without reading them."""

import hashlib
from collections.abc import Iterable
from pathlib import Path


def stamp_of(files: Iterable[Path]) -> str:
    """It changes with any write, even one that puts the size and the modification time back."""
    states = (file.stat() for file in sorted(files))
    facts = [(each.st_size, each.st_ino, each.st_mtime_ns, each.st_ctime_ns) for each in states]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def code_files(package: Path) -> list[Path]:
    return [*package.rglob("*.py"), *package.rglob("*.so")]
