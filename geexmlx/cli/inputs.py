"""Reads what a command is given: its argument, its standard input, and files or folders."""

import os
import select
import stat
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from geexmlx.api.requests import Provenance
from geexmlx.cli.terminal import log
from geexmlx.errors import GeexError, RequestError
from geexmlx.settings.values import Settings
from geexmlx.text.textfile import (
    MAX_INPUT_BYTES,
    decode_as,
    decode_unicode,
    input_bytes,
    is_unicode,
    likeliest_encoding,
    with_lf,
)

if TYPE_CHECKING:
    from geexmlx.prompts.language.table import Language

STANDARD_INPUT = "-"
PIPE_SECONDS = 2.0
"""The wait for a pipe's first byte. A parent process often leaves one open, and never writes."""

_MAX_FOLDER_FILES = 20_000
_LINES_NAMED = 5


@dataclass
class Inputs:
    """Decodes a command's inputs, and remembers which files it has read."""

    settings: Settings
    encoding: str | None = None
    """The encoding of whatever is not in Unicode. With None, it is guessed."""
    paths: dict[Path, int] = field(default_factory=dict)
    """The files that have been read, and when each had last changed."""

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise RequestError(
                f"Unknown encoding {self.encoding!r}. Try gb18030, big5, shift_jis or cp1252."
            ) from None

    def argument(self, argument: str, name: str = "The prompt") -> str:
        """Decodes again a text that Python decoded by the locale, which may not be its encoding."""
        return self._decoded(os.fsencode(argument), name)

    def standard_input(self) -> str:
        """Reads all of standard input, however long that takes."""
        data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1) if sys.stdin else b""
        if len(data) > MAX_INPUT_BYTES:
            raise RequestError(f"Standard input has over {MAX_INPUT_BYTES >> 20} MiB. Send less.")
        return self._decoded(data, "Standard input")

    def piped(self, patience: float = PIPE_SECONDS) -> str:
        """Reads standard input if something arrives within `patience` seconds, or returns ""."""
        try:
            is_device = sys.stdin is None or stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
        except OSError:
            return ""
        if is_device:  # a terminal, or /dev/null
            return ""
        if select.select([sys.stdin], [], [], patience)[0]:
            return self.standard_input()
        if patience:
            log.info(
                "Nothing came on standard input, so it is left out. `--context -` waits for it."
            )
        return ""

    def file(self, path: Path) -> str:
        data = input_bytes(path)
        self.paths[path] = path.stat().st_ctime_ns
        return self._decoded(data, str(path))

    def files(self, paths: Sequence[Path]) -> list[tuple[Path, str]]:
        """Reads each named file, and the source code in each named folder, with LF line ends.

        Private files are left out.
        """
        from geexmlx.workspace.privacy import is_private

        files: dict[Path, str] = {}
        for path in paths:
            if path.is_dir():
                files |= self._folder_files(path)
            elif is_private(path):
                log.info("Left out %s, which is secret or ignored. Pipe it in to use it.", path)
            else:
                files[path.resolve()] = with_lf(self.file(path))
        return list(files.items())

    def provenance(self) -> Provenance:
        """Returns the provenance of a request that is made from all the files read so far."""
        if not self.paths:
            return Provenance()
        from geexmlx.workspace.privacy import Exclusions, project_root
        from geexmlx.workspace.request_maker import provenance_of

        root = project_root(next(iter(self.paths)).resolve())
        files = ((os.path.abspath(path), changed) for path, changed in self.paths.items())
        return provenance_of(files, root, Exclusions.of(self.settings))

    def _folder_files(self, folder: Path) -> dict[Path, str]:
        from geexmlx.prompts.language.lookup import language_of_file
        from geexmlx.workspace.privacy import Exclusions, project_root
        from geexmlx.workspace.walking import MAX_SOURCE_BYTES, source_paths

        files, exclusions = {}, Exclusions.of(self.settings)
        root = project_root(folder.resolve() / "any file") or folder.resolve()
        for path in source_paths(folder.resolve()):
            is_excluded = exclusions.cover(str(path), root, language_of_file(path.name))
            try:
                if not is_excluded and path.stat().st_size <= MAX_SOURCE_BYTES:
                    files[path] = with_lf(self.file(path))
            except (GeexError, OSError) as error:
                log.info("%s It is left out.", error)
            if len(files) > _MAX_FOLDER_FILES:
                raise RequestError(
                    f"{folder} has over {_MAX_FOLDER_FILES:,} source files. "
                    "Name a folder inside it."
                )
        if not files:
            log.info("%s has no source code that may be read.", folder)
        return dict(sorted(files.items()))

    def _decoded(self, data: bytes, name: str) -> str:
        if is_unicode(data):
            return decode_unicode(data, name)
        if self.encoding:
            return decode_as(data, self.encoding, name)
        text = decode_as(data, assumed := likeliest_encoding(data), name)
        log.info("%s is not UTF-8, so it is read as %s. --encoding names another.", name, assumed)
        return text


def without_credentials(text: str, name: object, language: "Language | None" = None) -> str:
    """Returns the text with its credentials redacted, and tells the user of any.

    `name` is what the notice calls the text.
    """
    from geexmlx.prompts.credentials.hiding import find_credentials, replaced

    spans = find_credentials(text, language)
    _report(text, spans, name)
    return replaced(text, spans)


def _report(text: str, spans: Sequence[tuple[int, int]], name: object) -> None:
    if not spans:
        return
    lines = dict.fromkeys(str(text.count("\n", 0, start) + 1) for start, _ in spans[:_LINES_NAMED])
    log.info(
        "Redacted what looks like a credential in %s, on %s %s%s.",
        name,
        "line" if len(lines) == 1 else "lines",
        ", ".join(lines),
        " and more" if len(spans) > _LINES_NAMED else "",
    )


def report_around_cursor(
    prefix: str, suffix: str, name: object, language: "Language | None"
) -> None:
    """Tells the user of the credentials that will be redacted in a document.

    A value that is being typed at the cursor is not redacted, so it is not reported.
    """
    from geexmlx.prompts.credentials.hiding import find_credentials, is_being_typed

    spans = find_credentials(prefix + suffix, language)
    elsewhere = [span for span in spans if not is_being_typed(span, len(prefix))]
    _report(prefix + suffix, elsewhere, name)
