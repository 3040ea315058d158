"""From a user's document and files to a request. This runs where the files are."""

from dataclasses import replace

from geexmlx.api.requests import Suggest, require_text
from geexmlx.prompts.cursor.snippets import SnippetRanker
from geexmlx.prompts.cursor.surroundings import FITTING_REACH, Cursor
from geexmlx.prompts.cursor.window import shorten_prefix
from geexmlx.prompts.language.lookup import language_of_document, require_language
from geexmlx.text.textfile import with_lf
from geexmlx.workspace.context import Context, display_name, read_context
from geexmlx.workspace.privacy import StrPath


class DocumentReader:
    """Each front end has its own, since it remembers the text of recent files."""

    def __init__(self) -> None:
        self._ranker = SnippetRanker()

    def suggest(
        self,
        prefix: str,
        suffix: str = "",
        language: str | None = None,
        path: StrPath | None = None,
        context: Context | None = None,
    ) -> Suggest:
        """Private files are left out here, and a path becomes a name."""
        require_text(prefix=prefix, suffix=suffix, language=language or "")
        newline = "\r\n" if "\r\n" in prefix[-4000:] + suffix[:4000] else "\n"
        prefix, suffix = with_lf(prefix.removeprefix("\ufeff")), with_lf(suffix)
        found = language_of_document(prefix, language, path)
        if path is not None:
            name = display_name(path)
        else:
            name = f"untitled{found.files[0] if found else ''}"
        snippets, size = self._ranker.rank(read_context(context, path), prefix, suffix)
        return Suggest(prefix, suffix, found.name if found else None, name, newline, snippets, size)

    def forget(self) -> None:
        self._ranker.forget()


def cursor_of(request: Suggest) -> Cursor:
    language = require_language(request.language) if request.language else None
    return Cursor(request.prefix, request.suffix, language)


def shortened(request: Suggest, prompt_tokens: int) -> Suggest:
    """Without the text that neither a prompt of that size nor the fitting can reach."""
    prefix, gap = shorten_prefix(request.prefix, prompt_tokens, FITTING_REACH)
    # One character more shows that the text goes on.
    suffix = request.suffix[: max(prompt_tokens, FITTING_REACH) + 1]
    return replace(request, prefix=prefix, suffix=suffix, gap=request.gap + gap)
