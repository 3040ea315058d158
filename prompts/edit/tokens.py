"""Splits code into the words and signs by which edits are compared, and restyles names."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from geexmlx.prompts.edit.lines import line_end, line_start
from geexmlx.prompts.language.lexer import State, mask
from geexmlx.prompts.language.table import Language

WORD = re.compile(r"\w+")
_TOKEN = re.compile(r"\w+|\n|\S")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
_DEPTH_CHANGE = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_STRING = re.compile(
    r'""".*?"""'
    r"|'''.*?'''"
    r"|`[^`]*`"
    r'|"(?:\\.|[^"\\\n])*"'
    r"|(?<![&<])'(?:\\.|[^'\\\n])*'",  # after `&` or `<`, it starts one of Rust's lifetimes
    re.DOTALL,
)
_OPENER_REACH = 80  # tokens
_CLOSER_REACH = 400


class Tokens:
    def __init__(self, text: str, language: Language | None = None) -> None:
        self.text = text
        # A page's scripts and a document's examples do not follow the rules of what is around them.
        self.language = None if language and language.kind in ("markup", "prose") else language
        found = list(_TOKEN.finditer(text))
        self.words = [each[0] for each in found]
        self.starts = [*(each.start() for each in found), len(text)]
        self._rarities: dict[str, float] = {}
        self._codes: dict[int, str] = {}
        self._line_codes: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self.words)

    def at(self, index: int) -> str:
        return self.words[index] if 0 <= index < len(self.words) else ""

    def end_before(self, index: int) -> int:
        """Returns the offset at which the token before `index` ends."""
        return self.starts[index - 1] + len(self.words[index - 1]) if index else 0

    @cached_property
    def places(self) -> Mapping[str, list[int]]:
        """The indexes at which each token occurs."""
        places = defaultdict(list)
        for index, word in enumerate(self.words):
            places[word].append(index)
        return dict(places)

    def rarity(self, word: str) -> float:
        """Scores a token: about 1 for a name that occurs once, and near 0 for a line end."""
        if word not in self._rarities:
            size, count = len(self) + 500, len(self.places.get(word, ()))
            rarity = math.log(size / (count + 2)) / math.log(size / 3)
            self._rarities[word] = rarity**2 * (1 if is_word(word) else 0.5)
        return self._rarities[word]

    def opener_of(self, index: int) -> int | None:
        """Returns the index of the bracket that is open just before token `index`.

        Brackets in strings and comments do not count.
        """
        depth = 0
        for at in range(index - 1, max(-1, index - _OPENER_REACH), -1):
            if self.words[at] in _DEPTH_CHANGE and self._is_code(self.starts[at]):
                depth -= _DEPTH_CHANGE[self.words[at]]
            if depth < 0:
                return at
        return None

    def _is_code(self, offset: int) -> bool:
        """Tells whether a sign is outside the strings and comments that start on its line."""
        start = line_start(self.text, offset)
        if start not in self._line_codes:
            self._line_codes[start] = self.masked(self.text[start : line_end(self.text, offset)])
        return self._line_codes[start][offset - start] == self.text[offset]

    def masked(self, text: str) -> str:
        """Masks a text's strings and comments, or only its strings if the language is unknown."""
        if self.language:
            return mask(text, self.language, State()).code
        return _STRING.sub(lambda found: "_" * len(found[0]), text)

    def code_from(self, opener: int) -> str:
        """Returns the text from a bracket on, with its strings and comments masked.

        Lexing starts at the bracket, since the text may be an excerpt that starts in a string.
        """
        if opener not in self._codes:
            last = min(len(self), opener + _CLOSER_REACH)
            self._codes[opener] = self.masked(self.text[self.starts[opener] : self.starts[last]])
        return self._codes[opener]

    def separators(self, opener: int) -> list[int]:
        """Lists the indexes of an opener, the commas directly within it, and its closer.

        Signs in strings and comments do not count. The list is empty if the bracket never closes.
        """
        found, depth = [opener], 0
        code, origin = self.code_from(opener), self.starts[opener]
        for at in range(opener + 1, min(len(self), opener + _CLOSER_REACH)):
            sign = code[self.starts[at] - origin]
            depth += _DEPTH_CHANGE.get(sign, 0)
            if depth < 0:
                return [*found, at]
            if sign == "," and not depth:
                found.append(at)
        return []


def is_word(token: str) -> bool:
    return token[:1].isalnum() or token[:1] == "_"


def parts_of(name: str) -> list[str]:
    """Splits a name of any style into its words, in lower case."""
    return [part.lower() for part in _PART.findall(name)]


def restyled(name: str, old: str, new: str) -> str | None:
    """Replaces the words of `old` in `name` by those of `new`, in the style of `name`.

    Returns None if it lacks them.
    """
    if name == old:
        return new
    found, wanted, fresh = list(_PART.finditer(name)), parts_of(old), parts_of(new)
    parts = [each[0].lower() for each in found]
    starts = [at for at in range(len(parts)) if parts[at : at + len(wanted)] == wanted]
    if not (starts and wanted and fresh) or wanted == fresh:
        return None
    first, last = found[starts[0]], found[starts[0] + len(wanted) - 1]
    if name.isupper():
        middle = "_".join(fresh).upper()
    elif "_" in name.strip("_") or (name.islower() and "_" in new):
        middle = "_".join(fresh)
    else:
        middle = "".join(map(str.capitalize, fresh))
        if first[0].islower():
            middle = fresh[0] + middle[len(fresh[0]) :]
    return name[: first.start()] + middle + name[last.end() :]


def translated(text: str, names: Mapping[str, str]) -> str:
    """Replaces each of `names` in a text, also where it is part of a name or in another style."""

    def translate(found: re.Match[str]) -> str:
        if found[0] in names:
            return names[found[0]]
        styled = (restyled(found[0], old, new) for old, new in names.items() if len(old) > 2)
        return next(filter(None, styled), found[0])

    return WORD.sub(translate, text) if names else text


def renamed(text: str, names: Mapping[str, str]) -> str:
    """Replaces each of `names` in a text, only where it is a whole word."""
    return WORD.sub(lambda found: names.get(found[0], found[0]), text) if names else text
