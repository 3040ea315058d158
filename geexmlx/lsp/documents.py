"""The text of the files that the editor has open.

pygls has a store of its own, but it also ends lines at a form feed or U+2028, which LSP does not.
"""

import itertools
import os
import re
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from urllib.parse import unquote

from lsprotocol.types import Position, TextDocumentContentChangeEvent

from geexmlx.prompts.language.lookup import language_named, language_of_file
from geexmlx.prompts.language.table import Language
from geexmlx.workspace.edit_log import EditLog
from geexmlx.workspace.privacy import Label

_LINE_END = re.compile(r"\r\n?|\n")
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_CLOSED_KEPT = 8
_MOST_OTHERS = 64
_serials = itertools.count()


def width(text: str, encoding: str) -> int:
    codec, unit = _CODECS[encoding]
    return len(text.encode(codec, "surrogatepass")) // unit


def _unquoted(location: str) -> str:
    """The path in what follows a URI's scheme. It need not be UTF-8."""
    return unquote(re.sub(r"^//[^/]*", "", location), errors="surrogateescape")


@dataclass
class EditorDocument:
    uri: str
    language_id: str
    text: str
    encoding: str
    """Of the columns in positions."""
    version: int = 0
    log: EditLog = field(default_factory=EditLog, repr=False)
    is_open: bool = True
    was_edited: bool = False
    serial: int = field(default_factory=lambda: next(_serials))
    """It grows with each document that is opened."""
    _line_starts: list[int] = field(default_factory=lambda: [0], repr=False)
    """As far as they have been looked for."""

    @property
    def path(self) -> str:
        """A buffer that is not a file has only a label."""
        scheme, path = self._location
        if scheme == "file" and path:
            return path
        return Label(PurePosixPath(path).name or "untitled")

    @cached_property
    def origin(self) -> str:
        """The file whose rules it falls under, whatever the scheme: for a cell, its notebook."""
        scheme, path = self._location
        if scheme != "file":
            path = _unquoted(re.split("[?#]", self.uri.partition(":")[2])[0])
        return path if path.startswith("/") else Label(path)

    @property
    def is_cell(self) -> bool:
        return self._location[0] == "vscode-notebook-cell"

    @cached_property
    def may_inform(self) -> bool:
        """Not an old revision, a diff or a file elsewhere, whose rules we cannot be sure of."""
        if self._location[0] in ("file", "untitled") or self.is_cell:
            return True
        is_here = not isinstance(self.origin, Label) and os.path.isfile(self.origin)
        return is_here and self._location[0] == "vscode-remote"

    @cached_property
    def _location(self) -> tuple[str, str]:
        scheme, _, rest = self.uri.partition(":")
        return scheme.lower(), _unquoted(rest)

    @cached_property
    def language(self) -> Language | None:
        return language_named(self.language_id) or language_of_file(self.path)

    def offset(self, position: Position) -> int:
        """A position past the end of its line, or of the text, means that end."""
        starts = self._line_starts
        while len(starts) <= position.line:
            if not (found := _LINE_END.search(self.text, starts[-1])):
                return len(self.text)
            starts.append(found.end())
        start = starts[position.line]
        end = _LINE_END.search(self.text, start)
        line = self.text[start : end.start() if end else None][: position.character]
        count = len(line)
        while (excess := width(line[:count], self.encoding) - position.character) > 0:
            count -= max(1, excess // 4)  # no character is wider than four units
        return start + count

    def line_before(self, position: Position) -> str:
        return self.text[self.offset(Position(position.line, 0)) : self.offset(position)]

    def apply(self, change: TextDocumentContentChangeEvent) -> None:
        start, end = 0, len(self.text)
        if span := getattr(change, "range", None):
            start, end = sorted((self.offset(span.start), self.offset(span.end)))
        self.text = self.text[:start] + change.text + self.text[end:]
        # A line that starts at the edit may have lost its place between a CR and an LF.
        del self._line_starts[max(1, bisect_left(self._line_starts, start)) :]
        self.was_edited = True


class EditorDocuments:
    """In the order of their last use. A few edited files are remembered after they are closed."""

    def __init__(self) -> None:
        self._by_uri: dict[str, EditorDocument] = {}

    def add(self, document: EditorDocument) -> None:
        self._by_uri.pop(document.uri, None)
        self._by_uri[document.uri] = document

    def use(self, uri: str) -> EditorDocument | None:
        document = self._by_uri.get(uri)
        if document is None or not document.is_open:
            return None
        self.add(document)
        return document

    def close(self, uri: str) -> None:
        if document := self._by_uri.get(uri):
            document.is_open, document.log = False, EditLog()
        closed = [document for document in self._by_uri.values() if not document.is_open]
        kept = {document.uri for document in [d for d in closed if d.was_edited][-_CLOSED_KEPT:]}
        for document in closed:
            if document.uri not in kept:
                del self._by_uri[document.uri]

    def all_known(self) -> list[EditorDocument]:
        return list(self._by_uri.values())

    def others(self, current: EditorDocument) -> list[EditorDocument]:
        """The most recent first."""
        recent = (each for each in reversed(self._by_uri.values()) if each is not current)
        return list(itertools.islice(recent, _MOST_OTHERS))

    def cells_before(self, current: EditorDocument) -> list[EditorDocument]:
        """Editors open a notebook's cells from the top down."""
        if not current.is_cell:
            return []
        cells = (each for each in self._by_uri.values() if each.is_cell and each.is_open)
        earlier = [
            cell
            for cell in cells
            if (cell.origin, cell.language_id) == (current.origin, current.language_id)
            and cell.serial < current.serial
        ]
        return sorted(earlier, key=lambda cell: cell.serial)
