"""How slow work reports to whoever is waiting for it."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with what is being done, the units done so far and their total."""


def silent(task: str, done: int, total: int) -> None:
    """The `Progress` of callers who do not care."""


def size_text(size: float) -> str:
    """`3.5 GB` or `720 MB`, in the powers of ten that `--memory` takes."""
    if size >= 1e9:
        return f"{size / 1e9:.2f}".removesuffix("0") + " GB"
    return f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
