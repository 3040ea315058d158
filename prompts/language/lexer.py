"""Strings, comments and brackets, for every language, from its comment markers alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from geexmlx.prompts.language.table import Language

CLOSER_OF = {"(": ")", "[": "]", "{": "}"}
_CHARACTER = r"'(?:\\.[^'\n]{0,8}|[^\\'\n])'"
_REGEX_LITERAL = r"(?:(?<=[(,=!])|(?<=[(,=:!&|?] ))/(?![*/ >])(?:\\.|[^\\/\n]){1,200}/"
_NOT_NEWLINE = re.compile(r"[^\n]")
_PEEK = 200


@dataclass(frozen=True)
class State:
    brackets: str = ""
    """Those still open, innermost last."""
    inside: str = ""
    """The marker that opened the string or comment that has not ended."""
    in_comment: bool = False
    strays: int = 0
    """Closers that matched nothing, and strings that a line's end cut off."""

    @property
    def closers(self) -> str:
        return "".join(CLOSER_OF[bracket] for bracket in reversed(self.brackets))


@dataclass(frozen=True)
class Scan:
    state: State
    code: str
    """The text with its comments blanked, and its strings' contents replaced by `_`."""
    exits: tuple[int, ...]
    """Where it closes a bracket or a string that was open before it."""


@dataclass(frozen=True)
class _Grammar:
    opening: re.Pattern[str]
    endings: dict[str, re.Pattern[str]]
    """By opening marker: the rest of the string or comment, with its closing marker as group 1."""
    comments: frozenset[str]


@cache
def _grammar(language: Language | None) -> _Grammar:
    endings = {}
    for quote in language.quotes.split() if language else ['"']:
        escape = "" if language and quote in language.raw_quotes.split() else r"\\.|"
        spans_lines = len(quote) > 1 or quote == "`"
        inner = f"(?!{quote})." if spans_lines else rf"[^{quote}\n]"
        endings[quote] = rf"(?:{escape}{inner})*+({quote})?"
    comments = dict(language.comments) if language else {}
    for opening, closing in comments.items():
        end = re.escape(closing)
        endings[opening] = rf"(?:(?!{end}).)*+({end})?" if closing else r"[^\n]*+((?=\n))?"

    def pattern(marker: str) -> str:  # `$#` in a shell and `a * b` in ABAP start no comment
        return {"#": r"(?<![$\\{])#", "*": r"(?<![^\n])\*"}.get(marker) or re.escape(marker)

    markers = "|".join(map(pattern, sorted(endings, key=len, reverse=True)))
    literals = _REGEX_LITERAL if language and language.has_regex_literals else _CHARACTER
    return _Grammar(
        re.compile(rf"{markers}|[][(){{}}]|{literals}"),
        {marker: re.compile(rest, re.DOTALL) for marker, rest in endings.items()},
        frozenset(comments),
    )


def scan(text: str, language: Language | None, state: State) -> Scan:
    grammar = _grammar(language)
    brackets, inside, strays = list(state.brackets), state.inside, state.strays
    outer, position = len(brackets), 0
    code: list[str] = []
    exits: list[int] = []
    while True:
        if inside:
            rest = grammar.endings[inside].match(text, position)
            assert rest  # every ending can match nothing
            end = rest.end() if rest[1] is None else rest.start(1)
            if inside in grammar.comments:
                code.append(_NOT_NEWLINE.sub(" ", rest[0]))
            else:
                code.append("_" * (end - position) + (rest[1] or ""))
                exits += [end] * (position == 0 and rest[1] is not None)
            position = rest.end()
            if rest[1] is None and not text.startswith("\n", position):
                break
            inside, strays = "", strays + (rest[1] is None)

        if not (found := grammar.opening.search(text, position)):
            break
        token = found[0]
        code.append(text[position : found.start()])
        position = found.end()
        if token in grammar.endings:
            inside = token
            token = " " * len(token) if token in grammar.comments else token
        elif token in CLOSER_OF:
            brackets.append(token)
        elif len(token) > 1:
            token = "_" * len(token)
        elif brackets and CLOSER_OF[brackets[-1]] == token:
            brackets.pop()
            if len(brackets) < outer:
                outer = len(brackets)
                exits.append(found.start())
        else:
            strays += 1
            exits.append(found.start())
        code.append(token)
    after = State("".join(brackets), inside, inside in grammar.comments, strays)
    return Scan(after, "".join(code) + text[position:], tuple(exits))


def indent_of(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


@dataclass(frozen=True)
class Line:
    start: int
    text: str
    code: str
    """Stripped, and masked as in `Scan.code`."""
    before: State
    after: State
    is_whole: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_comment(self) -> bool:
        return not self.code and bool(self.text.strip())


class LineReader:
    """Reads a growing text, lexing each whole line once."""

    def __init__(self, language: Language | None, state: State) -> None:
        self._language = language
        self._state = state
        self._start = 0

    def read(self, text: str) -> Iterator[Line]:
        """The lines that are newly whole, then the unfinished one while it is short."""
        while (end := text.find("\n", self._start)) >= 0:
            line = self._line(text[self._start : end + 1])
            self._start, self._state = end + 1, line.after
            yield line
        if 0 < len(text) - self._start <= _PEEK:
            yield self._line(text[self._start :])

    def _line(self, text: str) -> Line:
        result = scan(text, self._language, self._state)
        bare = text.removesuffix("\n")
        code = result.code[: len(bare)].strip()
        return Line(self._start, bare, code, self._state, result.state, bare != text)
