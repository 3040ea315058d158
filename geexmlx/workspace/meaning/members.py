"""Finds the members that may follow a dot."""

import re
from dataclasses import dataclass

from geexmlx.prompts.edit.lines import line_start
from geexmlx.prompts.names.expressions import NAME, receiver_before
from geexmlx.prompts.names.meanings import Meanings
from geexmlx.prompts.names.symbols import Source, Symbol
from geexmlx.workspace.meaning.insight import Insight, Spot

REACH = 2000
"""The most characters by which a receiver may start before its dot."""

_NOT_AN_EXPRESSION = re.compile(r"\s*(?:import|package|from|using|namespace)\s")
_TESTED = (
    r"(?:\b(?:is|has|assert|callable|type|getattr)\w*\(\s*|\bin |\bmatch |\btypeof )%s\b"
    r"|%s instanceof\b"
)
_TARGETS = re.compile(r"(?:[\w.$]+(?:, | = ))+")  # as before the last of `a, b = ` or `a = b = `
_ASSIGNED = re.compile(r"[\w.$, ]+=(?![=>])")
_TEST_REACH = 4000


@dataclass(frozen=True)
class MemberList:
    by_name: dict[str, Symbol]
    is_closed: bool
    title: str = ""
    path: str = ""
    """The path of the file that declares the type."""
    own: tuple[Symbol, ...] = ()
    """The members that are declared in that file."""


def receiver_at(code: str, end: int) -> str | None:
    """Returns the expression before the dot that ends at `end` in masked `code`, if any."""
    if _NOT_AN_EXPRESSION.match(code, line_start(code, end)):
        return None
    return receiver_before(code[max(0, end - REACH) : end])


def members_of(
    insight: Insight, receiver: str, prefix: str, suffix: str, at: int | None = None
) -> MemberList | None:
    """Lists the members of a receiver whose dot ends `prefix`, or is just before `at`."""

    def find(spot: Spot) -> MemberList | None:
        meanings = spot.meanings(receiver)
        members, source = spot.resolver.members(meanings), _home_of(meanings)
        usable = {name: it for name, it in members.by_name.items() if _is_usable(it, source, spot)}
        if not usable:
            return None
        # With no project, the document may be only a part of its file.
        is_whole = insight.search.is_whole or bool(source and source.is_library)
        is_closed = members.is_closed and spot.view.is_sound and is_whole
        if is_closed and insight.naming.has_narrowing:
            above = prefix[:at][-_TEST_REACH:]
            is_closed = not re.search(_TESTED.replace("%s", re.escape(receiver)), above)
        usable |= {
            it: Symbol("function", it) for it in insight.naming.universal if it not in usable
        }
        in_source = set(source.top.walk()) if source and source.size < 5000 else set()
        own = tuple(each for each in usable.values() if each in in_source)
        title = next((each.name for each in meanings if each.name), receiver)
        return MemberList(usable, is_closed, title, source.path if source else "", own)

    return insight.ask(("members", receiver), prefix, suffix, find, at)


def written_after(receiver: str, *codes: str) -> set[str]:
    """Returns the members that the code already takes from a receiver. Its author knows best."""
    spelling = re.escape(receiver)  # it comes first in the pattern, which makes the search quick
    pattern = re.compile(rf"{spelling}(?<![\w$.]{spelling})\s*[?!]?\.({NAME})")
    return {name for code in codes for name in pattern.findall(code)}


def may_be_new(insight: Insight, code: str, receiver: str, end: int) -> bool:
    """Whether a statement may be about to give its receiver a new member, at `end`."""
    line = code[line_start(code, end) : end].lstrip()
    is_result = receiver.endswith(")")  # which nobody gives a member to
    if not insight.naming.has_narrowing or is_result or not line.endswith(f"{receiver}."):
        return False
    earlier = line.removesuffix(f"{receiver}.")
    return not earlier or bool(_TARGETS.fullmatch(earlier) and _ASSIGNED.match(code, end))


def _home_of(meanings: Meanings) -> Source | None:
    for meaning in meanings:
        if meaning.module and meaning.module.sources:
            return meaning.module.sources[0]
        if meaning.declarations and meaning.kind != "function":
            return meaning.declarations[0].scope.source
    return None


def _is_usable(member: Symbol, home: Source | None, spot: Spot) -> bool:
    own = spot.view.source
    if member.kind == "parameter" and not own.naming.has_implicit_this:
        return False
    if own.naming.modules == "go":
        is_foreign = home is not None and (home.is_library or home.top.name != own.top.name)
        return member.name[0].isupper() or not is_foreign
    if own.naming.has_implicit_this and "private" in member.modifiers:
        return home is own
    return member.name != "constructor"
