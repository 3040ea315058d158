"""A rough idea, in any language, of which function a place is in and where a name is declared."""

import re
from functools import cached_property

from geexmlx.prompts.edit.lines import line_start
from geexmlx.prompts.edit.proposal import Features
from geexmlx.prompts.edit.steps import Span, Step
from geexmlx.prompts.edit.tokens import Tokens

_KEYWORD = r"(?:def|fn|fun|func|function)"
_CONTROL = r"(?:if|else|for|while|switch|catch|try|do|return)\b"
_FUNCTION = re.compile(
    rf"^(?P<margin>[ \t]*)(?![\s}}]|{_CONTROL})"
    rf"(?:(?:[\w()]+ ){{0,3}}{_KEYWORD}\b.*|.{{0,200}}(?:\)[\w ,:<>\[\]|]{{0,80}}|=> )\{{)$",
    re.MULTILINE,
)
_STRING = re.compile(r"""(["']).*?\1""")
_PROSE = re.compile(r"""(?:^|\s)(?:#|// )|^\s*\* |["'][^{]*$""")  # a comment, or an open string


def declares(name: str) -> re.Pattern[str]:
    """It is assigned to, follows a word that declares, or is a parameter."""
    return re.compile(
        rf"(?<![.\w]){name}(?:, \w+)*(?:: [\w\[\]<>|., ]+)? :?= "
        rf"|\b(?:{_KEYWORD}|class|type|var|let|const|val|for|as|import) (?:\w+, )?{name}\b"
        rf"|^[ \t]*(?:\w+ ){{0,3}}{_KEYWORD}\b.*(?:\(|, |\) ){name}\b"
        rf"|^(?![ \t]*{_CONTROL})[\w \t<>\[\],]*(?:\([^()\n]*\b{name}(?=[,:)])[^()\n]*"
        rf"|\b{name}\([^()\n]*)\)[\w ,:<>]*(?:=> )?\{{$",
        re.MULTILINE,
    )


def opens_parameters(tokens: Tokens, opener: int) -> bool:
    """Whether a bracket is a function's own, and not a call's."""
    offset = tokens.starts[opener]
    line = tokens.text[tokens.text.rfind("\n", max(0, offset - 300), offset) + 1 : offset]
    if re.fullmatch(_KEYWORD, tokens.at(opener - 2)) or re.fullmatch(r"func \(.*\) \w+", line):
        return True
    if re.match(rf"\s*{_CONTROL}", line) or re.search(r"[^\w\s<>\[\],*&:]", line):
        return False
    marks = tokens.separators(opener)
    after = tokens.text[tokens.starts[marks[-1]] :][:120] if marks else ""
    return re.match(r"\)(?::[^=;\n]*| throws [\w, ]+)?\s*\{", after) is not None


class Scopes:
    def __init__(self, text: str) -> None:
        self.text = text
        self._declared: dict[tuple[str, int, int], bool] = {}

    def around(self, offset: int) -> Span:
        """The innermost function, or else the whole text."""
        holding = (span for span in reversed(self._functions) if span[0] <= offset < span[1])
        return next(holding, (0, len(self.text)))

    def rename_features(self, old: str, new: str, step: Step, place: int) -> Features:
        """`place` is where a use of `old` starts."""
        text, whole = self.text, (0, len(self.text))
        ours, theirs = self.around(step.start), self.around(place)
        is_own = theirs not in (ours, whole) and not theirs[0] <= step.start < theirs[1]
        is_declared_again = is_own and self._is_declared(old, *theirs)
        # A local name counts within its function. A member's or a function's counts everywhere.
        is_shared = re.search(rf"\.{new}\b|\b{new}\(", step.new) is not None
        is_member = text.endswith(".", 0, place) and not text.endswith("..", 0, place)
        start, end = whole if is_shared else ours
        is_reached = is_shared or (start <= place < end and not is_member)

        is_declared = self._is_declared(new, start, end)
        earlier = self._is_declared(old, start, end if is_shared else step.start)
        is_left_behind = is_declared and not earlier and not re.search(rf"\b{new}\b", step.old)
        was_declaration = declares(old).search(step.old) is not None
        line = text[line_start(text, place) : place]
        is_prose = _PROSE.search(_STRING.sub("", line)) is not None
        is_keyword = text.startswith("=", place + len(old)) and line.endswith(("(", ", "))
        is_use = is_reached and not (is_declared_again or is_prose or is_keyword)
        return {
            "is_needed": is_use and is_left_behind and was_declaration,
            "follows_declaration": is_use and is_left_behind,
            "is_out_of_scope": is_declared and not is_reached,
            "is_declared_again": is_declared_again,
            "is_prose": is_prose,
            "is_new_name": not re.search(rf"\b{new}\b", step.above + step.old + step.below),
        }

    def _is_declared(self, name: str, start: int, end: int) -> bool:
        """Remembered, since each use of a name asks the same about the whole text."""
        key = name, start, end
        if key not in self._declared:
            self._declared[key] = declares(name).search(self.text, start, end) is not None
        return self._declared[key]

    @cached_property
    def _functions(self) -> list[Span]:
        spans = []
        for header in _FUNCTION.finditer(self.text):
            ending = re.compile(rf"^[ \t]{{0,{len(header['margin'])}}}[^\s){{#/]", re.MULTILINE)
            after = ending.search(self.text, header.end())
            spans.append((header.start(), after.start() if after else len(self.text) + 1))
        return spans
