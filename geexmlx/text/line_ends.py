"""Offsets between a text as it was given and the same text with LF line ends."""

import re


def to_lf_offset(text: str, offset: int) -> int:
    return offset - text.count("\r\n", 0, offset + 1)


def from_lf_offset(text: str, offset: int) -> int:
    for pair in re.finditer("\r\n", text):
        if pair.start() >= offset:
            break
        offset += 1
    return offset
