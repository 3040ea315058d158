"""What its author may yet add to unfinished code. If that makes it parse, the code is not wrong."""

import re

from geexmlx.prompts.language.syntax import count_errors
from geexmlx.prompts.language.table import Language

_AFTER_A_HEADER = (" {}", ";", " => {}", " = x {}", ": x,")
_AFTER_A_PYTHON_HEADER = (":", " in x:", ": x,")
_AFTER_A_KEYWORD = (
    "", " x", " x;", " X {}", " X x;", "() {}", " x() {}", " class X {}", " = x;", " x = x;",
    " x:", "():", " x():", " x in x:", " in x {}", " := range x {}", " import x", ' from "x"',
    ":\n case 1: pass",
)  # fmt: skip


def header_endings(language: Language) -> tuple[str, ...]:
    """For a line such as `for x in f(y)`, which stops at a bracket."""
    return _AFTER_A_PYTHON_HEADER if language.blocks == "indentation" else _AFTER_A_HEADER


def next_lines(line: str, language: Language) -> list[str]:
    """For a line that cannot stand alone: a decorator, a template's head, an `#if`."""
    code = line.lstrip()
    margin = line.removesuffix(code)
    if re.match(r"@|template\b", code):
        return [f"\n{margin}{definition}" for definition in language.annotated]
    return ["\n#endif"] if re.match(r"# *if", code) else []


def may_start_code(words: str, language: Language) -> bool:
    """Whether bare words such as `public static void` can be the start of a statement."""
    endings = (*_AFTER_A_KEYWORD, *header_endings(language))
    return any(count_errors(words + ending, language) == 0 for ending in endings)
