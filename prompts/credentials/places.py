"""Secrets that their place gives away: after a name, or among the arguments of a sign-in.

This goes by patterns and not by a parser, since it must also work on excerpts, diffs and chats.
"""

import re
from collections.abc import Iterator

from geexmlx.prompts.credentials.formats import Span, places_of
from geexmlx.prompts.credentials.names import CLUES, Check, check_for
from geexmlx.prompts.credentials.values import could_be_key, could_be_password, is_random
from geexmlx.prompts.language.table import Language

_REACH = 300  # characters of a line before a name
_JUDGED = 200  # characters of a bare value, which may run on over many more names
_NAME = re.compile(r"[\w.-]{0,80}")

_STRING = r"""
    [A-Za-z@]{0,2} (?P<escape>\\?) (?P<quote>"{3}|'{3}|["'`])
    (?P<value>(?:(?!(?P=quote))[^\\\n]|\\[^"'\n]){1,4096}+) (?:(?P=escape)(?P=quote)|$)
"""
_NAMED_STRING = re.compile(
    rf"""
    (?P<is_quoted>\\?["'`])? [])]?
    (?: (?:\[\w*\] | [?!]?[ ]?:[ ]?[\w&<>\[\]'|?. ]{{1,40}}? | [ ][\w\[\]*.]{{1,20}})?    # a type
        [ \t]*(?:={{1,3}}|:=|=>|!==?|:|<-|\?\?=?|\|\|=?|\bor\b)
      | (?P<comma>,)
      | (?P<call>\()
      | [ ]+value=                                           # XML
      | \n[ ]+value:                                         # Kubernetes
      | (?P<space>[ \t])
    )
    [\s\\(]{{0,80}}?
    (?:(?:new[ ])?(?:\[\]byte|String|Some|Buffer|Secret\w*|bytes)(?:(?:::|\.)\w+)?\()?
    {_STRING}
    """,
    re.VERBOSE | re.MULTILINE,
)
_NAMED_WORD = re.compile(
    r"""
    (?P<link>[ \t]*[:=][ \t]*|>|[ ]is:?[ ]|[ ]|\n[ ]+value:[ ])
    (?P<value>[^\s"'`;,&<>()\[\]{}\\$*!|%@=:\#][^\s"'`;,&<>()\[\]{}\\]{0,4096}+)(?![(\[])
    """,
    re.VERBOSE,
)
_TAKES_NAME_AND_VALUE = re.compile(
    r"""(?:get|set|put|add|define|env|fetch|header)\w*\(\s*["']\Z""", re.IGNORECASE
)
_SQL_PASSWORD = re.compile(r"identified(?: with \w+)? by '([^'\n]+)'")
_LINE_OPENING = re.compile(r"[\s+-]*(?:export |set |env |arg )?", re.IGNORECASE)
_TOKEN_CHARACTERS = re.compile(r"[\w+/=-]+")

_SIGN_INS = ("auth", "credential", "login", "connect", "pdo")
_SIGN_IN = re.compile(
    r"(?:auth ?= ?|auth|authenticat\w+|authenticationtoken|credentials?|login|connect|connection"
    r"|pdo)\(([^()]{1,400})\)"
)
_KEY_TAKERS = ("hmac", "fernet", "keyspec", "jwt.", "twilio")
_KEY_TAKER = re.compile(r"(?:hmac(?:\.new)?|fernet|keyspec|jwt\.\w+|twilio)\(([^()]{1,400})")
_ARGUMENT = re.compile(r"""(["'`])([^\s"'`\\]+)\1""")


def telling_places(text: str, lowered: str, language: Language | None) -> Iterator[Span]:
    for start, end in _names_with_a_clue(text, lowered):
        if found := _SQL_PASSWORD.match(lowered, start):
            if could_be_password(text[found.start(1) : found.end(1)]):
                yield found.span(1)
        elif check := check_for(text[start:end]):
            before = text[max(0, start - _REACH) : start].rpartition("\n")[2]
            name = text[start:end]
            span = _string_after(name, before, text, end, check)
            if span := span or _word_after(name, before, text, end, check, language):
                yield span
    yield from _arguments(text, lowered)


