"""What the start and the end of a line say about its statement, in any language.

The functions take a line's code: stripped, and with its strings and comments masked.
"""

import re

_CLOSER = (
    r"[]})]|/?>|</|\{[/:]|\\end\b|\{%-? end"
    r"|(?:[Ee]nd(?:if|for|foreach|while|function|module|case|macro)?|END|fi|done|esac)\b(?! *[=.:])"
    r"|until\b(?!.*\bdo$)|(?:Next(?: \w+)?|Loop(?: (?:While|Until) .*)?|Wend)$"
)
_CLAUSE = r"(?:(?i:else|elsif|elseif|catch)|elif|except|finally|rescue|ensure|when|then|do|where)\b"
_CLOSES = re.compile(_CLOSER)
_GOES_ON = re.compile(rf"{_CLOSER}|{_CLAUSE}(?! *=)|\{{$|[.?:,] |\??\.\w|[&|]|<\?")
_OPENING_WORD = re.compile(
    r"\b(?:do|then|begin|else|where|of|in|is|with|repeat|try)$|\bdo \|[^|]*\|$|: [|>][-+]?$"
    r"|^(?:local )?(?:def|function|sub|macro|module)\b|^\\begin\b|^\{[#%]",
    re.IGNORECASE,
)
_AWAITS_OPERAND = ("=", "+", "&&", "||", "\\", "->", "=>", "|>", " ?", " and", " or")
_LABEL = re.compile(r"(?:case|default)\b|\w+:|#")
_ANNOTATION = re.compile(r"@[A-Za-z_][\w.]*(?:\(.*)?$|#\[.*\]$|template\b.*>$")


def closes(code: str) -> bool:
    """As `}`, `end` or `</ul>` does."""
    return _CLOSES.match(code) is not None


def goes_on(code: str) -> bool:
    """Whether it is part of the statement above, though it may be indented no further."""
    return _GOES_ON.match(code) is not None


def is_label(code: str) -> bool:
    """As `case 1:`, `public:` and `#if` are, which some styles do not indent in their block."""
    return _LABEL.match(code) is not None


def is_annotation(code: str) -> bool:
    return _ANNOTATION.match(code) is not None


def awaits_more(code: str) -> bool:
    """Whether the next line is part of the same statement, however it is indented."""
    return code.endswith(_AWAITS_OPERAND) or is_annotation(code)


def may_open(code: str) -> bool:
    """Whether a body or an operand may well follow on the next lines."""
    if code.endswith((":", "{", "(", "[", *_AWAITS_OPERAND)):
        return True
    return _OPENING_WORD.search(code[-200:]) is not None
