"""Suggestions already made, which go on serving while the user types what they say."""

from collections import deque

from geexmlx.api.results import Completion
from geexmlx.lsp.queries import Query
from geexmlx.prompts.language.lexer import State, scan
from geexmlx.prompts.language.lookup import language_named

_REMEMBERED = 64
_COMPARED = 2000  # characters on each side of the cursor
_OPENERS = (":", "{")


class _Entry:
    def __init__(self, query: Query, done: Completion) -> None:
        self.done = done
        self._surroundings = _surroundings(query)
        self._cursor, self._before = len(query.prefix), query.prefix[-_COMPARED:]
        self._suffix_length, self._after = len(query.suffix), query.suffix[:_COMPARED]

    def remainder(self, query: Query) -> str | None:
        """What is left of the suggestion, if the user has only been typing it."""
        text, added = self.done.text, len(query.suffix) - self._suffix_length
        if added < 0 or not 0 <= len(query.prefix) - self._cursor <= len(text):
            return None
        typed = query.prefix[self._cursor :]
        is_same_place = (
            query.prefix.endswith(self._before, 0, self._cursor)
            and query.suffix.startswith(self._after, added)
            and _surroundings(query) == self._surroundings
        )
        if not (is_same_place and text.startswith(typed)):
            return None
        if added:
            return _up_to_closers(typed, text[len(typed) :], query.suffix[:added], query.language)
        may_go_on = self.done.finish_reason != "stop" or text.endswith(_OPENERS)
        return None if typed == text and may_go_on else text[len(typed) :]


def _surroundings(query: Query) -> int:
    return hash((query.path, query.language, query.revision, frozenset(query.context)))


def _up_to_closers(typed: str, rest: str, closers: str, language_name: str | None) -> str | None:
    """The part of `rest` that goes inside the brackets or quotes that the editor closed."""
    language = language_named(language_name or "")
    exits = scan(rest, language, scan(typed, language, State()).state).exits
    if "".join(rest[at] for at in exits[: len(closers)]) != closers:
        return None
    return rest[: exits[0]]


class SuggestionCache:
    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque(maxlen=_REMEMBERED)

    def add(self, query: Query, done: Completion) -> None:
        self._entries.append(_Entry(query, done))

    def clear(self) -> None:
        self._entries.clear()

    def find(self, query: Query, *, finished: bool = False) -> tuple[str, Completion] | None:
        """`finished` passes over what a deadline cut short."""
        for entry in reversed(self._entries):
            if finished and entry.done.finish_reason == "time":
                continue
            if (text := entry.remainder(query)) is not None:
                return text, entry.done
        return None
