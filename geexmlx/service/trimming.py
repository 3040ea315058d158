"""Cuts a request down to the text that a suggestion can use."""

from dataclasses import replace

from geexmlx.api.requests import Suggest
from geexmlx.prompts.context.credentials import blank_credentials
from geexmlx.prompts.cursor.surroundings import FITTING_REACH, Cursor
from geexmlx.prompts.cursor.window import shorten_prefix
from geexmlx.prompts.language.lookup import require_language


def cursor_of(request: Suggest) -> Cursor:
    language = require_language(request.language) if request.language else None
    return Cursor(request.prefix, request.suffix, language)


def shortened(request: Suggest, prompt_tokens: int) -> Suggest:
    """Without the text that neither a prompt of that size nor fitting can reach."""
    prompt_tokens = min(prompt_tokens, request.prompt_tokens or prompt_tokens)
    prefix, gap = shorten_prefix(request.prefix, prompt_tokens, FITTING_REACH)
    # One character more shows that the text goes on.
    suffix = request.suffix[: max(prompt_tokens, FITTING_REACH) + 1]
    return replace(request, prefix=prefix, suffix=suffix, gap=request.gap + gap)


def trimmed(request: Suggest, prompt_tokens: int) -> Suggest:
    """`shortened`, and without credentials.

    A server's client does this before it sends a request, and a second time changes nothing.
    """
    request = shortened(request, prompt_tokens)
    prefix, suffix = blank_credentials(request.prefix, request.suffix)
    return replace(request, prefix=prefix, suffix=suffix)
