"""What a command is given to read: its argument, its standard input, and files or folders."""

import os
import random
import select
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from geexmlx.cli.terminal import log
from geexmlx.errors import RequestError
from geexmlx.settings.values import Settings
from geexmlx.text.textfile import decode_text, read_text, with_lf

STANDARD_INPUT = "-"
PIPE_SECONDS = 2.0
"""For a pipe's first byte. A parent process often leaves one open, and never writes to it."""

_MAX_INPUT_BYTES = 64 << 20
_MAX_FOLDER_FILES = 20_000


def argument_text(argument: str) -> str:
    return decode_text(os.fsencode(argument), "The prompt")


def standard_input() -> str:
    """All of it, however long that takes."""
    data = sys.stdin.buffer.read(_MAX_INPUT_BYTES + 1) if sys.stdin else b""
    if len(data) > _MAX_INPUT_BYTES:
        raise RequestError(f"Standard input has over {_MAX_INPUT_BYTES >> 20} MiB. Send less.")
    return decode_text(data, "Standard input")


def piped_text(patience: float = PIPE_SECONDS) -> str:
    """Standard input, if the user seems to have sent something there."""
    try:
        is_device = sys.stdin is None or stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
    except OSError:
        return ""
    if is_device:  # a terminal, or /dev/null
        return ""
    if select.select([sys.stdin], [], [], patience)[0]:
        return standard_input()
    if patience:
        log.info("Nothing came on standard input, so it is left out. `--context -` waits for it.")
    return ""


def read_files(paths: Sequence[Path], settings: Settings) -> list[tuple[Path, str]]:
    """Each named file, and the source code in each named folder, with LF line ends."""
    from geexmlx.workspace.privacy import is_private

    files: dict[Path, str] = {}
    for path in paths:
        if path.is_dir():
            files |= _folder_files(path, settings)
        elif is_private(path):
            log.info("Left out %s, which is secret or ignored. Pipe it in to use it.", path)
        else:
            files[path.resolve()] = with_lf(read_text(path))
    return list(files.items())


def _folder_files(folder: Path, settings: Settings) -> dict[Path, str]:
    from geexmlx.workspace.privacy import Exclusions, project_root
    from geexmlx.workspace.walking import source_files

    files, exclusions = {}, Exclusions.of(settings)
    root = project_root(folder.resolve() / "any file") or folder.resolve()
    for file in source_files(folder, random.Random(0)):
        if not exclusions.cover(str(file.path), root, file.language):
            files[file.path] = file.text
        if len(files) > _MAX_FOLDER_FILES:
            raise RequestError(
                f"{folder} has over {_MAX_FOLDER_FILES:,} source files. Name a folder inside it."
            )
    if not files:
        log.info("%s has no source code that may be read.", folder)
    return dict(sorted(files.items()))
