"""Decides whether a name that follows no dot exists, can be imported, or may be new."""

import re
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from geexmlx.prompts.edit.lines import line_start
from geexmlx.prompts.language.parser import keywords_of
from geexmlx.prompts.names.brackets import open_bracket
from geexmlx.prompts.names.importing import Home
from geexmlx.prompts.names.symbols import NotReadYet
from geexmlx.workspace.meaning.homes import homes_of
from geexmlx.workspace.meaning.insight import Insight, Spot

_IDENTIFIERS = ("identifier", "type_identifier", "package_identifier")
# There a name is no reference, or belongs to what the grammar does not follow.
_NOT_EXPRESSIONS = re.compile(
    r"import|package|label|^jsx|case_pattern|dotted_name|global|export_spec"
)
_USE = re.compile(r"\.\s*([\w$]*)|[(\[);]")
_TYPE_USE = re.compile(r"[<>,:|\]]|\s+[\w{=|]|\s*\n")
_DECLARES = re.compile(
    r"(?:\b(?:def|class|func|function|interface|enum|record|type|as|for|lambda)|\)) \Z"
)
_JAVA_PACKAGE = re.compile(r"(?:javax?|jakarta|com|org|io|net|cn)\.|(?:[a-z]+\.){2,}[A-Z]")
_SPELT_AS_CLASS = re.compile(r"[A-Z]+[a-z]\w*")
_COMPOUND = re.compile(r"[a-z]+[A-Z]\w*")
_NOT_A_STATEMENT = re.compile(
    r"\s*(?:(?:import|package|from|using)\s|(?:module|requires|exports|opens|provides) [\w. ]*\Z)"
)


@dataclass(frozen=True)
class Verdict:
    is_missing: bool = False
    home: Home | None = None


@dataclass(frozen=True)
class NamesInScope:
    declared: frozenset[str] = frozenset()
    """The names that the document itself declares."""
    in_order: tuple[str, ...] = ()
    """Those and the inherited, package-wide and built-in names, with the keywords, sorted."""
    is_in_function: bool = False

    def starting_with(self, word: str) -> tuple[str, ...]:
        names = self.in_order
        return names[bisect_left(names, word) : bisect_left(names, f"{word}\U0010ffff")]


def names_in_scope(insight: Insight, above: str, line: str, below: str) -> NamesInScope:
    """Finds the names that the cursor's line can use. One parse serves all the line's keys."""

    def find(spot: Spot) -> NamesInScope:
        scope, naming = spot.scope, insight.naming
        blocks = [it for it in scope.around if it.kind != "type" or naming.has_implicit_this]
        names = {each.name for block in blocks for each in block.members}
        declared = frozenset((*names, *scope.source.by_name, naming.this, *naming.builtins))
        others: set[str] = set()
        try:
            for each in _names_from_elsewhere(spot):
                others.update(each)
        except NotReadYet:
            insight.has_lacked = True
        every = declared | others | keywords_of(naming.language)
        kinds = [each.kind for each in scope.around if each.kind != "scope"]
        in_order = tuple(sorted(filter(str.isidentifier, every)))
        return NamesInScope(declared, in_order, kinds[-1:] == ["function"])

    margin = line[: len(line) - len(line.lstrip())]
    return insight.ask(__name__, f"{above}{margin}x", below, find) or NamesInScope()


def _names_from_elsewhere(spot: Spot) -> Iterator[Iterable[str]]:
    """Yields groups of names that need no import, starting with those that need no library."""
    resolver, source = spot.resolver, spot.view.source
    naming = source.naming
    yield resolver.lookup.members(spot.world.package(source)).by_name
    if naming.has_implicit_this and (own := resolver.own_type(spot.scope)):
        yield resolver.members([own]).by_name
    if naming.modules == "java":
        yield spot.world.classes_beside(source)
    elif prelude := spot.world.module(naming.prelude, source):
        symbols = (each for part in prelude.sources for each in part.top.members)
        yield (each.name for each in symbols if each.kind != "import" and each.name[:1] != "_")


