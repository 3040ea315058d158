"""Tells a model's name from a path. Where a text could be either, it is the name."""

import os
from pathlib import Path

from geexmlx.library.catalogue import catalogue_name
from geexmlx.settings.home import models_folder
from geexmlx.settings.values import SavedReference

PROGRAMS = {"ollama": "Ollama", "lmstudio": "LM Studio"}
"""Those whose models have names such as `ollama:qwen2.5-coder`."""


def path_meant_by(reference: str) -> Path | None:
    """None for a name. The working folder may be a stranger's project, with any folder in it."""
    path = Path(os.path.expanduser(reference))
    if reference.startswith(("/", "~", "./", "../")) or reference in (".", ".."):
        return path
    if not reference or is_known_name(reference):
        return None
    if isinstance(reference, SavedReference):
        path = Path.home() / path
    return path if os.path.exists(path) else None


def is_known_name(reference: str) -> bool:
    program, colon, _ = reference.lower().partition(":")
    if colon and program in PROGRAMS:
        return True
    return bool(catalogue_name(reference)) or reference in stored_names()


def from_anywhere(reference: str) -> str:
    """The same reference, for a process with another working folder."""
    path = path_meant_by(reference)
    return reference if path is None else os.path.abspath(path)


def stored_names() -> list[str]:
    folders = [path for path in models_folder().glob("[!.]*") if path.is_dir() or path.is_symlink()]
    return sorted(folder.name.replace("--", "/") for folder in folders)
