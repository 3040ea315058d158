"""Reads the other files that a caller offers as context, and names them for a prompt."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath

from geexmlx.errors import RequestError
from geexmlx.prompts.cursor.snippets import MAX_FILE_CHARACTERS
from geexmlx.text.textfile import read_text
from geexmlx.workspace.privacy import (
    Label,
    StrPath,
    is_private,
    project_root,
)

Context = Mapping[str, str] | Iterable[StrPath | tuple[StrPath, str]]
"""Other files: paths to read, or names with their texts."""

MAX_CONTEXT_FILES = 32
_CONTEXT_SHAPE = "context must be paths, or a mapping from names to texts."


def display_name(name: StrPath) -> str:
    """A file as prompts name it: from its project's root, with nothing of the home folder."""
    path = PurePath(name)
    if path.is_absolute():
        root = None if isinstance(name, Label) else project_root(Path(path))
        path = path.relative_to(root) if root else PurePath(path.name)
    return re.sub(r"[\x00-\x1f]", " ", path.as_posix())[-200:]


def read_context(context: Context | None, current: StrPath | None) -> list[tuple[str, str]]:
    """The names and texts of the files that may be shown to the model."""
    if isinstance(context, str | os.PathLike):
        context = [context]
    if not isinstance(context, Iterable | None):
        raise RequestError(_CONTEXT_SHAPE)
    files: dict[str, str] = {}
    for item in context.items() if isinstance(context, Mapping) else context or ():
        name, text = item if isinstance(item, tuple | list) and len(item) == 2 else (item, None)
        if not isinstance(name, str | os.PathLike) or not isinstance(text, str | None):
            raise RequestError(_CONTEXT_SHAPE)
        if is_private(name) or (current is not None and PurePath(name) == PurePath(current)):
            continue
        label = display_name(name)
        text = read_text(Path(name)) if text is None else text
        if label in files or len(files) < MAX_CONTEXT_FILES:
            whole = f"{files[label]}\n\n{text}" if label in files else text
            files[label] = whole[:MAX_FILE_CHARACTERS]
    return list(files.items())
