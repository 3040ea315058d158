"""From a user's document and files to a request. This runs where the files are."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path

from geexmlx.api.requests import NOT_STORED, Provenance, Rename, Suggest, require_text
from geexmlx.api.results import Edit
from geexmlx.errors import RequestError
from geexmlx.prompts.cursor.pipeline import line_end
from geexmlx.prompts.edit.places import unfinished_renames
from geexmlx.prompts.edit.steps import steps_between
from geexmlx.prompts.language.lookup import language_of_document
from geexmlx.service.next_edit import EditQuery
from geexmlx.text.line_ends import from_lf_offset, to_lf_offset
from geexmlx.text.textfile import with_lf
from geexmlx.workspace.context import (
    Context,
    ContextReader,
    display_name,
    names_within,
    place_of,
    require_project,
)
from geexmlx.workspace.privacy import Exclusions, StrPath
from geexmlx.workspace.project import Project
from geexmlx.workspace.surveyor import Document, Surveyor

_MOST_VERSIONS = 500
PROGRAM_PATIENCE = 2.0
"""The seconds that a program or a command waits for an index. An editor waits none."""


class DocumentReader:
    """Each front end has its own, since it remembers the text of recent files."""

    def __init__(self, exclusions: Exclusions | None = None, patience: float = 0) -> None:
        self._exclusions = exclusions or Exclusions()
        self._surveyor = Surveyor(self._exclusions, patience)
        self._context = ContextReader()

    def suggest(
        self,
        prefix: str,
        suffix: str = "",
        language: str | None = None,
        path: StrPath | None = None,
        context: Context | None = None,
        project: StrPath | None = None,
        history: Sequence[str] = (),
    ) -> Suggest:
        """Private files are left out here, and a path becomes a name."""
        require_text(prefix=prefix, suffix=suffix, language=language or "")
        newline = line_end(prefix, suffix)
        prefix, suffix = with_lf(prefix.removeprefix("\ufeff")), with_lf(suffix)
        found = language_of_document(prefix, language, path)
        root = None if project is None else require_project(project)
        name = "" if path is None else display_name(path, root)
        saved_as = () if path is None else tuple(names_within(root, path))
        others, places = self._context.read(context, path, found, root)
        document = Document(name, found, prefix, suffix, others, root, saved_as)
        knowledge = self._surveyor.survey(document)
        if history:
            text = prefix + suffix
            renames = unfinished_renames(steps_between(history, text), text, len(prefix))
            knowledge = replace(knowledge, renames=tuple(starmap(Rename, renames.items())))
        files = [place_of(path, root)] if path is not None else []
        for file in dict.fromkeys(snippet.file for snippet in knowledge.shown):
            if file in others:
                files += places[file]
            elif root and file != name:
                files.append(str(root / file))
        provenance = provenance_of(filter(None, files), root, self._exclusions)
        language = found.name if found else None
        return Suggest(prefix, suffix, language, name, newline, knowledge, provenance=provenance)

    def project(self, folder: StrPath) -> Project:
        return self._surveyor.project(require_project(folder))

    def close(self) -> None:
        self._surveyor.forget()
        self._context = ContextReader()


def provenance_of(files: Iterable[str], root: Path | None, exclusions: Exclusions) -> Provenance:
    """The ignore files are consulted later, when a page is about to be written."""
    paths = tuple(dict.fromkeys(files))
    if any(exclusions.may_cover(path, root) for path in paths):
        return NOT_STORED
    return Provenance(paths, str(root) if root else None)


def edit_query(
    text: str,
    cursor: int,
    history: Sequence[str],
    language: str | None,
    path: StrPath | None,
    project: StrPath | None,
) -> EditQuery:
    require_text(text=text, language=language or "")
    if not isinstance(cursor, int) or not 0 <= cursor <= len(text):
        raise RequestError(f"cursor must be an offset from 0 to {len(text)}, not {cursor!r}.")
    found = language_of_document(text, language, path)
    name = "" if path is None else display_name(path, require_project(project) if project else None)
    return EditQuery(with_lf(text), to_lf_offset(text, cursor), _versions(history), found, name)


def placed_in(text: str, edit: Edit) -> Edit:
    """An edit of a query's text, for the document as it was given, with its own line ends."""
    start, end = from_lf_offset(text, edit.start), from_lf_offset(text, edit.end)
    written = edit.text.replace("\n", line_end(text[:start], text[end:]))
    return Edit(start, end, written, edit.confidence)


def _versions(history: Sequence[str]) -> list[str]:
    is_list = isinstance(history, Sequence) and not isinstance(history, str)
    if not is_list or not all(isinstance(version, str) for version in history):
        raise RequestError("history must be a list of the document's earlier texts.")
    return [with_lf(version) for version in history[-_MOST_VERSIONS:]]
