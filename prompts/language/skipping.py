"""Leaves out whole definitions that are far from the cursor, without lexing them.

A blank line and then a word such as `def` or `public` is seldom inside a string or a comment. The
text between two such places with one margin is a run of definitions, and can go.
"""

import re

_NEAR = 1500  # characters; a shorter text is cheap to read whole
_DEFINITION = re.compile(
    r"\n\n([ \t]*+)(?=(?:def|defp|class|async|func|fun|fn|pub|impl|function|export|public|private"
    r"|protected|internal|override|static|struct|local function) [\w(<]|/\*\*|///|@\w+[\n(.]"
    r"|#\[|\(def|(?:it|test|describe)\()"
)


def shorten_above(text: str, *, is_cut: bool) -> str:
    """A text that `is_cut` starts anywhere, so it is made to start at its outermost definition."""
    places = list(_DEFINITION.finditer(text, 0, max(0, len(text) - _NEAR)))
    if not places:
        return text.partition("\n")[2] if is_cut else text
    outermost = min((place[1] for place in places), key=len)
    start = 0
    if is_cut or not outermost:
        start = [place.start(1) for place in places if place[1] == outermost][-1]
    return _without_runs(text, start, [place for place in places if place.start() > start])


def shorten_below(text: str) -> tuple[str, bool]:
    """Also says whether it now ends between two definitions at the top level."""
    places = list(_DEFINITION.finditer(text, _NEAR))
    end = next((place.start(1) for place in places if not place[1]), None)
    near = text[:end]
    shortened = _without_runs(near, 0, [place for place in places if place.end() < len(near)])
    return shortened, end is not None


def _without_runs(text: str, start: int, places: list[re.Match[str]]) -> str:
    """`text` from `start`, less what lies between each two definitions of one block."""
    pieces, index = [], 0
    while index < len(places):
        first = places[index]
        block_end = _end_of_block(text, first.end(), len(first[1]))
        last = index
        for later in range(index + 1, len(places)):
            if places[later].start() >= block_end:
                break
            if places[later][1] == first[1]:
                last = later
        pieces.append(text[start : first.start()])
        start, index = places[last].start(), last + 1
    return "".join(pieces) + text[start:]


def _end_of_block(text: str, position: int, margin: int) -> int:
    if margin == 0:
        return len(text)
    outer = re.compile(rf"\n[ \t]{{0,{margin - 1}}}+\S").search(text, position)
    return outer.start() if outer else len(text)
