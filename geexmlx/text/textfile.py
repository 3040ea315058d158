"""The one place where bytes that people saved become text."""

import json
from pathlib import Path

from geexmlx.errors import GeexError

# Each further candidate is another way to misread a short comment.
_ENCODINGS = (
    "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be",
    "gb18030", "big5", "cp932", "cp949", "cp1251", "cp1252", "latin-1",
)  # fmt: skip


def decode_text(data: bytes, name: str) -> str:
    """For source code and other files that may be in any encoding."""
    import chardet  # slow to load, so not at start-up

    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, no_match_encoding=None
    )
    return _decoded(data, found["encoding"] or "utf-8", name)


def read_text(path: Path) -> str:
    return decode_text(_bytes_of(path), str(path))


def decode_unicode(data: bytes, name: str, errors: str = "strict") -> str:
    """For JSON, TOML and a model's files, which must be Unicode. It loads no detector."""
    return _decoded(data, json.detect_encoding(data), name, errors)


def read_unicode(path: Path, errors: str = "strict") -> str:
    return decode_unicode(_bytes_of(path), str(path), errors)


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _bytes_of(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise GeexError(f"Cannot read {path}: {error.strerror}.") from None


def _decoded(data: bytes, encoding: str, name: str, errors: str = "strict") -> str:
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError:
        raise GeexError(
            f"{name} is binary, or in an encoding that cannot be read. Save it as UTF-8."
        ) from None
    if "\0" in text:
        raise GeexError(f"{name} is a binary file, not text.")
    return text.removeprefix("\ufeff")
