"""Reads the other files that a caller offers as context, and names files for a prompt."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path, PurePath

from geexmlx.errors import GeexError, RequestError
from geexmlx.prompts.context.configuration import kept_to_keys, keys_of
from geexmlx.prompts.language.table import Language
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


def place_of(name: StrPath, root: Path | None) -> str | None:
    """The absolute path of the file that `name` stands for. None for a mere label."""
    if isinstance(name, Label) or "\0" in os.fspath(name):
        return None
    if root and not os.path.isabs(name) and (within := names_within(root, name)):
        return str(root / within[0])
    return os.path.abspath(name)


class ContextReader:
    def __init__(self) -> None:
        self._keys_of = lru_cache(maxsize=MAX_CONTEXT_FILES)(keys_of)  # they come at every key

    def read(
        self,
        context: Context | None,
        current: StrPath | None,
        language: Language | None,
        root: Path | None,
    ) -> tuple[dict[str, str], dict[str, list[str | None]]]:
        """By name, the texts that may inform the `current` file, and where each is from."""
        files: dict[str, str] = {}
        origins: dict[str, list[str | None]] = {}
        for name, text in _items_of(context):
            places = [name, *(root / each for each in names_within(root, name)[:1] if root)]
            if any(map(is_private, places)) or (current is not None and _is_same(name, current)):
                continue
            label = display_name(name, root)
            text = _read(Path(name)) if text is None else text
            if text is None or (label not in files and len(files) == MAX_CONTEXT_FILES):
                continue
            if its_own := kept_to_keys(label, text, language):
                text = self._keys_of(with_lf(text[:MAX_FILE_CHARACTERS]), its_own)
            whole = f"{files[label]}\n\n{text}" if label in files else text
            files[label] = with_lf(whole[:MAX_FILE_CHARACTERS])
            origins.setdefault(label, []).append(place_of(name, root))
        return files, origins


def _items_of(context: Context | None) -> Iterator[tuple[StrPath, str | None]]:
    if isinstance(context, str | os.PathLike):
        context = [context]
    if not isinstance(context, Iterable | None):
        raise RequestError(_CONTEXT_SHAPE)
    for item in context.items() if isinstance(context, Mapping) else context or ():
        name, text = item if isinstance(item, tuple | list) and len(item) == 2 else (item, None)
        if not isinstance(name, str | os.PathLike) or not isinstance(text, str | None):
            raise RequestError(_CONTEXT_SHAPE)
        yield name, text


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
