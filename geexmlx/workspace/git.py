"""The few questions that we put to Git."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

_SECONDS = 30


def repositories_around(folder: Path) -> Iterator[Path]:
    """The work trees that hold `folder`, the innermost first."""
    return (each for each in (folder, *folder.parents) if os.path.exists(each / ".git"))


def ask_git(root: Path, *arguments: str, given: bytes = b"") -> bytes | None:
    """None if Git is not installed, or will not work in `root`."""
    # An editor that Git itself started has variables that point at another repository.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
    }
    environment |= {"GIT_CEILING_DIRECTORIES": str(root.parent), "GIT_OPTIONAL_LOCKS": "0"}
    # A repository's own settings could otherwise name a program to run.
    command = ["git", "-c", "core.fsmonitor=false", "-C", str(root), *arguments]
    try:
        done = subprocess.run(
            command, input=given, capture_output=True, env=environment, timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout if done.returncode in (0, 1) else None  # 1 only says that nothing matched


def git_ignores(root: Path, name: str) -> bool | None:
    """Also where the file is tracked in spite of the rules."""
    asked = os.fsencode(f"./{name}") + b"\0"
    answer = ask_git(root, "check-ignore", "--no-index", "--stdin", "-z", given=asked)
    return None if answer is None else bool(answer)


def git_files(root: Path, folder: Path) -> list[Path] | None:
    """What is under `folder` and not ignored. A repository within it is listed as one path."""
    listing = ("--literal-pathspecs", "ls-files", "-z", "--exclude-standard", "--cached")
    where = ("--", folder.relative_to(root).as_posix())
    present = ask_git(root, *listing, "--others", *where)
    ignored = ask_git(root, *listing, "--ignored", *where)
    if present is None or ignored is None:
        return None
    names = set(present.split(b"\0")) - set(ignored.split(b"\0"))
    return [root / os.fsdecode(name) for name in sorted(names)]
