"""Which of a user's files may be read into a prompt: source code that is not secret or ignored."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from geexmlx.errors import GeexError
from geexmlx.text.textfile import read_text

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

StrPath = str | os.PathLike[str]

_SECRET = re.compile(
    r"""(?:^|/) (?: \.env(?:rc|\..*)? | id_(?:rsa|dsa|ecdsa|ed25519)[^/]* | [._]netrc | \.npmrc
                  | \.pypirc | \.pgpass | \.htpasswd | \.git-credentials | kubeconfig
                  | \.?(?:credentials?|secrets?)(?:\.[\w.]+)? | service[-_]account[^/]*\.json
                  | (?:\.ssh|\.aws|\.gnupg|\.kube|\.docker|\.git)/.* ) $
      | \.(?:env|pem|key|p8|p12|pfx|ppk|jks|keystore|gpg|asc|tfvars|tfstate|kdbx) $""",
    re.VERBOSE | re.IGNORECASE,
)


class Label(str):
    """A file's name that came over the network. It is never looked up on disk."""


def has_secret_name(path: str) -> bool:
    return _SECRET.search(path.replace("\\", "/")) is not None


def is_private(name: StrPath) -> bool:
    """Whether a file is of a kind that holds secrets, or is ignored by Git or by `.geexignore`."""
    if has_secret_name(os.fspath(name)):
        return True
    if isinstance(name, Label) or "\0" in os.fspath(name):
        return False
    real = Path(os.path.realpath(name))
    return has_secret_name(real.as_posix()) or is_ignored(Path(os.path.abspath(name)))


def project_root(path: Path) -> Path | None:
    return next((folder for folder in path.parents if os.path.exists(folder / ".git")), None)


def is_ignored(path: Path, top: Path | None = None) -> bool:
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
