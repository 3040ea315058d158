"""Reads the other files that a caller offers as context, and names files for a prompt."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath

from geexmlx.errors import GeexError, RequestError
from geexmlx.text.textfile import read_text, with_lf
from geexmlx.workspace.privacy import Label, StrPath, is_private, project_root

log = logging.getLogger(__name__)

Context = Mapping[str, str] | Iterable[StrPath | tuple[StrPath, str]]
"""Other files: paths to read, or names with their texts."""

MAX_CONTEXT_FILES = 32
MAX_FILE_CHARACTERS = 100_000
_CONTEXT_SHAPE = "context must be paths, or a mapping from names to texts."


def require_project(project: StrPath) -> Path:
    """Its real path."""
    if not isinstance(project, str | os.PathLike) or not os.path.isdir(project):
        raise RequestError(f"The project must be a folder, and {str(project)!r} is not one.")
    return Path(os.path.realpath(project))


def names_within(root: Path | None, name: StrPath) -> list[str]:
    """What a file may be called from `root`. A relative name starts there, or where we are."""
    if root is None or isinstance(name, Label) or "\0" in os.fspath(name):
        return []
    paths = [Path(os.path.realpath(each)) for each in (root / name, name)]
    paths.sort(key=lambda path: not path.exists())
    return [path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)]


def display_name(name: StrPath, root: Path | None = None) -> str:
    """A file as prompts name it: from its project's root, with nothing of the home folder."""
    path = PurePath(next(iter(names_within(root, name)), name))
    if path.is_absolute():
        root = None if isinstance(name, Label) else project_root(Path(path))
        path = path.relative_to(root) if root else PurePath(path.name)
    return re.sub(r"[\x00-\x1f\ud800-\udfff]", " ", path.as_posix())[-200:]


def read_context(
    context: Context | None, current: StrPath | None, root: Path | None
) -> dict[str, str]:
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
        places = [name, *(root / each for each in names_within(root, name)[:1] if root)]
        if any(map(is_private, places)) or (current is not None and _is_same(name, current)):
            continue
        label = display_name(name, root)
        text = _read(Path(name)) if text is None else text
        if text is not None and (label in files or len(files) < MAX_CONTEXT_FILES):
            whole = f"{files[label]}\n\n{text}" if label in files else text
            files[label] = with_lf(whole[:MAX_FILE_CHARACTERS])
    return files


def _is_same(one: StrPath, other: StrPath) -> bool:
    if isinstance(one, Label) or isinstance(other, Label) or "\0" in f"{one}{other}":
        return PurePath(one) == PurePath(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _read(path: Path) -> str | None:
    """A wrong name is the caller's mistake. A file that is not text is only of no use."""
    try:
        return read_text(path)
    except GeexError as error:
        if not os.path.isfile(path):
            raise
        log.warning("%s It is left out of the context.", error)
        return None
