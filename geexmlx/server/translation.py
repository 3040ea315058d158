"""Turns the texts that a client sends into a request. Names from a client never reach the disk."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from geexmlx.api.requests import Raw
from geexmlx.api.service import Service
from geexmlx.prompts.language.lookup import language_of_file
from geexmlx.server.marked import split_marked
from geexmlx.server.state import State
from geexmlx.workspace.privacy import Label
from geexmlx.workspace.reader import Asked

Prompt = str | tuple[int, ...]


def prompt_request(
    state: State,
    client: str,
    prompt: Prompt,
    language: str | None = None,
    *,
    untouched: bool = False,
) -> Raw | Asked:
    """Makes the request for a bare prompt.

    A prompt that is laid out for another model's infill becomes a suggestion, unless it is to be
    left `untouched`.
    """
    marked = split_marked(prompt) if isinstance(prompt, str) and not untouched else None
    if marked is None or all(_is_control(state.service, marker) for marker in marked.markers):
        return Raw(prompt, has_markers=True)
    return cursor_request(
        state,
        client,
        marked.prefix,
        marked.suffix,
        language or marked.language,
        marked.name,
        marked.others,
    )


def cursor_request(
    state: State,
    client: str,
    prefix: str,
    suffix: str,
    language: str | None = None,
    name: str | None = None,
    others: Sequence[tuple[str, str]] = (),
) -> Asked:
    if not language and not language_of_file(name or ""):
        language = _likely_language(prefix, suffix, [other for other, _ in others])
    context = [(Label(other), text) for other, text in others]
    path = Label(name) if name else None
    asked = state.documents.of(client).ask(prefix, suffix, language, path, context)
    is_excerpt = state.excerpts.of(client).is_excerpt(prefix)
    request = replace(asked.request, prefix_start="excerpt" if is_excerpt else "unknown")
    return replace(asked, request=request)


def _is_control(service: Service, marker: str) -> bool:
    return service.tokenize(marker, has_markers=True) != service.tokenize(marker)


def _likely_language(prefix: str, suffix: str, neighbours: list[str]) -> str | None:
    """Guesses the document's language from the names of the files that were sent with it.

    Many clients do not name the current file, but its neighbours are usually of its kind.
    """
    text = prefix[-4000:] + suffix[:4000]
    braces, colons = (len(re.findall(rf"(?m){end}\r?$", text)) for end in ("[{;]", ":"))
    unlikely = ""
    if braces > 2 * colons:
        unlikely = "indentation"
    elif colons > 2 * braces + 1:
        unlikely = "braces"
    found = map(language_of_file, reversed(neighbours))
    names = Counter(each.name for each in found if each and each.blocks != unlikely)
    return next((name for name, _ in names.most_common(1)), None)