def _names_with_a_clue(text: str, lowered: str) -> Iterator[Span]:
    end = 0
    for at in sorted(places_of(CLUES, lowered)):
        if at >= end:
            after = _NAME.match(text, at)
            backwards = _NAME.match(text[max(0, at - 80) : at][::-1])
            assert after and backwards
            end = after.end()
            yield at - backwards.end(), end


def _string_after(name: str, before: str, text: str, end: int, check: Check) -> Span | None:
    if not (found := _NAMED_STRING.match(text, end)):
        return None
    value = found["value"]
    is_closing = not (found["is_quoted"] or found["escape"]) and before.count(found["quote"]) % 2
    if is_closing or (found["comma"] and not found["is_quoted"]):  # as in "password=" + typed + "&"
        return None
    if found["comma"] and not _TAKES_NAME_AND_VALUE.search(before):
        check = is_random  # it may only be the next item of a list
    elif found["call"] and not re.search(r"(?i)(?:^|\.)(?:set|with)[^.]*$|\.password$", name):
        check = is_random
    elif found["space"] and not (name.isupper() or name.startswith("--")):
        check = could_be_key if check is could_be_password else is_random
    elif before.endswith(("? ", '? "', "? '", "case ", 'case "', "case '")):
        check = is_random  # its colon belongs to a choice
    return found.span("value") if check(value) else None


def _word_after(
    name: str, before: str, text: str, end: int, check: Check, language: Language | None
) -> Span | None:
    """A value with no quotes. In code that is a variable, unless it is too random to be one."""
    if not (found := _NAMED_WORD.match(text, end)):
        return None
    link, value = found["link"], found["value"][:_JUDGED]
    is_code = language is not None and language.kind == "code" and language.pairs_brackets
    is_in_string = before.count('"') % 2 or before.count("'") % 2
    if link == ">":
        is_literal = before.endswith("<") and text.startswith("</", found.end())
    elif link == " ":
        is_literal = name.startswith("--") or before == "ENV "
        check = check if before == "ENV " or check is is_random else could_be_key
    elif link.startswith(" is"):
        is_literal = check is could_be_password
        check = could_be_key if is_literal else check
    elif link == "=" and (is_in_string or before.endswith((";", "?", "&")) or name[0] == "-"):
        is_literal = not is_code or bool(is_in_string)
    elif language is not None and language.kind in ("data", "shell"):
        is_literal = True
    else:
        is_alone = _LINE_OPENING.fullmatch(before) and text[found.end() :][:1] in ("\n", "")
        is_literal = bool(is_alone) and (not is_code or (link == "=" and not before))
        if check is could_be_password and not name.isupper():
            check = could_be_key
    if is_literal:
        return found.span("value") if check(value) else None
    return found.span("value") if link != " " and _is_no_name(value) else None


def _is_no_name(value: str) -> bool:
    is_like_code = "_" in value or value.startswith("0x") or value.isdigit()
    return not is_like_code and bool(_TOKEN_CHARACTERS.fullmatch(value)) and is_random(value)


def _arguments(text: str, lowered: str) -> Iterator[Span]:
    """As in `login("ada", "…")`, and in `Fernet("…")`."""
    for start in places_of(_SIGN_INS, lowered):
        if call := _SIGN_IN.match(lowered, start):
            for found in _ARGUMENT.finditer(text, *call.span(1)):
                earlier = text[call.start(1) : found.start()].rstrip()
                follows_a_user = earlier.endswith(",") and earlier.count(",") <= 2
                if is_random(found[2]) or (follows_a_user and could_be_key(found[2])):
                    yield found.span(2)
    for start in places_of(_KEY_TAKERS, lowered):
        if call := _KEY_TAKER.match(lowered, start):
            arguments = _ARGUMENT.finditer(text, *call.span(1))
            yield from (found.span(2) for found in arguments if is_random(found[2]))
