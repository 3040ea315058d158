"""Writes an import into a document, in the place and the style of those that it has."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from geexmlx.prompts.names.brackets import open_bracket
from geexmlx.prompts.names.table import Naming

_PYTHON_IMPORT = re.compile(
    r"^(?:from (\S+) import (\([^)]*\)|.*)|import ([\w.]+).*).*\n", re.MULTILINE
)
_PYTHON_OPENING = re.compile(r"(?: *\n)*(?:[rR]?(?:\"{3}_*\"{3}|'{3}_*'{3}) *\n)?")
_JAVA_IMPORT = re.compile(r"^import (?!static )([\w.*]+);.*\n", re.MULTILINE)
_PACKAGE = re.compile(r"^package .*\n", re.MULTILINE)
_GO_BLOCK = re.compile(r"^import \(\n([^)]*)^\)", re.MULTILINE)
_GO_LINE = re.compile(r'^[ \t]*(?:import )?(?:[\w.]+ )?"([^"\n]*)".*\n', re.MULTILINE)
_SCRIPT_IMPORT = re.compile(r"""^import\b([^;'"]*)(['"])([^'"\n]*)\2(;?).*\n""", re.MULTILINE)
_SCRIPT_OPENING = re.compile(r"""(?:#!.*\n)?(?:(?: *\n)*(['"])_*\1;? *\n)*""")
_PYTHON_DEFINITION = re.compile(r"^(?:(?:def|class|async def)\b|@)", re.MULTILINE)
_LICENCE = re.compile(r"copyright|licen[cs]e|©", re.IGNORECASE)
_ABOUT_THE_FILE = re.compile(  # a shebang, an encoding, a script's needs, or a tool's setting
    r"^#(?:!|.*coding[:=]| ///| ?(?:type|mypy|pyright|ruff|flake8|vim):).*\n", re.MULTILINE
)
_SLASHED_COMMENT = re.compile(r"(?://[^\n]*|/\*.*?\*/[ \t]*)\n", re.DOTALL)
_PRAGMA = re.compile(r"/// *<|@(?:ts-(?:no)?check|jsx|flow|file|\w+-environment)|eslint-disable\s")
_COMMA_AT_END = re.compile(r", *\n")
_STATEMENT = re.compile(r"\n*(?:import|from) ")
_LINE_LENGTH = 100


@dataclass(frozen=True)
class Home:
    """Where a name is imported from."""

    module: str
    taken: str
    """The name that it has there. Empty if the name stands for the whole module."""


@dataclass(frozen=True)
class Insertion:
    offset: int
    text: str


def import_for(
    name: str, home: Home, above: str, code: str, below: str, naming: Naming
) -> Insertion | None:
    """Returns the insertion that imports `name`, or None if an import cannot be written here.

    `above` is the whole lines above the cursor, and `code` is the same, masked. `below` is the
    text that follows them once the suggestion is taken.
    """
    writers: dict[str, Callable[[str, Home, str, str], Insertion | None]]
    writers = {"python": partial(_python, below=below), "java": _java, "go": _go, "node": _script}
    writer = writers.get(naming.modules)
    insertion = writer(name, home, above, code) if writer else None
    if insertion is None or not _STATEMENT.match(insertion.text):
        return insertion
    if open_bracket(code[: insertion.offset]) is not None:
        return None  # the line that it would follow goes on to open something
    return insertion


def _python(name: str, home: Home, above: str, code: str, below: str) -> Insertion:
    head = found.start() if (found := _PYTHON_DEFINITION.search(code)) else len(code)
    imports = list(_PYTHON_IMPORT.finditer(code, 0, head))
    entry = home.taken or home.module
    entry = entry if entry == name else f"{entry} as {name}"
    for each in imports:
        is_plain = each[2] and ";" not in each[2] and not each[2].rstrip().endswith(("*", "\\"))
        has_room = each[0].count("\n") > 1 or len(each[0] + entry) < _LINE_LENGTH
        if home.taken and each[1] == home.module and is_plain and has_room:
            return _into_list(entry, code, *each.span(2))
    line = f"from {home.module} import {entry}\n" if home.taken else f"import {entry}\n"
    if not imports:
        return _first_in_python(line, above, code, below)

    def order(module: str, is_from: bool) -> tuple[int, bool, str]:
        first = module.partition(".")[0]
        group = 0 if first == "__future__" else 1 if first in sys.stdlib_module_names else 2
        return group if first else 3, is_from, module

    own = order(home.module, bool(home.taken))
    placed = [(order(each[1] or each[3], bool(each[1])), each) for each in imports]
    alike = [pair for pair in placed if pair[0][0] == own[0]]
    earlier = [each for key, each in alike or placed if key < own]
    if alike:
        return Insertion(earlier[-1].end() if earlier else alike[0][1].start(), line)
    has_groups = "\n\n" in above[imports[0].start() : imports[-1].end()]
    gap = "\n" if has_groups or len(imports) == 1 else ""
    if earlier:
        return Insertion(earlier[-1].end(), gap + line)
    return Insertion(imports[0].start(), line + gap)


def _first_in_python(line: str, above: str, code: str, below: str) -> Insertion:
    """Places a file's first import, below its header and its docstring."""
    opening = _PYTHON_OPENING.match(code)
    head = above[: opening.end() if opening else 0]
    has_docstring = bool(code[: len(head)].strip())
    if not has_docstring and _PYTHON_DEFINITION.match(code[len(head) :] + below):
        head = _without_definitions_comment(head)
    offset = len(head.rstrip("\n")) + 1 if head.strip() else 0
    is_above_definition = _PYTHON_DEFINITION.match((code[offset:] + below).lstrip())
    return _apart(line, above + below, offset, blank_lines_below=2 if is_above_definition else 1)


def _without_definitions_comment(comments: str) -> str:
    """Cuts off those of a file's opening comments that describe the definition just below them."""
    start = max((blank.end() for blank in re.finditer(r"(?m)^[ \t]*\n", comments)), default=0)
    if _LICENCE.search(comments, start):
        return comments
    end = max((line.end() for line in _ABOUT_THE_FILE.finditer(comments, start)), default=start)
    return comments[:end]


def _java(name: str, home: Home, above: str, code: str) -> Insertion:
    full_name, imports = f"{home.module}.{name}", list(_JAVA_IMPORT.finditer(code))
    line = f"import {full_name};\n"
    if not imports:
        package = _PACKAGE.search(code)
        return _apart(line, above, package.end() if package else _below_header(above, code, 0))
    alike = [each for each in imports if each[1].split(".")[0] == full_name.split(".")[0]]
    earlier = [each for each in alike or imports if each[1] < full_name]
    return Insertion(earlier[-1].end() if earlier else (alike or imports)[0].start(), line)


def _go(name: str, home: Home, above: str, code: str) -> Insertion | None:
    needs_alias = name not in re.split("[/.-]", home.module)
    entry = f'{name} "{home.module}"' if needs_alias else f'"{home.module}"'
    if block := _GO_BLOCK.search(code):
        lines = list(_GO_LINE.finditer(above, *block.span(1)))
        is_standard = "." not in home.module.partition("/")[0]
        alike = [it for it in lines if ("." not in it[1].partition("/")[0]) == is_standard]
        earlier = [each for each in alike if each[1] < home.module]
        if alike:
            return Insertion(earlier[-1].end() if earlier else alike[0].start(), f"\t{entry}\n")
        gap = "\n" if lines else ""
        if is_standard:
            return Insertion(block.start(1), f"\t{entry}\n{gap}")
        return Insertion(block.end(1), f"{gap}\t{entry}\n")
    if singles := list(re.finditer(r"(?m)^import .*\n", code)):
        return Insertion(singles[-1].end(), f"import {entry}\n")
    package = _PACKAGE.search(code)
    return _apart(f"import {entry}\n", above, package.end()) if package else None


def _script(name: str, home: Home, above: str, code: str) -> Insertion | None:
    imports = list(_SCRIPT_IMPORT.finditer(code))
    if not imports and re.search(r"\brequire\(|\bmodule\.exports\b", code):
        return None  # an `import` would not run there
    entry = name if home.taken == name else f"{home.taken} as {name}"
    for each in imports:
        braces = re.search(r"\{[^}]*\}", each[1])
        is_same = above[slice(*each.span(3))] == home.module and not each[1].startswith(" type")
        if is_same and braces and home.taken not in ("", "default"):
            start = each.start(1)
            return _into_list(entry, code, start + braces.start(), start + braces.end())
    padding = "" if any(re.search(r"\{\w", each[1]) for each in imports) else " "
    clause = {"": f"* as {name}", "default": name}.get(home.taken, f"{{{padding}{entry}{padding}}}")
    if imports:
        quote, ending = imports[-1][2], imports[-1][4]
    else:
        quote = "'" if code.count("'") > code.count('"') else '"'
        ending = ";" if ";\n" in code or code.strip().count("\n") < 4 else ""
    line = f"import {clause} from {quote}{home.module}{quote}{ending}\n"
    if imports:
        return Insertion(imports[-1].end(), line)
    opening = _SCRIPT_OPENING.match(code)
    return _apart(line, above, _below_header(above, code, opening.end() if opening else 0))


def _below_header(above: str, code: str, start: int) -> int:
    """Returns the offset below those comments after `start` that are about the whole file.

    A pragma such as `// @ts-nocheck` works only above the first statement.
    """
    first_code = len(code) - len(code[start:].lstrip())
    offset = start
    for comment in _SLASHED_COMMENT.finditer(above, start, first_code):
        stands_apart = above.startswith("\n", comment.end())
        if stands_apart or _LICENCE.search(comment[0]) or _PRAGMA.search(comment[0]):
            offset = comment.end()
    return offset


def _into_list(entry: str, code: str, start: int, end: int) -> Insertion:
    """Adds a name to an import's list, in its sorted place if the list is sorted.

    The list may be in brackets, and on several lines.
    """
    items = list(re.compile(r"[\w$][\w$ ]*?(?= *(?:[,)}\n]|$))").finditer(code, start, end))
    if not items:
        return Insertion(start + 1, entry)
    names = [each[0] for each in items]
    is_sorted = names == sorted(names)
    later = next((each for each in items if each[0] > entry), None) if is_sorted else None
    before_last = code[code.rfind("\n", 0, items[-1].start()) + 1 : items[-1].start()]
    separator = f",\n{before_last}" if before_last.isspace() else ", "
    if later:
        return Insertion(later.start(), entry + separator)
    if before_last.isspace() and (rest := _COMMA_AT_END.match(code, items[-1].end())):
        return Insertion(rest.end(), f"{before_last}{entry},\n")  # a comment stays with its item
    return Insertion(items[-1].end(), separator + entry)


def _apart(line: str, above: str, offset: int, blank_lines_below: int = 1) -> Insertion:
    """Inserts a line with a blank line above it, and with as many below as are missing there."""
    rest = above[offset:]
    missing = max(0, blank_lines_below - (len(rest) - len(rest.lstrip("\n"))))
    return Insertion(offset, ("\n" if offset else "") + line + "\n" * missing)
