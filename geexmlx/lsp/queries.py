"""What goes with a document into a request: its project, its notebook, and the other open files."""

import os
from dataclasses import dataclass, field
from itertools import islice

from geexmlx.lsp.documents import EditorDocument, EditorDocuments
from geexmlx.lsp.exclusions import is_excluded
from geexmlx.lsp.project_roots import ProjectRoots
from geexmlx.prompts.context.configuration import hides_its_values, kept_to_keys
from geexmlx.settings.values import Settings
from geexmlx.text.textfile import with_lf
from geexmlx.workspace.privacy import Label, is_private

_CONTEXT_FILES = 16


@dataclass(frozen=True)
class Query:
    """A place to make a suggestion for. Its texts have LF line ends."""

    path: str
    language: str | None
    prefix: str
    suffix: str
    context: tuple[tuple[str, str], ...] = field(compare=False)
    project: str | None = None
    revision: int = 0
    """Of the project's index."""
    history: tuple[str, ...] = field(default=(), compare=False)
    origins: tuple[str, ...] = field(default=(), compare=False)
    """The files behind those of its texts that have only a label, such as a cell's notebook."""


def query_for(
    document: EditorDocument,
    prefix: str,
    suffix: str,
    documents: EditorDocuments,
    roots: ProjectRoots,
    settings: Settings,
) -> Query:
    """Editors turn LF into the file's line end themselves, and would double a CR."""
    root = roots.current(document)
    cells = "".join(f"{cell.text.rstrip()}\n\n" for cell in documents.cells_before(document))
    others = documents.others(document) if settings.project_context else []
    informing = (other for other in others if _may_inform(other, document, roots, settings))
    chosen = list(islice(informing, _CONTEXT_FILES))
    labelled = (each for each in (document, *chosen) if isinstance(each.path, Label))
    has_project = settings.project_context and root is not None and os.path.isdir(root)
    return Query(
        document.path,
        document.language.name if document.language else None,
        with_lf(cells + prefix),
        with_lf(suffix),
        tuple((other.path, other.text) for other in chosen),
        str(root) if has_project else None,
        history=() if cells else document.log.history,
        origins=tuple(each.origin for each in labelled if not isinstance(each.origin, Label)),
    )


def _may_inform(
    other: EditorDocument, document: EditorDocument, roots: ProjectRoots, settings: Settings
) -> bool:
    """A file's own privacy is checked later, off the event loop."""
    if not other.may_inform or other.origin == document.origin:
        return False
    if isinstance(other.path, Label) and is_private(other.origin):
        return False
    # Where only the editor knows it for configuration, its keys are not picked out.
    hides_values = hides_its_values(other.language, document.language)
    if hides_values and not kept_to_keys(other.path, other.text, document.language):
        return False
    has_no_place = isinstance(other.origin, Label) or isinstance(document.origin, Label)
    root = roots.remembered(document)
    is_same_project = roots.remembered(other) == root
    if not is_same_project and not (has_no_place and other.language is document.language):
        return False
    return not is_excluded(other, settings, root)
