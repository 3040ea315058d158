"""Finds the source code under a folder, without what is secret, ignored or somebody else's."""

import os
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from geexmlx.errors import GeexError, RequestError
from geexmlx.prompts.language.lookup import language_of_file
from geexmlx.prompts.language.table import Language
from geexmlx.text.textfile import read_text, with_lf
from geexmlx.workspace.git import git_files, repositories_around
from geexmlx.workspace.privacy import has_secret_name, is_ignored
from geexmlx.workspace.rules import RuleFile, rule_files, rules_exclude

MAX_SOURCE_BYTES = 1 << 20
_MAX_FOLDERS = 20_000  # outside Git, where a project may turn out to be a whole home folder
_SKIPPED_FOLDERS = {"node_modules", "site-packages", "__pycache__", "venv", "vendor"}


@dataclass(frozen=True)
class SourceFile:
    path: Path
    language: Language
    text: str
    """With LF line ends."""


def is_code(language: Language | None) -> bool:
    return language is not None and language.is_source


def source_paths(top: Path, *, even_if_ignored: bool = False) -> Iterator[Path]:
    """`top` must be a real path. Links are never followed.

    `even_if_ignored` is for measuring on a folder such as an installed package. Only the rules
    within it count then.
    """
    stands_alone = is_ignored(top, is_folder=True)
    if stands_alone and not even_if_ignored:
        return
    root = top if stands_alone else next(repositories_around(top), top)
    has_repository = os.path.exists(root / ".git")

    @cache
    def rules_for(folder: Path, name: str) -> list[RuleFile]:
        """The nearest first."""
        is_last = folder == folder.parent or (
            folder == root and (stands_alone or name == ".gitignore")
        )
        return rule_files([folder], name) + ([] if is_last else rules_for(folder.parent, name))

    @cache
    def is_wanted(folder: Path) -> bool:
        if folder == top:
            return True
        is_own = folder.name[0] != "." and folder.name not in _SKIPPED_FOLDERS
        return is_own and is_wanted(folder.parent) and not folder.is_symlink()

    def is_excluded(path: Path, *, by_git: bool, is_folder: bool = False) -> bool:
        rules = rules_for(path.parent, ".gitignore")
        if by_git and all(each.suits_git for each in rules):
            rules = []
        elif has_repository:
            rules = rules + rule_files([root], ".git/info/exclude")
        own_rules = rules_for(path.parent, ".geexignore")
        return any(rules_exclude(each, path, is_folder=is_folder) for each in (rules, own_rules))

    pending = [top]
    for _ in range(_MAX_FOLDERS):
        if not pending:
            return
        paths, by_git = _listing(pending.pop(), None if stands_alone else top)
        for path in paths:
            if not is_wanted(path.parent) or has_secret_name(str(path)) or path.is_symlink():
                continue
            if os.path.isdir(path):
                if is_wanted(path) and not is_excluded(path, by_git=by_git, is_folder=True):
                    pending.append(path)
            elif is_code(language_of_file(path.name)) and not is_excluded(path, by_git=by_git):
                yield path


def _listing(folder: Path, top: Path | None) -> tuple[list[Path], bool]:
    """All that Git lists under `folder`, or else its own entries. And whether Git was the one."""
    root = next(repositories_around(folder), None)
    if root and folder in (root, top) and (listed := git_files(root, folder)) is not None:
        return [path for path in listed if path != folder], True
    try:
        return sorted(folder.iterdir()), False
    except OSError:
        return [], False


def read_source(path: Path) -> str | None:
    """None for what is too large to be written by hand, or is not text."""
    try:
        if path.is_file() and path.stat().st_size <= MAX_SOURCE_BYTES:
            return with_lf(read_text(path))
    except (GeexError, OSError):
        pass
    return None


def source_files(
    folder: Path, shuffler: random.Random, *, even_if_ignored: bool = False
) -> Iterator[SourceFile]:
    """The readable code under `folder`, in an order that depends on `shuffler` alone."""
    if not folder.is_dir():
        raise RequestError(f"{folder} is not a folder. Name a folder of source code.")
    paths = sorted(source_paths(folder.resolve(), even_if_ignored=even_if_ignored))
    shuffler.shuffle(paths)
    for path in paths:
        language, text = language_of_file(path.name), read_source(path)
        if language and text is not None:
            yield SourceFile(path, language, text)
