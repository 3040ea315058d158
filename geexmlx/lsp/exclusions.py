"""Which documents the user has switched suggestions off for."""

from pathlib import Path

from geexmlx.lsp.documents import EditorDocument
from geexmlx.settings.values import Settings
from geexmlx.workspace.privacy import Exclusions, gets_no_suggestions


def why_off(document: EditorDocument, settings: Settings, root: Path | None) -> str | None:
    if not settings.enabled:
        return "suggestions are switched off"
    if is_excluded(document, settings, root):
        return "suggestions are switched off for this language or file"
    return "the file is secret or ignored" if gets_no_suggestions(document.origin) else None


def is_excluded(document: EditorDocument, settings: Settings, root: Path | None) -> bool:
    if document.language_id.lower() in map(str.lower, settings.disabled_languages):
        return True
    exclusions = Exclusions.of(settings)
    if exclusions.cover(document.origin, root, document.language):
        return True
    return exclusions.cover_link(document.origin, root)
