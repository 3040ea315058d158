"""Tells a request in words from code, and a comment from code that only looks like one."""

import re

_DIRECTIVE = re.compile(
    r"""\#(?: [!\[]
      | (?:include|import|define|undef|if|ifdef|ifndef|elif|elseif|else|endif|pragma|error|warning
          |line|region|endregion|nullable|version|extension|lang|using|load|require|r)\b
      | \s+ (?: (?:include|import) \s* [<"] | pragma\s | (?:else|endif) \s* $
              | (?:define|undef|if|ifdef|ifndef|elif) \s+ (?:[A-Z_0-9!(]{2}|defined|\w+\s*$) ) )""",
    re.VERBOSE,
)
_COMMENT = re.compile(
    r"(?:#+|//+|＃|(?:--|;+|%+)(?= ))(.*)|/\*+(.*?)\*+/|<!--(.*)-->|\(\*(.*)\*\)", re.DOTALL
)
_KEYWORDS = frozenset({
    "abstract", "and", "as", "async", "await", "begin", "bool", "break", "case", "catch", "char",
    "class", "const", "continue", "data", "def", "defmodule", "defn", "del", "do", "double", "echo",
    "elif", "else", "end", "enum", "except", "export", "extends", "extern", "false", "final",
    "finally", "float", "fn", "for", "foreach", "from", "fun", "func", "function", "global", "if",
    "impl", "implements", "import", "in", "include", "int", "interface", "is", "lambda", "let",
    "local", "long", "mod", "module", "mut", "namespace", "new", "not", "null", "object", "or",
    "override", "package", "pass", "pragma", "print", "private", "proc", "program", "protected",
    "pub", "public", "raise", "require", "return", "set", "static", "struct", "sub", "switch",
    "template", "then", "throw", "trait", "true", "try", "type", "typedef", "unsigned", "use",
    "using", "val", "var", "void", "when", "where", "while", "with", "yield",
})  # fmt: skip
_SMALL_WORDS = frozenset({
    "a", "an", "the", "that", "which", "of", "to", "into", "given", "all", "each", "every", "some",
    "two", "this", "these", "its", "it", "should", "please", "how", "by", "me", "my", "are",
    "whether", "between",
})  # fmt: skip
_OPERATOR_WORDS = frozenset({
    "in", "if", "is", "and", "or", "as", "of", "else", "not", "then", "do",
})  # fmt: skip
_UPPER_CASE_STATEMENTS = frozenset({
    "SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP", "WITH", "FROM", "WHERE",
    "RUN", "COPY", "ENV", "WORKDIR", "ARG",
})  # fmt: skip
_STRING = re.compile(r""""[^"]*"|(?<!\w)'[^']*'|`[^`]*`""")
_ASSIGNMENT_OR_CALL = re.compile(r"\s*[\w.]+ *(?:[-+]?=|\(\S*\)[;:]?$)")
_STARTS_AS_CODE = re.compile(r"\s*[\w.\[\]]+ *[-+*/:]?= |\s*[<@\"]|\s*[a-z_]+: \S+$")
_SYNTAX = re.compile(r"[=(){}\[\];<>$@|&*\\\"`]|\w\.$|:$| [-+/%]+ |^\W|^\w+[._:]\w")


def foreign_comment(line: str) -> str | None:
    """The text of `line`, if it is a comment in any common syntax."""
    line = line.strip()
    found = None if _DIRECTIVE.match(line) else _COMMENT.fullmatch(line)
    if found is None:
        return None
    text = next(group for group in found.groups() if group is not None)
    is_glued = re.match(r"#[!-~]", line) and not line.startswith("##")
    if is_glued and not (" " in text and is_prose(text)):
        return None  # a CSS id, a private field, a colour
    return text.strip()


def is_prose(line: str) -> bool:
    line = line[:2000]
    bare = _STRING.sub('""', re.split(r"(?:^|\s)(?:#|//|--|/\*)", line)[0]).rstrip()
    if not bare.strip() or bare.endswith(("{", "}", "(", "[", "=", "\\")):
        return False
    words = bare.split()
    if any(character.isalpha() and character >= "\u2e80" for character in bare):
        is_statement = _ASSIGNMENT_OR_CALL.match(bare) or '"' in bare.replace('""', "")
        return not is_statement and words[0] not in _KEYWORDS and not bare.startswith("<")
    if _STARTS_AS_CODE.match(bare) or bare.count('"') % 2:
        return False
    if words[0] in _UPPER_CASE_STATEMENTS:
        return False
    if not bare.endswith(";") and _has_sentence(words):
        return True
    is_plain = not _SYNTAX.search(bare.removesuffix(".") if len(words) > 1 else bare)
    return is_plain and words[0] not in _KEYWORDS and any(map(str.isalpha, bare))


def _has_sentence(words: list[str]) -> bool:
    """Three plain words in a row, with a small word such as `the` first or in the middle."""
    plain = [word.lower() if re.fullmatch(r"[^\W\d_][\w'-]*[,.?]?", word) else "" for word in words]
    for first, second, third in zip(plain, plain[1:], plain[2:], strict=False):
        if first and second and third and len(third) > 1:
            if second in _SMALL_WORDS and (second != "a" or third not in _OPERATOR_WORDS):
                return first not in ("for", "let", "var", "int") or third not in _OPERATOR_WORDS
            if first in _SMALL_WORDS and not {second, third} & _KEYWORDS:
                return True
    return False
