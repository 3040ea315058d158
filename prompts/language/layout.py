"""Reads what the start and the end of a line say about its statement, in any language.

The functions take a line's code: stripped, and with its strings and comments masked.
"""

import re

_CLOSER = (
    r"[]})]|/?>|</|\{[/:]|\\end\b|\{%-? end"
    r"|(?:[Ee]nd(?:if|for|foreach|while|function|module|case|macro)?|END|fi|done|esac)\b(?! *[=.:])"
    r"|until\b(?!.*\bdo$)|(?:Next(?: \w+)?|Loop(?: (?:While|Until) .*)?|Wend)$"
)
_CLAUSE = r"(?:(?i:else|elsif|elseif|catch|when)|elif|except|finally|rescue|ensure|then|do|where)\b"
_CLOSES = re.compile(_CLOSER)
_GOES_ON = re.compile(rf"{_CLOSER}|{_CLAUSE}(?! *=)|\{{$|[.?:,] |\??\.\w|[&|]|<\?")
_OPENING_WORD = re.compile(
    r"\b(?:do|then|begin|else|where|of|in|is|with|repeat|try)$|\bdo \|[^|]*\|$|: [|>][-+]?$"
    r"|^(?:local )?(?:def|function|sub|procedure|macro|module)\b|^\\begin\b|^\{[#%]"
    r"|\bcase(?: [\w.]+)?$|\bcase when\b(?!.*\bend\b)",
    re.IGNORECASE,
)
# Directives as C, Verilog, assemblers and Make spell them. What they enclose is seldom indented.
_CONDITIONAL = re.compile(
    r"^[ \t]*(?:(?P<opening>(?:# *|[`%.])if(?:n?def)?|ifn?(?:eq|def))|(?:# *|[`%.])?endif)\b",
    re.MULTILINE,
)
_AWAITS_OPERAND = ("=", "+", "&&", "||", "\\", "->", "=>", "|>", " ?", " and", " or")
_LABEL = re.compile(r"(?:case|default)\b|\w+:|#")
_ANNOTATION = re.compile(r"@[A-Za-z_][\w.]*(?:\(.*)?$|#\[.*\]$|template\b.*>$")


def closes(code: str) -> bool:
    """Tells whether the line starts by closing something, as `}`, `end` and `</ul>` do."""
    return _CLOSES.match(code) is not None


def goes_on(code: str) -> bool:
    """Tells whether the line is part of the statement above, even if indented no further."""
    return _GOES_ON.match(code) is not None


def is_label(code: str) -> bool:
    """Tells whether the line is like `case 1:`, `public:` or `#if`, which may not be indented."""
    return _LABEL.match(code) is not None


def awaits_more(code: str) -> bool:
    """Tells whether the next line is part of the same statement, however it is indented."""
    return code.endswith(_AWAITS_OPERAND) or _ANNOTATION.match(code) is not None


def may_open(code: str) -> bool:
    """Tells whether a body or an operand may well follow on the next lines."""
    if code.endswith((":", "{", "(", "[", *_AWAITS_OPERAND)):
        return True
    return _OPENING_WORD.search(code[-200:]) is not None


def is_body_of(code: str, header: str) -> bool:
    """Tells whether the line opens the body of the line above, as Pascal's `begin` does."""
    return code.lower() == "begin" and may_open(header)


def open_conditionals(lines: str) -> int:
    """Counts the directives such as `#ifdef` in some lines, less those such as `#endif`."""
    return sum(1 if found["opening"] else -1 for found in _CONDITIONAL.finditer(lines))
