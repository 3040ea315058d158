"""What surrounds the cursor, and whether a text would fit there."""

import re
from functools import cached_property

from geexmlx.prompts.language.lexer import Scan, State, indent_of, scan
from geexmlx.prompts.language.syntax import count_errors, has_grammar
from geexmlx.prompts.language.table import Language
from geexmlx.prompts.language.unfinished import header_endings, next_lines

FITTING_REACH = 65_536
"""Fitting depends on this many characters on each side of the cursor, and on no others."""

_HOPELESS = 1 << 20  # more faults than any text has
_REACH = 8000  # characters looked at on each side, so that a huge file costs no more
_DEFINITION = re.compile(
    r"^([ \t]*)(?:def|class|async|func|fn|pub|impl|function|export|public|private|protected|static"
    r"|struct|interface|type|namespace)\b",
    re.MULTILINE,
)
_BLOCK_OPENING = re.compile(
    r"(?:[{:=]|->|\b(?:do|then|begin|else|where)|\|)$|^(?:local )?(?:def|function)\b"
)
_CLOSERS = re.compile(r"""[\s'"`]*[])][])}\s]*""")
_LONE_BRACE = re.compile(r"[\w)]\n[ \t]*\{\n")
_FINISHED = re.compile(r"""(?!\}? *(?:if|else|for|while|do)\b).*[\w)\]'"`]""")
_AFTER_BLANK_LINE = re.compile(r"(?<=\n\n)([ \t]*)\w")


