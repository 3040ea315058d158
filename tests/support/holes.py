"""Cuts holes in real files, for a "model" that knows what their authors wrote.

Nothing here uses the product's lexer or grammars, so it does not share their mistakes.
"""

import re
from dataclasses import dataclass

from geexmlx.prompts import fit_suggestion

_CLOSER = re.compile(r"[]})]|/?>|</|(?:end|fi|done|esac|else|elif|elsif|except|finally)\b")
_PAIR = re.compile(r"""\((?:[^()"'\n]|\([^()"'\n]*\)|"[^()"\n]*"|'[^()'\n]*')++\)""")
_LONGEST_LINE = 200


@dataclass(frozen=True)
class Hole:
    name: str
    text: str
    start: int
    end: int

    @property
    def removed(self):
        return self.text[self.start : self.end]

    def suggestion(self):
        """The model writes the true remainder of the file."""
        text = self.text
        return fit_suggestion(
            text[: self.start], text[self.end :], text[self.start :], path=self.name
        )

    def fault(self, suggestion):
        if not suggestion.startswith(self.removed.partition("\n")[0].rstrip()):
            return "lost"
        if not "".join(self.removed.split()).startswith("".join(suggestion.split())):
            return "ran on"
        return None

    def __str__(self):
        before, after = self.text[: self.start][-160:], self.text[self.end :][:100]
        return f"{self.name}\n{before}‸«{self.removed[:200]}»{after}"


def _indent(line):
    line = line.expandtabs(4)
    return len(line) - len(line.lstrip())


def _random_place(text, shuffler):
    """Any column of any line with text, and the start and the end of that line."""
    lines = [m for m in re.finditer(r"^.*\S", text, re.MULTILINE) if len(m[0]) <= _LONGEST_LINE]
    if not lines:
        return None
    line = shuffler.choice(lines)
    return shuffler.randrange(line.start(), line.end()), line.start(), line.end()


def rest_of_line(name, text, shuffler):
    place = _random_place(text, shuffler)
    return place and Hole(name, text, place[0], place[2])


def rest_of_statement(name, text, shuffler):
    """The rest of the line, the lines indented under it, and those that close or continue them."""
    if not (place := _random_place(text, shuffler)):
        return None
    cursor, start, end = place
    indent, has_body = _indent(text[start:end]), False
    for line in re.compile(r"(?<=\n).*\S").finditer(text, end):
        is_brace = line[0].strip() == "{" and not has_body and text[end - 1] not in ",;"
        is_closer = is_brace or (has_body and _CLOSER.match(line[0].lstrip()))
        if _indent(line[0]) < indent or (_indent(line[0]) == indent and not is_closer):
            break
        has_body, end = _indent(line[0]) > indent, line.end()
    return Hole(name, text, cursor, end)


def rest_of_brackets(name, text, shuffler):
    """As when the editor has closed the bracket, and the rest of the line is there."""
    pairs = list(_PAIR.finditer(text))
    if not pairs:
        return None
    pair = shuffler.choice(pairs)
    return Hole(name, text, shuffler.randrange(pair.start() + 1, pair.end() - 1), pair.end() - 1)


CUTS = {"statement": rest_of_statement, "line": rest_of_line, "brackets": rest_of_brackets}
