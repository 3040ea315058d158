"""Proposes edits to a function's calls, after its parameters change or it becomes async."""

import re
from collections.abc import Iterator

from geexmlx.prompts.edit.changes import Change
from geexmlx.prompts.edit.lines import line_start
from geexmlx.prompts.edit.lists import ItemList, list_at
from geexmlx.prompts.edit.proposal import Proposal
from geexmlx.prompts.edit.scopes import opens_parameters
from geexmlx.prompts.edit.steps import Step
from geexmlx.prompts.edit.tokens import WORD, Tokens
from geexmlx.prompts.language.blocks import CONTROL_KEYWORD, FUNCTION_KEYWORD, indented_headers
from geexmlx.scoring.scorer import Features

_MOST_CALLS = 24
_RECEIVER = re.compile(r"&?(?:mut )?self|cls|[*/]")
_ASYNC = re.compile(r"\basync (?:def |function )?(\w+)\(")
_OPENS_FUNCTION = re.compile(
    rf"\b(?:{FUNCTION_KEYWORD}|lambda)\b|=>|^\s*+(?!{CONTROL_KEYWORD})[\w ]+\(.*[{{(]$"
)
_CALLED = re.compile(r"[\w.$]+\(\Z")
_OPTIONAL = re.compile(r"[=?]|\.\.\.|^\*")


def in_callers(step: Step, change: Change, document: Tokens) -> Iterator[Proposal]:
    """Proposes an edit to each call of a function that has gained, lost or reordered parameters."""
    source, name = change.source, change.callee
    opener = source.opener_of(change.first)
    if not name or opener is None or not opens_parameters(source, opener):
        return
    now = Tokens(f"{step.above}{step.new}{step.below}", document.language)
    if now.words[opener - 1 : opener + 1] != [name, "("]:
        return
    old = _parameters(Tokens(source.text, document.language), opener)
    new = _parameters(now, opener)
    if old != new and sorted(old) == sorted(new):
        yield from _reordered(name, [old.index(each) for each in new], step, document)
    if abs(len(old) - len(new)) != 1:
        return
    # Only in Go does a name come before its type with nothing between them.
    is_go = "func" in source.words[max(0, opener - 9) : opener]
    # They go by their names, since Go's `a, b int` gives `a` the type when it loses `b`.
    names = ([_name_of(each, is_name_first=is_go) for each in listed] for listed in (old, new))
    pairs = enumerate(zip(*names, strict=False))
    position = next((at for at, (a, b) in pairs if a != b), min(len(old), len(new)))
    added = new[position] if len(new) > len(old) else None
    argument = _name_of(added, is_name_first=is_go) if added else ""

    for call in _calls(name, document):
        start, given = call.start, call.items
        features: Features = {"dropped_argument": 1, "is_needed": 1}
        dropped = "" if added else _name_of(old[position], is_name_first=is_go)
        if _has_spread(given, document) and (added or dropped not in map(_keyword_of, given)):
            continue
        if added:
            changed = _with(argument, position, given, old)
            nearby = document.text[max(0, start - 1500) : start].rpartition(step.new)[2]
            is_optional = _OPTIONAL.search(added) is not None
            features = {"optional_argument" if is_optional else "new_argument": 1}
            features["has_argument"] = is_in_sight = argument in WORD.findall(nearby)
            features["is_needed"] = is_in_sight and not is_optional
            features["is_place_only"] = not is_in_sight
            if is_optional and not is_in_sight:
                continue
        else:
            changed = _without(dropped, position, given, old)
        if changed is not None:
            yield call.changed_to(changed, features, name)


def awaited(step: Step, document: Tokens) -> Iterator[Proposal]:
    """Proposes `await` at each call of a function that has just become `async`.

    Where the caller cannot wait, the proposal only marks the place.
    """
    found = _ASYNC.search(step.new)
    if not found or "async" in WORD.findall(step.old) or f"{found[1]}(" not in step.old:
        return
    text = document.text
    for arguments in _calls(found[1], document):
        start, end = arguments.start, arguments.end
        call = _CALLED.search(text, line_start(text, start), start)
        if call is None or re.search(r"(?:await|yield|\() *\Z", text[: call.start()][-10:]):
            continue
        is_used_at_once = text.startswith((".", "[", "(", "?.", "!."), end + 1)
        can_wait = _is_in_async_function(text, call.start()) and not is_used_at_once
        features: Features = {"is_needed": can_wait, "is_place_only": not can_wait}
        yield Proposal(call.start(), call.end(), f"await {call[0]}", features, found[1])