class Cursor:
    """Line ends are LF here."""

    def __init__(self, prefix: str, suffix: str, language: Language | None) -> None:
        self.language = language
        self.prefix = prefix[-FITTING_REACH:]
        self._before, level = _nearby_before(prefix)
        self._after, self._is_open_ended = _nearby_after(suffix, level)
        before = scan(self._before, language, State())
        self.state = before.state
        self.line_before = self._before.rpartition("\n")[2]
        self.line_after, _, below = self._after.partition("\n")
        self.code_before = before.code[len(self._before) - len(self.line_before) :].strip()
        self.line_above = self._before.rpartition("\n")[0].rstrip().rpartition("\n")[2]
        self.line_below = next(
            (line for line in suffix[:_REACH].split("\n")[1:] if line.strip()), ""
        )
        self._after_without_line = "\n" + below
        self._faults: dict[str, int] = {}

    @property
    def is_python(self) -> bool:
        return self.language is not None and self.language.blocks == "indentation"

    @cached_property
    def spans_lines(self) -> bool:
        """Whether more than one line may belong here."""
        rest = self.line_after.strip()
        if self.state.inside or self.state.brackets.endswith(("(", "[")):
            return False
        if rest:  # between the braces that an editor closed
            return rest.startswith("}") and self.code_before.endswith("{")
        if not self.line_before.strip():
            return True
        opens = self.opens_block(self.code_before)
        return opens and indent_of(self.line_below) <= indent_of(self.line_before)

    def opens_block(self, code: str) -> bool:
        if has_grammar(self.language):
            return code.endswith(":" if self.is_python else "{")
        return _BLOCK_OPENING.search(code) is not None

    def restyle(self, text: str) -> str:
        """`text` indented as the file is, with tabs or with spaces."""
        style = self._indentation
        if style is None or self.state.inside:
            return text

        def convert(found: re.Match[str]) -> str:
            if style == "\t":
                return found[0].expandtabs(4).replace("    ", "\t")
            return found[0].replace("\t", style)

        start = r"(?:^|(?<=\n))" if not self.line_before else r"(?<=\n)"
        return re.sub(start + r"[ \t]+", convert, text)

    @cached_property
    def _indentation(self) -> str | None:
        indents = re.findall(r"^(?:\t| {2,})(?=[ \t]*[^\s*]|\Z)", self._before, re.MULTILINE)
        indents += re.findall(r"\n(\t| {2,})(?=[ \t]*[^\s*])", self._after)
        if not indents:
            return None
        spaces = [indent for indent in indents if indent != "\t"]
        return "\t" if 2 * len(spaces) < len(indents) else min(spaces, key=len)[:4]

    def fits(self, text: str) -> bool:
        """Whether the document is sound with `text`, or no worse if it has faults elsewhere."""
        faults = self.faults(text)
        return faults == 0 or (faults <= self._faults_elsewhere and not self._lacks_opener(text))

    def _lacks_opener(self, text: str) -> bool:
        """The lines below are indented under this one, which opens nothing: the fault is here."""
        if self.line_after.strip() or self.state.inside or "\n" in text.strip():
            return False
        is_deeper = indent_of(self.line_below) > indent_of(self.line_before + text)
        if not (is_deeper and has_grammar(self.language) and re.match(r"\s*\w", self.line_below)):
            return False
        line = scan(self.line_before + text, self.language, State())
        return not line.state.brackets and _FINISHED.fullmatch(line.code.strip()) is not None

    @cached_property
    def _faults_elsewhere(self) -> int:
        if self._is_in_closed_pair:  # the rest of the statement is not the suggestion's to write
            return self._count(self._before + self._after)
        start_of_line = self._before[: len(self._before) - len(self.line_before)]
        without_line = self._count(start_of_line + self._after_without_line)
        return without_line and min(without_line, self._count(self._before + self._after))

    @cached_property
    def _is_in_closed_pair(self) -> bool:
        """As in `for x in range(|)`, where the editor closed the bracket."""
        return _CLOSERS.fullmatch(self.line_after) is not None and not self.spans_lines

    def faults(self, text: str) -> int:
        if text not in self._faults:
            self._faults[text] = self._faults_with(self.restyle(text))
        return self._faults[text]

    def _faults_with(self, text: str) -> int:
        added = scan(text, self.language, self.state)
        if self._orphans_next_line(text, added.code.rstrip(), added.state):
            return _HOPELESS
        line = self._before + text + self.line_after
        below = self._after.removeprefix(self.line_after)
        faults = self._count(line + below)
        for ending in self._endings(text, added):
            faults = faults and min(faults, self._count(line + ending + below))
        return faults

    def _endings(self, text: str, added: Scan) -> list[str]:
        """What the author may yet add after the line that `text` is on."""
        if "\n" in text.strip():
            return []
        rest = scan(self.line_after + "\n", self.language, added.state).state
        if self.language and rest.inside and rest.inside == self.state.inside:
            return [dict(self.language.comments).get(rest.inside, rest.inside)]
        endings = next_lines(self.line_before + text, self.language) if self.language else []
        if self.language and self._is_in_closed_pair:
            return [*endings, *header_endings(self.language)]
        if self.line_after.strip():
            return endings
        closed = len(added.exits) - bool(self.state.inside)
        opened = added.state.closers[: len(rest.brackets) - len(self.state.brackets) + closed]
        if added.code.rstrip().endswith("{") and opened:
            endings += [f"\n{opened}", f"\n{opened};"]
        elif _LONE_BRACE.search(self._before) and re.search(r"[\w)]$", added.code.rstrip()):
            endings.append(" {}")  # in this file, a block's brace goes on the next line
        return endings

    def _orphans_next_line(self, text: str, code: str, state: State) -> bool:
        """A finished statement cannot head the indented lines below. Parsers let that pass."""
        last_line = (self.line_before + text).rpartition("\n")[2]
        if self.line_after.strip() or state.inside or state.brackets.endswith(("(", "[")):
            return False
        if indent_of(self.line_below) <= indent_of(last_line) or not code.strip():
            return False
        if self.is_python:
            is_comment = self.line_below.lstrip().startswith("#")
            return not (state.brackets or is_comment or code.endswith((":", "\\")))
        return has_grammar(self.language) and code.endswith(";") and "case " not in last_line

    def _count(self, document: str) -> int:
        """Where the document goes on beyond what we look at, its brackets are closed for it."""
        if self.language and has_grammar(self.language):
            if self._is_open_ended:
                closers = scan(document, self.language, State()).state.closers
                document += "\n" + closers * (closers.startswith("}") or bool(self._after.strip()))
            return count_errors(document, self.language)
        state = scan(document + "\n", self.language, State()).state
        return state.strays + len(state.brackets) * (not self._is_open_ended)


def _nearby_before(prefix: str) -> tuple[str, int]:
    """The text from the outermost definition within reach, and that definition's indentation."""
    if len(prefix) <= _REACH:
        return prefix, 0
    start = len(prefix) - _REACH
    for pattern in (_DEFINITION, _AFTER_BLANK_LINE):
        if anchors := [
            (len(m[1].expandtabs(4)), -m.start()) for m in pattern.finditer(prefix, start)
        ]:
            level, position = min(anchors)
            return prefix[-position:], level
    return prefix[prefix.find("\n", start) + 1 or start :], 0


def _nearby_after(suffix: str, level: int) -> tuple[str, bool]:
    """The text to the end of that definition, and whether brackets may close beyond it."""
    near = suffix[:_REACH]
    ends = [m.start() for m in _AFTER_BLANK_LINE.finditer(near) if len(m[1].expandtabs(4)) <= level]
    if level and (outer := re.search(rf"\n {{0,{level - 1}}}[^\s#]", near)):
        return near[: min([*ends, outer.start()])], False
    if len(suffix) > _REACH:
        return (near[: ends[-1]], False) if ends else (near[: near.rfind("\n\n") + 1] or near, True)
    return near, not near.strip()
