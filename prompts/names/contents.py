"""Finds what is inside a collection, a tuple or a promise, by the arguments of its type."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

from geexmlx.prompts.names.expressions import Step
from geexmlx.prompts.names.meanings import UNKNOWN, Argument, Meaning, Meanings

_SEQUENCES = {
    "array", "Array", "ReadonlyArray", "list", "List", "ArrayList", "LinkedList", "set", "Set",
    "HashSet", "frozenset", "deque", "tuple", "Sequence", "MutableSequence", "Collection",
    "Iterable", "Iterator", "IterableIterator", "Generator", "AsyncIterable", "AsyncIterator",
    "AsyncGenerator", "dict_keys", "Stream", "Optional",
}  # fmt: skip
_MAPS = {"map", "dict", "Mapping", "MutableMapping", "OrderedDict", "defaultdict", "Record"}
_OF_PAIRS = {"dict_items", "ItemsView", "Map", "ReadonlyMap"}
_AWAITED = {"Promise", "PromiseLike", "Awaitable", "Coroutine", "Future", "Task"}
_SAME_ELEMENTS = ("sorted", "list", "reversed", "tuple", "set", "iter")


class Ancestry(Protocol):
    """The part of `Resolver` that this module calls back."""

    def ancestry(self, meaning: Meaning) -> Iterator[Meaning]: ...

    def after(self, found: Meanings, steps: tuple[Step, ...]) -> Meanings: ...


def made_from(function: str, given: Argument, own: Meanings, types: Ancestry) -> Meanings:
    """Returns what a built-in such as `sorted` makes of a collection, and nothing for others."""

    def element() -> Meanings:
        return types.after(given(), ("each",))

    if function == "enumerate":
        pair = Meaning("instance", "tuple", arguments=(_unknown, element))
        return [Meaning("instance", "Iterator", arguments=(lambda: [pair],))]
    if function not in _SAME_ELEMENTS:
        return []
    results = types.after(own, ("()",))[:1]
    return [replace(each, arguments=(element,)) for each in results if each.kind == "instance"]


def step(meaning: Meaning, step: Step, types: Ancestry) -> Meanings:
    """Returns what comes of awaiting, indexing, unpacking or looping over a value."""
    if step == "await":
        promises = (it for it in types.ancestry(meaning) if it.name in _AWAITED and it.arguments)
        if promise := next(promises, None):
            return promise.arguments[-1]()
        return [meaning]
    if meaning.kind == "type" or re.fullmatch(r"\[[^\[(]*:.*\]", step):  # `Box[int]`, or a slice
        return [meaning]
    index = step.strip("[]")
    if index.isdecimal() and meaning.name == "tuple" and int(index) < len(meaning.arguments):
        return meaning.arguments[int(index)]()
    if step.isdigit():  # Go's `value, ok :=` has the value first
        is_value = step == "0" and meaning.name not in _SEQUENCES and not meaning.arguments
        return [meaning, UNKNOWN] if is_value else [UNKNOWN]
    holder = next((each for each in types.ancestry(meaning) if each.arguments), None)
    if holder is None:
        return [UNKNOWN]
    is_known = holder.name in _SEQUENCES | _MAPS | _OF_PAIRS or holder.name == "dict_values"
    return _inside(holder, step) + [UNKNOWN] * (not is_known or holder is not meaning)


def _inside(holder: Meaning, step: Step) -> Meanings:
    first, last = holder.arguments[0], holder.arguments[-1]
    if step == "entries":
        key = first if holder.name == "map" else _unknown
        return [Meaning("instance", "tuple", arguments=(key, last))]
    if holder.name in _OF_PAIRS:
        return [Meaning("instance", "tuple", arguments=(first, last))]
    if holder.name == "tuple":
        return [each for argument in holder.arguments for each in argument()]
    is_lookup = holder.name in _MAPS and step != "each"
    return last() if is_lookup or holder.name == "dict_values" else first()


def _unknown() -> Meanings:
    return [UNKNOWN]
