"""What goes with a document into a request: its project, its notebook, and the other open files."""

import os
from collections.abc import Iterable
from pathlib import Path

from geexmlx.lsp.documents import EditorDocument, EditorDocuments
from geexmlx.lsp.exclusions import is_excluded
from geexmlx.lsp.suggestion_cache import Query
from geexmlx.settings.values import Settings
from geexmlx.text.textfile import with_lf
from geexmlx.workspace.privacy import Label, is_private, may_be_project, project_root

_CONTEXT_FILES = 16


def root_of(document: EditorDocument, folders: Iterable[Path]) -> Path | None:
    """The innermost of the editor's folders that holds it, or else its Git work tree."""
    if isinstance(document.origin, Label) or "\0" in document.origin:
        return None
    path = Path(document.origin)
    holding = [each for each in folders if path.is_relative_to(each) and may_be_project(each)]
    return max(holding, key=lambda folder: len(folder.parts), default=None) or project_root(path)


def query_for(
    document: EditorDocument,
    prefix: str,
    suffix: str,
    documents: EditorDocuments,
    folders: list[Path],
    settings: Settings,
) -> Query:
    """Editors turn LF into the file's line end themselves, and would double a CR."""
    root = root_of(document, folders)
    cells = "".join(f"{cell.text.rstrip()}\n\n" for cell in documents.cells_before(document))
    context: list[tuple[str, str]] = []
    for other in documents.others(document) if settings.project_context else ():
        if len(context) < _CONTEXT_FILES and _may_inform(other, document, root, folders, settings):
            context.append((other.path, other.text))
    has_project = settings.project_context and root is not None and os.path.isdir(root)
    return Query(
        document.path,
        document.language.name if document.language else None,
        with_lf(cells + prefix),
        with_lf(suffix),
        tuple(context),
        str(root) if has_project else None,
        history=() if cells else document.log.history,
    )


def _may_inform(
    other: EditorDocument,
    document: EditorDocument,
    root: Path | None,
    folders: list[Path],
    settings: Settings,
) -> bool:
    """A file's own privacy is checked later, off the event loop."""
    if other.is_cell and (other.origin == document.origin or is_private(other.origin)):
        return False
    has_no_place = isinstance(other.origin, Label) or isinstance(document.origin, Label)
    is_same_project = root_of(other, folders) == root
    if not is_same_project and not (has_no_place and other.language is document.language):
        return False
    return not is_excluded(other, settings, root)
