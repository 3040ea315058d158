"""Chooses what a suggestion is told about the rest of the project.

Each part depends on as little of the document as it can, since a change in it costs a prefill of
all that follows it in the prompt.
"""

import re
from itertools import pairwise

from geexmlx.api.requests import Hint, Snippet
from geexmlx.prompts.context import mentions
from geexmlx.prompts.context.definitions import signature_in
from geexmlx.prompts.context.pieces import NAME, last_lines
from geexmlx.prompts.context.similar import QUERY_LINES, best_excerpt, recency
from geexmlx.prompts.credentials.hiding import hide_credentials
from geexmlx.workspace.search import Search

_IMPORTED_NAMES = 40
_COMPARED_PIECES = 12
_LEAST_LIKENESS = 0.6  # looser likenesses mislead the model, and the n-grams have them anyway
_SIMILAR_EXCERPTS = 4  # the prompt may have some of them already
_RELATED_PIECES = 40
_LINES_BELOW = 2
_BELOW_WEIGHT = 0.6
_LISTED_CHARACTERS = 300
_SIGNATURE_REACH = 64_000


def imported_definitions(search: Search, imports: tuple[str, ...]) -> tuple[Snippet, ...]:
    """In the order of the imports, so that a new import only adds to the end."""
    found: dict[str, Snippet] = {}
    wanted = [(name, each) for each in imports for name in mentions.imported_names(each)]
    for name, statement in wanted[: 2 * _IMPORTED_NAMES]:
        words, best = mentions.imported_words(statement), 0
        is_relative = re.search(r"""from ['"]?\.""", statement) is not None
        for file, definition in search.definitions(name):
            # A library's name may be the project's too, so the path must agree with the statement.
            agreement = len(set(re.split(r"\W", file)).intersection(words)) + is_relative
            if not definition.is_member and agreement > best:
                best, found[name] = agreement, Snippet(file, definition.outline)
    return tuple(found.values())[:_IMPORTED_NAMES]


def similar_code(search: Search, lines: list[str]) -> tuple[Snippet, ...]:
    """What came after the likes of `lines` elsewhere, the best first."""
    names = recency(lines)
    rarity = {name: search.rarity(name) for name in names}
    excerpts = {}
    for piece in search.pieces(names | _pairs(lines), _COMPARED_PIECES, followed=_COMPARED_PIECES):
        likeness, text = best_excerpt(piece.text, names, rarity)
        if likeness >= _LEAST_LIKENESS:
            excerpts[Snippet(piece.file, text)] = likeness
    return tuple(sorted(excerpts, key=excerpts.__getitem__, reverse=True)[:_SIMILAR_EXCERPTS])


def related_code(search: Search, prefix: str, suffix: str) -> tuple[Snippet, ...]:
    """For the n-grams, which cost no prefill, so this may change at every keystroke."""
    lines = last_lines(prefix, QUERY_LINES)
    below = [line for line in suffix[:1000].split("\n") if NAME.search(line)][:_LINES_BELOW]
    query = {name: _BELOW_WEIGHT for line in below for name in NAME.findall(line)}
    query |= recency(lines) | _pairs(lines)
    found = search.pieces(query, _RELATED_PIECES, followed=_RELATED_PIECES // 4)
    if typed := re.search(r"[^\W\d]\w{2,}\Z", prefix[-80:]):
        starting = search.definitions_starting(typed[0])
        found += [Snippet(file, f"{definition.outline}\n") for file, definition in starting]
    return tuple(found)


def hint_at(search: Search, name: str, prefix: str, suffix: str) -> Hint | None:
    """The names that a module offers, or the signature of what is being called."""
    if importing := mentions.module_being_imported(prefix, suffix):
        return _names_in(search, importing[0], prefix.count("\n", importing[1]))
    module = mentions.module_before_dot(prefix)
    if module and (hint := _names_in(search, module, 0)):
        return hint
    if not (call := mentions.callee(prefix)):
        return None
    called, offset = call
    lines_up = prefix.count("\n", offset)
    document = f"{prefix[max(0, offset - _SIGNATURE_REACH) : offset]}\n{suffix[:_SIGNATURE_REACH]}"
    if signature := signature_in(document, called):
        return Hint(name, hide_credentials(signature), lines_up)
    definitions = search.definitions(called)
    if not prefix.endswith((".", "::", "->"), 0, offset):
        definitions = [each for each in definitions if not each[1].is_member]
    elif len({definition.outline for _, definition in definitions}) > 2:
        return None  # a method that many types have
    return Hint(definitions[0][0], definitions[0][1].outline, lines_up) if definitions else None


def _names_in(search: Search, module: str, lines_up: int) -> Hint | None:
    files = list(search.module(module))
    names = [each.name for _, definitions in files for each in definitions if each.name[0] != "_"]
    if not names:
        return None
    listed = f"{', '.join(dict.fromkeys(names))}, "[:_LISTED_CHARACTERS].rpartition(", ")[0]
    return Hint(files[0][0], listed, lines_up)


def _pairs(lines: list[str]) -> dict[str, float]:
    """The last few pairs of names. A pair can be rare where neither of its names is."""
    names = NAME.findall("\n".join(lines))[-9:]
    pairs = [f"{first} {second}" for first, second in pairwise(names)]
    return {pair: 0.85**distance for distance, pair in enumerate(reversed(pairs))}
