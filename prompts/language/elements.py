"""Pairs the tags of HTML and XML, which their grammars let pass unpaired."""

import re

_TAG = re.compile(r"<(/?)([A-Za-z][\w:.-]*+)([^<>]*+)(>?)")
_VOID = frozenset({
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source",
    "track", "wbr",
})  # fmt: skip
_READ_AS_STRINGS = ("script", "style")


def tag_balance(code: str) -> int:
    """The elements that a line of masked code opens, less those that it closes."""
    balance = 0
    for slash, name, attributes, _ in _TAG.findall(code):
        if not (attributes.endswith("/") or name in _VOID or name in _READ_AS_STRINGS):
            balance += -1 if slash else 1
    return balance


def count_unpaired(code: str) -> tuple[int, int]:
    """In masked code: the closing tags that match nothing, and the tags that are left open."""
    opened: list[str] = []
    strays = unclosed = 0
    for slash, name, attributes, end in _TAG.findall(code):
        if not end:
            unclosed += 1
        if attributes.endswith("/") or name in _READ_AS_STRINGS:
            continue
        if not slash:
            opened.append(name)
        elif name in opened[-50:]:
            while (inner := opened.pop()) != name:
                if inner not in _VOID:
                    unclosed += 1
        else:
            strays += 1
    return strays, unclosed + sum(name not in _VOID for name in opened)
