"""The one place where bytes that people saved become text."""

import codecs
import re
from pathlib import Path

from geexmlx.errors import GeexError

_MARKS = (  # UTF-32's little-endian mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode_text(data: bytes, name: str) -> str:
    """Reads UTF-8, -16 and -32, with or without a mark, and Chinese in GB18030."""
    for encoding, is_certain in _likely_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text and (is_certain or _reads_as_chinese(text)):
            return text.removeprefix("\ufeff")
    if b"\0" in data:
        raise GeexError(f"{name} is a binary file, not text.")
    raise GeexError(f"{name} is not in UTF-8, UTF-16 or GB18030. Save it as UTF-8.")


def _likely_encodings(data: bytes) -> list[tuple[str, bool]]:
    """Each with whether to trust it. The others turn almost any bytes into some text."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return [(encoding, True)]
    start = data[:4096]
    low, high = start[1::2].count(0), start[0::2].count(0)
    if max(low, high) > len(start) // 4 and min(low, high) * 8 < max(low, high):
        return [("utf-16-le" if low > high else "utf-16-be", True)]
    return [("utf-8", True), ("gb18030", False), ("utf-16-le", False), ("utf-16-be", False)]


def _reads_as_chinese(text: str) -> bool:
    """Western and Cyrillic text comes out as rare characters, and Korean as spaced words."""
    runs = re.findall(r"[^\x00-\x7f]+", text[:200_000])
    foreign = "".join(runs)[:2000]
    simplified = [character.encode("gb2312", "ignore") for character in foreign]
    is_spaced = len(re.findall(r"[^\x00-\x7f] (?=[^\x00-\x7f])", text[:200_000])) * 8 > len(foreign)
    if is_spaced and len(foreign) > 3 and all(b"\xb0" <= code < b"\xc9" for code in simplified):
        return False
    common = sum(b"\xa1" <= code < b"\xd8" for code in simplified)
    in_words = "".join(run for run in runs if len(run) > 1)[:2000]
    traditional = sum(b"\xa1" <= c.encode("big5", "ignore") < b"\xc7" for c in in_words)
    return 3 * max(common, traditional) >= 2 * len(foreign) or text.startswith("\ufeff")


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise GeexError(f"Cannot read {path}: {error.strerror}.") from None
    return decode_text(data, str(path))
