"""Finds the commits in a Git history that made a few small changes to one file."""

import os
import random
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from geexmlx.errors import GeexError, RequestError
from geexmlx.prompts.edit.steps import changed_lines
from geexmlx.prompts.language.lookup import language_of_file
from geexmlx.prompts.language.table import Language
from geexmlx.text.textfile import decode_text, with_lf
from geexmlx.workspace.git import repositories_around
from geexmlx.workspace.privacy import has_secret_name
from geexmlx.workspace.walking import MAX_SOURCE_BYTES, is_code

_RECENT_COMMITS = 3000
_HUNKS = range(2, 13)
_MOST_LINES = 4
_FILES_TRIED = 6
_GIT_SECONDS = 30
# A partial clone would fetch what it lacks, with a program that its own settings name. Git before
# 2.45 may not know the first variable, and the second leaves it no way to fetch.
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}


@dataclass(frozen=True)
class Commit:
    name: str
    language: Language
    before: str
    hunks: tuple[tuple[int, int, str], ...]
    """Offsets into `before`, each with its new text, from the top down."""

    def with_hunks(self, chosen: list[int]) -> str:
        text = self.before
        for start, end, new in (self.hunks[index] for index in sorted(chosen, reverse=True)):
            text = text[:start] + new + text[end:]
        return text

    def replay(self, order: list[int]) -> tuple[str, int, list[str]]:
        """The text after those hunks, the cursor at the end of the last, and the history."""
        start, _, new = self.hunks[order[-1]]
        above = (self.hunks[index] for index in order if index < order[-1])
        start += sum(len(text) - (end - begin) for begin, end, text in above)
        history = [self.with_hunks(order[:count]) for count in range(len(order))]
        return self.with_hunks(order), start + len(new.rstrip("\n")), history


def small_commits(
    folder: Path, shuffler: random.Random, language: Language | None
) -> Iterator[Commit]:
    """One file of each, in a random order."""
    root = next(repositories_around(folder.resolve()), None)
    listed = root and _ask_git(root, "rev-list", "--no-merges", f"-{_RECENT_COMMITS}", "HEAD")
    if not root or not listed:
        raise RequestError(f"{folder} has no Git history. Name a clone of a repository.")
    commits = listed.decode().split()
    shuffler.shuffle(commits)
    for commit in commits:
        raw = _ask_git(root, "diff-tree", "-r", "-z", "--no-commit-id", "--diff-filter=M", commit)
        fields = (raw or b"").decode(errors="replace").split("\0")
        files = list(zip(fields[1::2], fields[::2], strict=False))
        shuffler.shuffle(files)
        usable = [(name, status) for name, status in files if _is_wanted(name, language)]
        for name, status in usable[:_FILES_TRIED]:
            old_blob, new_blob = status.split()[2:4]
            if found := _read(root, name, old_blob, new_blob):
                yield found
                break


def _is_wanted(name: str, language: Language | None) -> bool:
    its = language_of_file(name)
    return is_code(its) and language in (None, its) and not has_secret_name(name)


def _read(root: Path, name: str, *blobs: str) -> Commit | None:
    contents = [_ask_git(root, "cat-file", "blob", blob) or b"" for blob in blobs]
    if not all(0 < len(content) <= MAX_SOURCE_BYTES for content in contents):
        return None
    try:
        before, after = (with_lf(decode_text(content, name)) for content in contents)
    except GeexError:
        return None
    hunks = tuple(
        (a, a_end, after[b:b_end]) for (a, a_end), (b, b_end) in changed_lines(before, after)
    )
    sizes = (max(before.count("\n", start, end), new.count("\n")) for start, end, new in hunks)
    language = language_of_file(name)
    if language is None or len(hunks) not in _HUNKS or max(sizes) > _MOST_LINES:
        return None
    return Commit(name, language, before, hunks)


def _ask_git(root: Path, *arguments: str) -> bytes | None:
    """Only for commands that read objects. None if Git is missing, or will not work in `root`."""
    # A shell that Git itself started has variables that point at another repository.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
    }
    environment |= _NO_FETCHING | {"GIT_CEILING_DIRECTORIES": str(root.parent)}
    command = ["git", "-c", "core.fsmonitor=false", "-C", str(root), *arguments]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment,
            timeout=_GIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout if done.returncode == 0 else None
