"""Which of a user's files may be read into a prompt: source code that is not secret or ignored."""

import os
import random
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from geexmlx.errors import GeexError, RequestError
from geexmlx.prompts.context import MAX_FILE_CHARACTERS
from geexmlx.prompts.languages import Language, language_of_file
from geexmlx.textfile import read_text, with_lf

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

StrPath = str | os.PathLike[str]
Context = Mapping[str, str] | Iterable[StrPath | tuple[StrPath, str]]
"""Other files: paths to read, or names with their texts."""

MAX_CONTEXT_FILES = 32
_CONTEXT_SHAPE = "context must be paths, or a mapping from names to texts."
_MAX_SOURCE_BYTES = 1 << 20
_SECRET = re.compile(
    r"""(?:^|/) (?: \.env(?:rc|\..*)? | id_(?:rsa|dsa|ecdsa|ed25519)[^/]* | [._]netrc | \.npmrc
                  | \.pypirc | \.pgpass | \.htpasswd | \.git-credentials | kubeconfig
                  | \.?(?:credentials?|secrets?)(?:\.[\w.]+)? | service[-_]account[^/]*\.json
                  | (?:\.ssh|\.aws|\.gnupg|\.kube|\.docker|\.git)/.* ) $
      | \.(?:env|pem|key|p8|p12|pfx|ppk|jks|keystore|gpg|asc|tfvars|tfstate|kdbx) $""",
    re.VERBOSE | re.IGNORECASE,
)
_SKIPPED_FOLDERS = {"node_modules", "site-packages", "__pycache__", "venv", "vendor"}
_NOT_CODE = {"Markdown", "reStructuredText", "YAML", "HTML"}


class Label(str):
    """A file's name that came over the network. It is never looked up on disk."""


def is_private(name: StrPath) -> bool:
    """Whether a file is of a kind that holds secrets, or is ignored by Git or by `.geexignore`."""
    if _SECRET.search(os.fspath(name).replace("\\", "/")):
        return True
    if isinstance(name, Label) or "\0" in os.fspath(name):
        return False
    real = Path(os.path.realpath(name))
    return bool(_SECRET.search(real.as_posix())) or _is_ignored(Path(os.path.abspath(name)))


def project_root(path: Path) -> Path | None:
    return next((folder for folder in path.parents if os.path.exists(folder / ".git")), None)


def _is_ignored(path: Path, top: Path | None = None) -> bool:
    root = top or project_root(path)
    for folder in path.parents:  # the nearest rule wins
        for rules in (".geexignore", ".gitignore", ".git/info/exclude"):
            try:
                spec = _ignore_rules(folder / rules, (folder / rules).stat().st_mtime_ns)
            except (OSError, GeexError):
                continue
            verdict = spec.check_file(path.relative_to(folder).as_posix()).include
            if verdict is not None:
                return verdict
        if folder == root:
            break
    return False


@lru_cache(maxsize=128)
def _ignore_rules(path: Path, modified: int) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    def is_valid(line: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([line])
        except ValueError:
            return False
        return True

    return GitIgnoreSpec.from_lines(filter(is_valid, read_text(path).splitlines()))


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
        if not language or language.name in _NOT_CODE or not path.is_file():
            continue
        is_generated = path.stat().st_size > _MAX_SOURCE_BYTES
        if is_generated or _SECRET.search(path.as_posix()) or _is_ignored(path, top):
            continue
        try:
            yield SourceFile(path, language, with_lf(read_text(path)))
        except GeexError:
            continue
