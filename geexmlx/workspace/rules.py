"""Reads ignore files, for `.geexignore` and wherever Git cannot be asked."""

import logging
import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from geexmlx.errors import GeexError
from geexmlx.text.textfile import decode_text

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

log = logging.getLogger(__name__)

_LARGEST_FILE = 1 << 20
_COMMENT = re.compile(rb"(?m)^#[^\r\n\0]*(?=[\r\n])")  # to Git it is bytes, in any encoding


class _Status(NamedTuple):
    modified: int
    changed: int
    size: int


Stamp = _Status | None
"""It changes whenever the file does. None for a file that is not there."""


def stamp_of(path: str | Path) -> Stamp:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return _Status(status.st_mtime_ns, status.st_ctime_ns, status.st_size)


def patterns(lines: Iterable[str]) -> "GitIgnoreSpec":
    """Like Git, it passes over a line that is no pattern."""
    from pathspec import GitIgnoreSpec

    def is_valid(line: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([line])
        except ValueError:
            return False
        return True

    return GitIgnoreSpec.from_lines(filter(is_valid, lines))


class RuleFile:
    """One that cannot be read excludes everything below it."""

    def __init__(self, path: Path, folder: Path) -> None:
        self.folder = folder
        self._path = path
        self._patterns: GitIgnoreSpec | None = None
        self._data: bytes | None = None
        try:
            if path.is_file() and path.stat().st_size <= _LARGEST_FILE:
                self._data = path.read_bytes()
        except OSError:
            pass

    @property
    def suits_git(self) -> bool:
        """Git finds no rules in UTF-16, in lines that end in CR, or in what it cannot open."""
        data = self._data
        return data is not None and b"\0" not in data and data.count(b"\r") <= data.count(b"\n")

    def verdict(self, path: Path, *, is_folder: bool) -> bool | None:
        """True to exclude, False to take back in, and None if no rule matches."""
        if self._patterns is None:
            self._patterns = patterns(self._lines())
        name = path.relative_to(self.folder).as_posix() + ("/" if is_folder else "")
        for pattern in reversed(self._patterns.patterns):
            found = pattern.regex.search(name) if pattern.regex else None
            # pathspec also matches all within a folder, and marks the slash after it with a group.
            if found and (found.lastindex is None or found.end(found.lastindex) == len(name)):
                return pattern.include
        return None

    def _lines(self) -> list[str]:
        try:
            if self._data is None:
                raise GeexError(f"Cannot read {self._path} as a file of up to 1 MiB.")
            return decode_text(_COMMENT.sub(b"", self._data), str(self._path)).splitlines()
        except GeexError as error:
            log.warning("%s Until it can be read, the files below it count as ignored.", error)
            return ["*"]


@lru_cache(maxsize=256)
def _rule_file(path: Path, folder: Path, stamp: Stamp) -> RuleFile:
    return RuleFile(path, folder)


def rule_files(folders: Iterable[Path], name: str) -> list[RuleFile]:
    paths = ((folder / name, folder) for folder in folders)
    present = ((path, folder) for path, folder in paths if os.path.lexists(path))
    return [_rule_file(path, folder, stamp_of(path)) for path, folder in present]


def rules_exclude(rules: Sequence[RuleFile], path: Path, *, is_folder: bool = False) -> bool:
    """The first of `rules` that matches decides. An excluded folder excludes all within it."""
    for step in (*reversed(path.parents), path) if rules else ():
        above = (each for each in rules if each.folder != step and step.is_relative_to(each.folder))
        verdicts = (each.verdict(step, is_folder=is_folder or step != path) for each in above)
        if next((verdict for verdict in verdicts if verdict is not None), False):
            return True
    return False
