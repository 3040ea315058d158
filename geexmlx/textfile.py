"""The one place where bytes that people saved become text."""

import codecs
import json
from pathlib import Path
from typing import Any

from geexmlx.errors import GeexError, ModelError

_MARKS = (  # UTF-32's little-endian mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LFS_POINTER = b"version https://git-lfs"


def decode_text(data: bytes, name: str) -> str:
    """Reads UTF-8, -16 and -32, with or without a mark, and Chinese in GB18030."""
    for encoding in _likely_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text and (encoding != "gb18030" or _reads_as_chinese(text)):
            return text.removeprefix("\ufeff")
    if b"\0" in data:
        raise GeexError(f"{name} is a binary file, not text.")
    raise GeexError(f"{name} is not in UTF-8, UTF-16 or GB18030. Save it as UTF-8.")


def _likely_encodings(data: bytes) -> list[str]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return [encoding]
    start = data[:4096]
    low, high = start[1::2].count(0), start[0::2].count(0)
    if max(low, high) > len(start) // 4 and min(low, high) * 8 < max(low, high):
        return ["utf-16-le" if low > high else "utf-16-be"]
    return ["utf-8", "gb18030"]


def _reads_as_chinese(text: str) -> bool:
    """Latin-1 often decodes as GB18030 too, but into rare characters outside GB2312."""
    foreign = len(text) - len(text.encode("ascii", "ignore"))
    rare = text.encode("gb2312", "replace").count(b"?") - text.count("?")
    return rare * 2 < foreign or text.startswith("\ufeff")


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise GeexError(f"Cannot read {path}: {error.strerror}.") from None
    return decode_text(data, str(path))


def require_model_file(path: Path) -> None:
    """Refuses a file that is absent, or that Git left as a pointer."""
    try:
        with path.open("rb") as file:
            start = file.read(len(_LFS_POINTER))
    except FileNotFoundError:
        raise ModelError(f"{path} is missing. Download the model's files again.") from None
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    if start == _LFS_POINTER:
        raise ModelError(
            f"{path} is a Git LFS pointer, not the file itself. "
            f"Run `git lfs pull` in {path.parent}."
        )


def read_json(path: Path, *, optional: bool = False) -> dict[str, Any]:
    """One of a model's JSON files. An absent optional one is empty."""
    if optional and not path.exists():
        return {}
    require_model_file(path)
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is not valid JSON ({error}). Download it again.") from None
    if not isinstance(content, dict):
        raise ModelError(f"{path} does not hold a JSON object. Download it again.")
    return content
