"""Proposes edits that a step calls for but is not like, such as dropping a lost name's uses."""

import re
from collections.abc import Iterator
from itertools import islice

from geexmlx.prompts.edit.callers import awaited, in_callers
from geexmlx.prompts.edit.changes import Change
from geexmlx.prompts.edit.exports import exported
from geexmlx.prompts.edit.fields import in_lists_of_fields
from geexmlx.prompts.edit.lines import line_end, line_start
from geexmlx.prompts.edit.proposal import Proposal
from geexmlx.prompts.edit.scopes import declares
from geexmlx.prompts.edit.steps import Step
from geexmlx.prompts.edit.tokens import WORD, Tokens, parts_of, translated
from geexmlx.scoring.scorer import Features

_MOST_PLACES = 24
_LONGEST_LINE = 200
_FEWEST_MOVED = 12  # characters


def consequences_of(step: Step, changes: list[Change], document: Tokens) -> Iterator[Proposal]:
    text = document.text
    for change in changes:
        yield from in_callers(step, change, document)
    yield from awaited(step, document)
    yield from in_lists_of_fields(step, document)
    yield from exported(step, text)
    for name in removed_names(step, text):
        yield from _without(name, step, document)
    if not step.old:
        yield from _where_it_was(step, text)
    if not step.old and step.new.count("\n") == 1:
        line_above = step.above.removesuffix("\n").rpartition("\n")[2]
        yield from _beside_siblings(step, line_above, document, goes_after=True)
        yield from _beside_siblings(step, step.below.partition("\n")[0], document, goes_after=False)


def removed_names(step: Step, text: str) -> list[str]:
    """Lists the names that are still used, though the step deleted their declaration.

    There are none if the step wrote any new word.
    """
    old, new = WORD.findall(step.old), WORD.findall(step.new)
    if set(new) - set(old):
        return []
    gone = [name for name in dict.fromkeys(old) if name not in new and name.isidentifier()][:8]
    first = gone[:1] if not step.new else []  # a field or a constant, however it is declared
    if first == ["import"]:
        first = old[-1:]
    declared = (name for name in gone if name in first or declares(name).search(step.old))
    return [name for name in declared if 0 < len(re.findall(rf"\b{name}\b", text)) < _MOST_PLACES]


def lines_with(pattern: str, text: str) -> Iterator[tuple[int, int]]:
    """Yields the spans of the first lines that match a pattern, apart from very long ones."""
    end = 0
    for found in islice(re.finditer(pattern, text), 4 * _MOST_PLACES):
        if found.start() >= end:
            start = line_start(text, found.start())
            end = line_end(text, found.start())
            if end - start <= _LONGEST_LINE:
                yield start, end


def _is_whole(code: str) -> bool:
    return all(code.count(opener) == code.count(closer) for opener, closer in ("()", "[]", "{}"))


def _without(name: str, step: Step, document: Tokens) -> Iterator[Proposal]:
    """Proposes to delete each list item that is a removed name, or else the line that uses it."""
    text = document.text
    lines = list(lines_with(rf"\b{name}\b", text))
    item = rf"(?:\w+ ?[=:] ?)?(?:\w+\.)?{name}\b"
    in_a_list = re.compile(rf", {item}(?=[,)\]}}\n]| \}})|(?<=[(\[{{ ]){item}, ")
    shared: Features = {
        "uses_left": min(len(lines), 12) / 6,
        "is_declared_still": declares(name).search(text) is not None,
        "was_declared": declares(name).search(step.old) is not None,
    }
    for start, end in lines:
        line = text[start:end]
        code, shorter = document.masked(line), line
        for found in reversed(list(in_a_list.finditer(code))):
            shorter = shorter[: found.start()] + shorter[found.end() :]
        if shorter != line:
            yield Proposal(start, end, shorter, shared | {"orphaned_item": 1})
        elif _is_whole(code) and not code.rstrip().endswith(":"):
            share = len(name) * line.count(name) / len(line.strip())
            yield Proposal(start, end, "", shared | {"orphaned_line": 1, "orphans_share": share})


def _where_it_was(step: Step, text: str) -> Iterator[Proposal]:
    """Proposes to delete the only other copy of the added lines, which the user may be moving."""
    lines = [re.escape(line.strip()) for line in step.new.split("\n") if line.strip()]
    if len(step.new.strip()) < _FEWEST_MOVED:
        return
    copy = re.compile("^" + "".join(rf"[ \t]*{line}\n+?" for line in lines), re.MULTILINE)
    others = [found for found in copy.finditer(text) if not step.start <= found.start() < step.end]
    if len(others) == 1:
        is_near = abs(others[0].start() - step.start) < 1000
        yield Proposal(*others[0].span(), "", {"move": 1, "is_short_move": is_near})


def _beside_siblings(
    step: Step, neighbour: str, document: Tokens, *, goes_after: bool
) -> Iterator[Proposal]:
    """Proposes a twin for each line about the new line's neighbour.

    If `height` was added beside `width`, each line about `width` may want one about `height`.
    """
    text = document.text
    ours, theirs = WORD.findall(step.new), WORD.findall(neighbour)
    new = next((word for word in ours if word not in theirs and word.isidentifier()), "")
    old = next((word for word in theirs if word not in ours and word.isidentifier()), "")
    if not new or len(old) < 3 or not parts_of(old):
        return
    lines = list(lines_with(f"(?i){'_?'.join(parts_of(old))}", text))
    shared: Features = {
        "sibling": 1,
        "goes_after": goes_after,
        "is_twin": translated(neighbour, {old: new}).strip() == step.new.strip(),
        "is_sibling_in_use": len(re.findall(rf"\b{new}\b", text)) > 2,
        "siblings": min(len(lines), 20) / 10,
    }
    for start, end in lines[:_MOST_PLACES]:
        line = text[start:end]
        twin = translated(line, {old: new})
        is_there = twin.strip() in text[max(0, start - 200) : end + 200]
        is_whole = line.endswith("\n") and _is_whole(document.masked(twin))
        if is_whole and line.rstrip() != neighbour and not is_there:
            share = len(old) * line.lower().count(old.lower()) / len(line.strip())
            place = end if goes_after else start
            yield Proposal(place, place, twin, shared | {"siblings_share": share})