def judge_plain_name(found: re.Match[str], whole: str, suffix: str, insight: Insight) -> Verdict:
    """Decides whether a name in a suggestion is missing, needs an import, or may pass.

    `found` is the name in the masked form of `whole`, which is the document up to the suggestion's
    end.
    """
    name, code, start = found[0], found.string, found.start()
    after = code[found.end() : found.end() + 80] + suffix[:80].partition("\n")[0]
    line = code[line_start(code, start) : start]
    use = _USE.match(after)
    is_type = name[0].isupper() and (_TYPE_USE.match(after) or not after.strip())
    is_type = is_type and not re.match(r"\s*(?::?=(?!=)|:)", after)
    is_marker = line.endswith("@")
    if not (use or is_type or is_marker) or _NOT_A_STATEMENT.match(line):
        return Verdict()
    if _DECLARES.search(line) and not (line.endswith(") ") and use and use[0][0] == "."):
        return Verdict()
    if name in keywords_of(insight.naming.language):  # the parse would say so too, but later
        return Verdict()

    def judge(spot: Spot) -> Verdict:
        node = spot.view.root.descendant_for_byte_range(spot.scope.offset, spot.scope.offset + 1)
        if not (spot.view.is_sound and node and node.parent and node.type in _IDENTIFIERS):
            return Verdict()
        if _NOT_EXPRESSIONS.search(node.parent.type) or _is_declared(name, spot):
            return Verdict()
        if spot.resolver.find(name, spot.scope) or not _sees_all_names(name, spot):
            return Verdict()
        if _may_be_declared_later(name, code, start, insight):
            return Verdict()
        if _is_global(name, code[:start], suffix, insight):
            return Verdict()
        homes = homes_of(name, use[1] or "" if use else "", spot, insight)
        if len(homes) == 1 and (name[0].isupper() or is_marker or after[:1] in (".", "(")):
            return Verdict(home=homes[0])
        return Verdict(
            is_missing=not homes and bool(use) and _must_be_declared(name, after, insight)
        )

    return insight.ask((__name__, name), whole, suffix, judge, start) or Verdict()


def _is_declared(name: str, spot: Spot) -> bool:
    """Whether a name is declared anywhere in the blocks around a spot.

    A closure or a loop may use what comes later.
    """
    is_python = spot.view.source.naming.modules == "python"
    blocks = [each for each in spot.scope.around if each.kind != "type" or not is_python]
    if is_python and not blocks:
        blocks = [spot.view.inner]
    inner = (each for block in blocks for each in (block.walk() if is_python else block.members))
    return any(each.name == name for each in inner)


def _sees_all_names(name: str, spot: Spot) -> bool:
    """Whether everything that could declare a name at a spot is known."""
    resolver, source = spot.resolver, spot.view.source
    if source.naming.modules == "java" and _SPELT_AS_CLASS.fullmatch(name):
        return resolver.lookup.sees_all_names(source, only_classes=True)  # seldom inherited
    if source.naming.has_implicit_this:
        for depth, block in enumerate(spot.scope.around, 1):
            own = resolver.own_type(spot.scope.up_to(depth))
            if block.kind == "type" and own and not resolver.members([own]).is_closed:
                return False
    return source.naming.has_open_globals or resolver.lookup.sees_all_names(source)


def _is_global(name: str, above: str, suffix: str, insight: Insight) -> bool:
    """Whether a `global` statement declares a name, or its uses show it to be the runtime's own."""
    if insight.naming.modules == "python":
        sign = re.compile(rf"\bglobal [\w, ]*\b{re.escape(name)}\b")
    elif insight.naming.has_open_globals:
        sign = re.compile(rf"(?<![\w$.]){re.escape(name)}[.(]")
    else:
        return False
    return bool(sign.search(above) or sign.search(suffix))


def _may_be_declared_later(name: str, code: str, start: int, insight: Insight) -> bool:
    """Whether the `for` of a comprehension that is still open may yet declare a name."""
    if insight.naming.modules != "python" or not name.islower():
        return False
    near = max(0, start - 2000)
    bracket = open_bracket(code[near:])
    is_open = bracket is not None and near + bracket < start
    is_called = code.startswith("(", start + len(name))
    return is_open and not is_called and name not in sys.stdlib_module_names


def _must_be_declared(name: str, after: str, insight: Insight) -> bool:
    """Whether a name that was not found is surely missing.

    Without a whole project, or where the runtime has names of its own, it may only be out of sight.
    """
    naming, search = insight.naming, insight.search
    if not search.is_whole or name.startswith("__"):
        return False
    if naming.has_open_globals:
        return naming.modules == "node" and after[0] == "." and bool(_COMPOUND.fullmatch(name))
    if naming.modules == "java":
        is_package = _JAVA_PACKAGE.match(name + after)
        return not (
            is_package
            or name in naming.universal
            or (name[0].isupper() and search.definitions(name))
        )
    return True
