"""Puts a stand-in in each secret's place. Quotes and lines stay, so code stays valid."""

from collections.abc import Iterable

from geexmlx.prompts.credentials.formats import Span, known_forms, places_of
from geexmlx.prompts.credentials.places import telling_places
from geexmlx.prompts.credentials.values import could_be_key
from geexmlx.prompts.language.table import Language

STAND_IN = "REDACTED_VALUE"
"""It is valid in a string, in an address, and with no quotes."""

_MOST_SOUGHT = 64
CUT_REACH = 600
"""How far before a value the text that gives it away can be."""


def find_credentials(text: str, language: Language | None = None) -> list[Span]:
    """In order, and with none overlapping. `language` tells a bare value from a variable."""
    lowered = text.replace("İ", "I").lower()  # the one letter that grows in lower case
    found = {*known_forms(text, lowered), *telling_places(text, lowered, language)}
    spans: list[Span] = []
    for start, end in sorted(found | _copies(text, found)):
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def hide_credentials(text: str, language: Language | None = None) -> str:
    return replaced(text, find_credentials(text, language))


def is_being_typed(span: Span, cursor: int) -> bool:
    return span[0] < cursor <= span[1]


def hide_around_cursor(prefix: str, suffix: str, language: Language | None) -> tuple[str, str]:
    """A value that is being typed stays as it is, since the answer has to continue it."""
    found, cursor = find_credentials(prefix + suffix, language), len(prefix)
    spans = [span for span in found if not is_being_typed(span, cursor)]
    before = [(start, end) for start, end in spans if start < cursor]
    after = [(start - cursor, end - cursor) for start, end in spans if start >= cursor]
    return replaced(prefix, before), replaced(suffix, after)


def hide_after_cut(before: str, text: str, language: Language | None) -> str:
    """Hides those at the start of `text` that the text `before` it, now cut off, gives away."""
    if not before:
        return text
    before = before[-CUT_REACH:]
    spans = find_credentials(before + text[: 2 * CUT_REACH], language)
    near = ((start - len(before), end - len(before)) for start, end in spans)
    return replaced(text, ((start, end) for start, end in near if 0 <= start < CUT_REACH))


def blank_credentials(text: str, language: Language | None) -> str:
    """Every offset stays as it was, for a text that is cut up afterwards."""
    kept, position = [], 0
    for start, end in find_credentials(text, language):
        kept += [text[position:start], "x" * (end - start)]
        position = end
    return "".join(kept) + text[position:]


def replaced(text: str, spans: Iterable[Span]) -> str:
    kept, position = [], 0
    for start, end in spans:
        kept.append(text[position:start])
        position = end
    return STAND_IN.join([*kept, text[position:]])


def _copies(text: str, spans: set[Span]) -> set[Span]:
    """The same values where nothing else gives them away, as whole strings."""
    values = sorted({text[start:end] for start, end in spans})[:_MOST_SOUGHT]
    return {
        (start + 1, start + 1 + len(value))
        for value in filter(could_be_key, values)
        for start in places_of((f'"{value}"', f"'{value}'"), text)
    }
