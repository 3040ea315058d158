"""Finds passwords, tokens and private keys in source code, so that they go no further."""

import re
from collections.abc import Iterator

_LONGEST_LINE = 4000
# Looking for these first spares nearly every line the slow pattern.
_CLUES = (
    "akia", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox", "hf_", "sk-",
    "sk_live_", "aiza", "eyj", "://", "passw", "secret", "key", "token",
)  # fmt: skip
_CREDENTIAL = re.compile(
    r"""(AKIA[0-9A-Z]{16})
      | \b((?:gh[pousr]_|github_pat_|glpat-|xox[abp]-|hf_|sk-|sk_live_|AIza)[\w-]{16,})
      | \b(eyJ[\w-]{10,}\.eyJ[\w.-]*)
      | ://[^\s/:@]{1,64}:([^\s/@]{3,64})@
      | (?i:passw(?:or)?d|secret|api[_-]?key|access[_-]?key|private[_-]?key|token)\w{0,20}
        ["']?\s*(?::\s*\w+\s*=|:=|=>|[:=])\s*
        (?:["'`]([^"'`\s]{8,})(?:["'`]|$) | ((?=[\w+/=-]*\d)[\w+/=-]{16,})\s*$)""",
    re.VERBOSE,
)
_PLACEHOLDER = re.compile(r"[A-Z]+(?:_[A-Z]+)+|\$?\{\{?[\w.]+\}\}?|\$[A-Z_]+|<[^<>]*>")
_KEY_MARKER = "PRIVATE KEY-----"
_KEY_BLOCK = re.compile(r"(?s)(?<=PRIVATE KEY-----).{0,16000}?(?=-----END|\Z)")
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/=]{16,}")

Span = tuple[int, int]


def without_credential_lines(text: str) -> str:
    """For another file. One that holds a private key gives nothing."""
    if _KEY_MARKER in text:
        return ""
    lines = {_line_around(text, start) for start, _ in _credentials(text)}
    return _without(text, [(start, end + 1) for start, end in lines])


def blank_credentials(prefix: str, suffix: str) -> tuple[str, str]:
    """For the document itself, whose lines must stay: only the values go."""
    text, cursor = prefix + suffix, len(prefix)
    spans = list(_credentials(text))
    if _KEY_MARKER in text:
        for block in _KEY_BLOCK.finditer(text):
            if "BEGIN" in text[max(0, block.start() - 40) : block.start()]:
                spans += [found.span() for found in _KEY_MATERIAL.finditer(text, *block.span())]
    after = [(max(0, start - cursor), end - cursor) for start, end in spans if end > cursor]
    return _without(prefix, spans), _without(suffix, after)


def _credentials(text: str) -> Iterator[Span]:
    lowered = text.replace("İ", "I").lower()  # the one letter that grows in lower case
    lines = set()
    for clue in _CLUES:
        at = lowered.find(clue)
        while at >= 0:
            lines.add(line := _line_around(text, at))
            at = lowered.find(clue, line[1])
    for start, end in lines:
        for found in _CREDENTIAL.finditer(text, start, end):
            value = found.lastindex or 0
            if not _PLACEHOLDER.fullmatch(found[value]):
                yield found.span(value)


def _line_around(text: str, at: int) -> Span:
    start, end = max(0, at - _LONGEST_LINE), min(len(text), at + _LONGEST_LINE)
    line_end = text.find("\n", at, end)
    return text.rfind("\n", start, at) + 1 or start, end if line_end < 0 else line_end


def _without(text: str, spans: list[Span]) -> str:
    kept, position = [], 0
    for start, end in sorted(spans):
        kept.append(text[position:start])
        position = max(position, end)
    return "".join(kept) + text[position:]