def _is_in_async_function(text: str, offset: int) -> bool:
    """Tells whether the innermost function around an offset is `async`. A lambda counts as one."""
    start = line_start(text, offset)
    lines = [*indented_headers(text, start, 0), text[start:offset]]
    innermost = next(filter(_OPENS_FUNCTION.search, reversed(lines)), "")
    return "async" in WORD.findall(innermost)


def _reordered(name: str, order: list[int], step: Step, document: Tokens) -> Iterator[Proposal]:
    """Proposes the new order of arguments for each call.

    A call does not show whether it has been reordered already. Only the steps of its own file can
    tell that, so elsewhere the proposal only marks the place.
    """
    is_own_file = document.text[max(0, step.start) : step.end] == step.new
    features: Features = {"is_needed": is_own_file, "is_place_only": not is_own_file}
    for call in _calls(name, document):
        given = call.items
        is_by_position = not any(map(_keyword_of, given)) and not _has_spread(given, document)
        if len(given) == len(order) and is_by_position:
            yield call.changed_to([given[at] for at in order], features, name)


def _calls(name: str, document: Tokens) -> Iterator[ItemList]:
    """Yields the arguments of each call of `name`."""
    for at in document.places.get(name, [])[:_MOST_CALLS]:
        is_call = document.at(at + 1) == "(" and not opens_parameters(document, at + 1)
        if is_call and (arguments := list_at(document, at + 1)):
            yield arguments


def _with(argument: str, position: int, given: list[str], old: list[str]) -> list[str] | None:
    """Adds an argument to those `given`, or returns None unless the call fits the `old` parameters.

    After a keyword argument, the new one needs a keyword too.
    """
    keywords = [_keyword_of(each) for each in given]
    if not (argument and _fits(given, old)) or argument in keywords:
        return None
    if position > keywords.count(""):
        return [*given, f"{argument}={argument}"] if any(keywords) else None
    is_there = given[position : position + 1] == [argument]
    return None if is_there else [*given[:position], argument, *given[position:]]


def _without(parameter: str, position: int, given: list[str], old: list[str]) -> list[str] | None:
    """Drops a parameter's argument from those `given`, or returns None if it seems to be gone."""
    keywords = [_keyword_of(each) for each in given]
    if parameter in keywords:
        position = keywords.index(parameter)
    elif position >= keywords.count("") or len(given) != len(old):
        return None  # with fewer, it may have been mended already
    return given[:position] + given[position + 1 :]


def _fits(given: list[str], parameters: list[str]) -> bool:
    """Tells whether a call was written for these parameters.

    A shorter list counts only if it has keywords, since otherwise it could fit the new ones.
    """
    has_keywords = any(map(_keyword_of, given))
    return len(given) == len(parameters) or (has_keywords and len(given) < len(parameters))


def _has_spread(given: list[str], document: Tokens) -> bool:
    """Tells whether an argument stands for several, so that positions cannot be counted."""
    may_have_splats = document.language is None or document.language.has_splats
    marks = ("...", "*") if may_have_splats else ("...",)
    return any(each.startswith(marks) or each.endswith("...") for each in given)


def _keyword_of(argument: str) -> str:
    return found[1] if (found := re.match(r"(\w+)=(?![=>])", argument)) else ""


def _name_of(parameter: str, *, is_name_first: bool) -> str:
    words: list[str] = WORD.findall(re.split("[:=]", parameter)[0])
    if not words:
        return ""
    return words[0] if is_name_first else words[-1]


def _parameters(tokens: Tokens, opener: int) -> list[str]:
    listed = list_at(tokens, opener)
    return [each for each in listed.items if not _RECEIVER.fullmatch(each)] if listed else []
