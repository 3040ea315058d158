"""Which of a user's files get suggestions, and which may inform the suggestions in others."""

import fnmatch
import os
import re
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from geexmlx.prompts.language.lookup import language_named, language_of_file
from geexmlx.prompts.language.table import Language
from geexmlx.settings.values import Settings
from geexmlx.workspace.git import git_ignores, repositories_around
from geexmlx.workspace.rules import Stamp, patterns, rule_files, rules_exclude, stamp_of

StrPath = str | os.PathLike[str]

RULE_FILES = (".geexignore", ".gitignore", ".git/info/exclude")
_TRUST_SECONDS = 30  # Git also has rules in files that we do not watch
_SECRET = re.compile(
    r"""(?:^|/) (?: \.env(?:rc|\..*)? | id_(?:rsa|dsa|ecdsa|ed25519)[^/]* | [._]netrc | \.npmrc
                  | \.pypirc | \.pgpass | \.htpasswd | \.git-credentials | kubeconfig
                  | service[-_]account[^/]*\.json
                  | (?:\.ssh|\.aws|\.gnupg|\.kube|\.docker|\.git)/.* ) $
      | \.(?:env|pem|key|p8|p12|pfx|ppk|jks|keystore|gpg|asc|tfvars|tfstate|kdbx) $""",
    re.VERBOSE | re.IGNORECASE,
)
_ABOUT_SECRETS = re.compile(r"(?:^|/)\.?(?:credentials?|secrets?)(?:\.[\w.]+)?$", re.IGNORECASE)
_GIT_MESSAGE = re.compile(r"(?:^|/)\.git/(?:.*/)?[A-Z]+_(?:EDITMSG|MSG|DESCRIPTION)$")


class Label(str):
    """A file's name that came over the network. It is never looked up on disk."""


@dataclass(frozen=True)
class Exclusions:
    """What the user's settings switch off."""

    globs: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> "Exclusions":
        return cls(settings.disabled_globs, settings.disabled_languages)

    def cover(self, path: str, root: Path | None, language: Language | None) -> bool:
        """A glob is a gitignore pattern from `root`, or a shell pattern for the end of `path`."""
        if language and any(language_named(name) is language for name in self.languages):
            return True
        if not self.globs:
            return False
        ends = (glob.removeprefix("**/").lstrip("/") for glob in self.globs)
        if any(fnmatch.fnmatchcase(f"/{path.lstrip('/')}", f"*/{end}") for end in ends):
            return True
        return _glob_patterns(self.globs).match_file(path.removeprefix(f"{root}/"))


_glob_patterns = lru_cache(maxsize=4)(patterns)


def has_secret_name(name: str) -> bool:
    name = name.replace("\\", "/")
    return bool(_SECRET.search(name) or _ABOUT_SECRETS.search(name))


def is_private(name: StrPath) -> bool:
    """Such a file never informs another's suggestions."""
    return any(map(has_secret_name, _names_of(name))) or is_ignored(name)


def gets_no_suggestions(name: StrPath) -> bool:
    """As `is_private`, but for commit messages, and for code such as `secrets.go`."""
    for each in _names_of(name):
        if _GIT_MESSAGE.search(each):
            return False
        language = language_of_file(each)
        is_code = language is not None and language.kind == "code"
        if _SECRET.search(each) or (_ABOUT_SECRETS.search(each) and not is_code):
            return True
    return is_ignored(name)


def project_root(path: Path) -> Path | None:
    """The Git work tree that holds a file."""
    return next(filter(may_be_project, repositories_around(path.parent)), None)


def may_be_project(folder: Path) -> bool:
    """An editor's folder or a repository of dotfiles may be the whole of the user's home."""
    return not Path.home().is_relative_to(folder)


def is_ignored(name: StrPath, *, is_folder: bool = False) -> bool:
    """By `.geexignore` or by Git, under the name given or under the one that a link leads to."""
    if not _is_on_disk(name):
        return False
    period = int(time.monotonic() // _TRUST_SECONDS)
    paths = {os.path.abspath(name), os.path.realpath(name)}
    return any(_is_ignored(path, is_folder, _rule_stamps(path), period) for path in paths)


def _is_on_disk(name: StrPath) -> bool:
    return not isinstance(name, Label) and "\0" not in os.fspath(name)


def _names_of(name: StrPath) -> list[str]:
    given = os.fspath(name).replace("\\", "/")
    return [given, os.path.realpath(name)] if _is_on_disk(name) else [given]


def _rule_stamps(path: str) -> tuple[Stamp, ...]:
    stamps = []
    while (folder := os.path.dirname(path)) != path:
        stamps += [stamp_of(f"{folder}/{name}") for name in (*RULE_FILES, ".git/HEAD")]
        path = folder
    return tuple(stamps)


@lru_cache(maxsize=256)
def _is_ignored(name: str, is_folder: bool, *freshness: object) -> bool:
    """Asking Git takes milliseconds, so an answer stands until `freshness` changes."""
    path = Path(name)
    if rules_exclude(rule_files(path.parents, ".geexignore"), path, is_folder=is_folder):
        return True
    for count, root in enumerate(repositories_around(path.parent)):
        if count and root == Path.home():  # a repository of dotfiles ignores everything else
            break
        if _repository_ignores(root, path, is_folder):
            return True
        path, is_folder = root, True
    return False


def _repository_ignores(root: Path, path: Path, is_folder: bool) -> bool:
    folders = [folder for folder in path.parents if folder.is_relative_to(root)]
    # Git knows nothing of what lies beyond a link, so ask about the link itself.
    path = next((each for each in reversed(folders[:-1]) if each.is_symlink()), path)
    rules = rule_files(folders, ".gitignore") + rule_files([root], ".git/info/exclude")
    verdict = git_ignores(root, path.relative_to(root).as_posix())
    if verdict or (verdict is not None and all(each.suits_git for each in rules)):
        return verdict
    return rules_exclude(rules, path, is_folder=is_folder)
