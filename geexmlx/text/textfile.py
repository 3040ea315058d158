"""Decodes the files that people save. No other module guesses an encoding."""

import json
from pathlib import Path

from geexmlx.errors import GeexError

MAX_INPUT_BYTES = 64 << 20


def decode_text(data: bytes, name: str) -> str:
    """Decodes source code or other text, and guesses the encoding if it is not Unicode.

    `name` is what an error calls the data.
    """
    if is_unicode(data):
        return decode_unicode(data, name)
    return decode_as(data, likeliest_encoding(data), name)


def read_text(path: Path) -> str:
    return decode_text(input_bytes(path), str(path))


def is_unicode(data: bytes) -> bool:
    """Returns whether the bytes are text in UTF-8, UTF-16 or UTF-32, and so need no guess."""
    try:
        return "\0" not in data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return False


def likeliest_encoding(data: bytes) -> str:
    import chardet  # slow to load, so not at start-up

    return chardet.detect(data, max_bytes=len(data) + 1)["encoding"] or "utf-8"


def decode_unicode(data: bytes, name: str, errors: str = "strict") -> str:
    """Decodes what must be Unicode, such as JSON, TOML or a model's files, without a detector."""
    return decode_as(data, json.detect_encoding(data), name, errors)


def read_unicode(path: Path, errors: str = "strict") -> str:
    return decode_unicode(_bytes_of(path), str(path), errors)


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def input_bytes(path: Path) -> bytes:
    """Reads a file that a user has named, and refuses one that is huge or has no end."""
    data = _bytes_of(path, MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise GeexError(f"{path} has over {MAX_INPUT_BYTES >> 20} MiB. Name a smaller file.")
    return data


def _bytes_of(path: Path, most: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise GeexError(f"Cannot read {path}: {error.strerror}.") from None


def decode_as(data: bytes, encoding: str, name: str, errors: str = "strict") -> str:
    """Decodes the bytes and drops any byte order mark. Binary data raises a `GeexError`."""
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise GeexError(
            f"{name} is binary, or in an encoding that cannot be read: line {line} is not "
            f"{encoding}. Save it as UTF-8."
        ) from None
    if "\0" in text:
        raise GeexError(f"{name} is a binary file, not text.")
    return text.removeprefix("\ufeff")
