"""Cuts a request down to the text that a suggestion can use."""

from dataclasses import replace

from geexmlx.api.requests import Suggest
from geexmlx.prompts.credentials.hiding import hide_after_cut
from geexmlx.prompts.cursor.surroundings import FITTING_REACH
from geexmlx.prompts.cursor.window import HEAD_REACH, shorten_prefix
from geexmlx.prompts.language.lookup import language_named, require_language
from geexmlx.prompts.language.syntax import Syntax
from geexmlx.service.redaction import hidden_in_document


def new_syntax(language: str | None) -> Syntax:
    """Returns an empty `Syntax`, for a document that has not been parsed before."""
    return Syntax("", require_language(language) if language else None)


def shortened(request: Suggest, prompt_tokens: int) -> Suggest:
    """Cuts off the text that is too far from the cursor for the prompt or for fitting to use."""
    prompt_tokens = min(prompt_tokens, request.prompt_tokens or prompt_tokens)
    prefix, gap = shorten_prefix(request.prefix, prompt_tokens, FITTING_REACH)
    if gap:  # what is cut out may be all that gives a secret away
        before = request.prefix[: HEAD_REACH + gap]
        language = language_named(request.language or "")
        prefix = prefix[:HEAD_REACH] + hide_after_cut(before, prefix[HEAD_REACH:], language)
    # One character more shows that the text goes on.
    suffix = request.suffix[: max(prompt_tokens, FITTING_REACH) + 1]
    return replace(request, prefix=prefix, suffix=suffix, gap=request.gap + gap)


def trimmed(request: Suggest, prompt_tokens: int) -> Suggest:
    """Shortens a request and hides its document's credentials. A second time changes nothing."""
    return hidden_in_document(shortened(request, prompt_tokens))
