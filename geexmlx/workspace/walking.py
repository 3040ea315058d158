"""Finds the source code under a folder."""

import os
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from geexmlx.errors import GeexError, RequestError
from geexmlx.prompts.language.lookup import language_of_file
from geexmlx.prompts.language.table import Language
from geexmlx.text.textfile import read_text, with_lf
from geexmlx.workspace.privacy import (
    has_secret_name,
    is_ignored,
)

_MAX_SOURCE_BYTES = 1 << 20
_SKIPPED_FOLDERS = {"node_modules", "site-packages", "__pycache__", "venv", "vendor"}
_NOT_CODE = ("prose", "data", "markup")


@dataclass(frozen=True)
class SourceFile:
    path: Path
    language: Language
    text: str
    """With LF line ends."""


def source_files(folder: Path, shuffler: random.Random) -> Iterator[SourceFile]:
    """The readable code under `folder`, in an order that depends on `shuffler` alone."""
    if not folder.is_dir():
        raise RequestError(f"{folder} is not a folder. Name a folder of source code.")
    top, paths = folder.absolute(), []
    for parent, folders, names in os.walk(top):
        folders[:] = [name for name in folders if name[0] != "." and name not in _SKIPPED_FOLDERS]
        paths += [Path(parent, name) for name in names]
    paths.sort()
    shuffler.shuffle(paths)
    for path in paths:
        language = language_of_file(path.name)
        if not language or language.kind in _NOT_CODE or not path.is_file():
            continue
        is_generated = path.stat().st_size > _MAX_SOURCE_BYTES
        if is_generated or has_secret_name(path.as_posix()) or is_ignored(path, top):
            continue
        try:
            yield SourceFile(path, language, with_lf(read_text(path)))
        except GeexError:
            continue
