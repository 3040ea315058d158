"""Which documents the user has switched suggestions off for."""

import fnmatch

from geexmlx.lsp.documents import EditorDocument
from geexmlx.prompts.language.lookup import language_named
from geexmlx.settings.values import Settings
from geexmlx.workspace.privacy import is_private


def why_off(document: EditorDocument, settings: Settings) -> str | None:
    if not settings.enabled:
        return "suggestions are switched off"
    if _is_excluded(document, settings):
        return "suggestions are switched off for this language or file"
    return "the file is secret or ignored" if is_private(document.origin) else None


def _is_excluded(document: EditorDocument, settings: Settings) -> bool:
    for name in settings.disabled_languages:
        is_alias = document.language is not None and language_named(name) is document.language
        if is_alias or name.lower() == document.language_id.lower():
            return True
    path = f"/{document.origin.lstrip('/')}"
    patterns = (glob.removeprefix("**/").lstrip("/") for glob in settings.disabled_globs)
    return any(fnmatch.fnmatchcase(path, f"*/{pattern}") for pattern in patterns)
