"""Where the code for a request is complete. A base model would write on for ever."""

import re

from geexmlx.prompts.lexer import Line, LineReader, State, indent_of, scan
from geexmlx.prompts.output import Ending, Verdict
from geexmlx.prompts.request import Request

_DEFINITION = re.compile(
    r"""(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|internal|static|final|abstract
            |async|local|inline|typedef|data|sealed)\s+)*
        (?: (?:def|defmodule|class|struct|enum|interface|trait|impl(?:<.*?>)?|fn|fun|function\*?
              |sub|object|namespace|type|module|contract|func(?:\s*\(.*?\))?) \s+ (?P<name>[\w$]+)
          | (?:const|let|var) \s+ (?P<arrow>[\w$]+) \s* = \s* (?:async\s*)?
            (?:function|\(.*\)\s*=>|\w+\s*=>)
          | \( def\w* \s+ \(? (?P<lisp>[\w-]+)
          | (?!(?:if|for|while|switch|return|else|import|from|with|print|assert|await
                 |new|let|const|var)\b)
            (?:[\w:<>,\[\]]+[\s*&]+)+ (?P<typed>\w+) \s* \( [^;]* $
          | (?P<shell>\w+) \s* \(\) \s* \{ )""",
    re.VERBOSE,
)
_PART_OF_BLOCK = re.compile(r"[{})\]]|(?:end|where|else|elif|except|finally)\b")
_ATTRIBUTE = re.compile(r"@|#\[|template\b")
_VAGUE_WORDS = {"write", "function", "class", "method", "that", "with", "from", "code", "language"}
_MAX_COMMENT_LINES = 3


class Program:
    """Ends after the definition that answers the request, and the others that it is tied to."""

    def __init__(self, request: Request) -> None:
        language = request.language
        typed = scan(request.prompt, language, State())
        body_start = len(language.tag) + 1
        self._opening = request.prompt[body_start:]
        self._reader = LineReader(language, State())
        self._is_sql = language.name == "SQL"
        words = re.findall(r"[a-z]{4,}", self._opening.lower().removesuffix(request.lead_in))
        self._topic = {word[:5] for word in words if word not in _VAGUE_WORDS}
        self._typed_end = len(typed.code[body_start:].removesuffix(request.lead_in).rstrip())

        self._names: list[str] = []
        self._is_answered = False
        self._in_definition = False
        self._complete: int | None = None  # the end of the last finished definition
        self._on_trial = False  # a definition that stays only if it uses an earlier one
        self._gap_lines = 0
        self._last_code: Line | None = None

    @property
    def is_complete(self) -> bool:
        return self._complete is not None

    def check(self, text: str) -> Verdict:
        whole = self._opening + text
        for line in self._reader.read(whole):
            if self._ends_at(line, whole):
                return Verdict(self._offset(self._complete), "stop")
        if self._complete is not None and (self._on_trial or not self._in_definition):
            return Verdict(self._offset(self._complete))
        # Blank and comment lines may turn out to lie after the end.
        last = self._last_code
        return Verdict(self._offset(last.start + len(last.text.rstrip())) if last else 0)

    def _offset(self, position: int | None) -> int:
        return max(0, (position or 0) - len(self._opening))

    def _ends_at(self, line: Line, whole: str) -> bool:
        last = self._last_code
        if not line.text.strip():
            return line.is_whole and self._ends_script(line, whole)
        is_top = not (line.before.brackets or line.before.inside or indent_of(line.text))
        if is_top and not _PART_OF_BLOCK.match(line.code):
            is_dedent_certain = self._in_definition and re.match(r"\w+\W|[#@]", line.text)
            if not (line.is_whole or is_dedent_certain):
                return False
            if self._in_definition and last and self._close(last, whole):
                return True
            if not line.is_whole:
                return False
            if self._ends_at_top_level(line, whole):
                return True
        if line.code or line.before.inside:
            self._last_code = line
        closes = line.before.brackets and not line.after.brackets and "}" in line.code[-2:]
        if line.is_whole and self._in_definition and closes and not indent_of(line.text):
            return self._close(line, whole) or (self.is_complete and self._needs_nothing_more())
        return False

    def _close(self, last: Line, whole: str) -> bool:
        """Ends the current definition. True if it was on trial and has failed."""
        self._in_definition, self._gap_lines = False, 0
        if last.end <= len(self._opening):  # it was typed whole, so it is part of the request
            self._is_answered = False
            return False
        if self._on_trial:
            body = whole[self._complete : last.end]
            if not any(_mentions(body, name) for name in self._names[:-1]):
                return True
        self._on_trial, self._complete = False, last.end
        return False

    def _needs_nothing_more(self) -> bool:
        """After `main`, or a class that holds everything, there is nothing to wait for."""
        return self._names[-1] == "main" or (self._is_answered and self._opening.endswith("class"))

    def _ends_at_top_level(self, line: Line, whole: str) -> bool:
        if line.is_comment or _ATTRIBUTE.match(line.code):
            self._gap_lines += 1
            return self.is_complete and self._gap_lines > _MAX_COMMENT_LINES
        found = _DEFINITION.match(line.code[:300])
        if found is None or self._is_sql:
            return self.is_complete
        name = next(filter(None, found.groups()))
        if self.is_complete and not _mentions(whole[: self._complete], name):
            if self._is_answered or name.lower().startswith(("test", "main")):
                return True
            self._on_trial = True
        elif self.is_complete and name in self._names and not line.code.startswith("impl"):
            return True
        self._names.append(name)
        self._in_definition = True
        is_callable = "(" in line.code or line.code.startswith(("class", "public"))
        on_topic = any(word in name.lower() for word in self._topic)
        self._is_answered |= line.start < self._typed_end or (is_callable and on_topic)
        return False

    def _ends_script(self, line: Line, whole: str) -> bool:
        """Code without definitions ends at a wide gap, and SQL after a query."""
        last = self._last_code
        if last is None or last.start < len(self._opening) or self._names or line.before.inside:
            return False
        is_import = re.match(r"(?:import|from|use|using|package|require|const|#)", last.code)
        is_gap = whole.startswith("\n\n", line.start - 2) and not is_import
        is_query = self._is_sql and last.code.endswith(";")
        if (is_gap or is_query) and not line.before.brackets:
            self._complete = last.end
        return self.is_complete

    def finish(self, text: str, reason: Ending) -> Verdict:
        if reason == "stop" and self._on_trial and self._last_code:
            self._close(self._last_code, self._opening + text)
        if self._complete is not None and (self._on_trial or not self._in_definition):
            text, reason = text[: self._offset(self._complete)], "stop"
        kept = len(text if reason == "stop string" else text.rstrip())
        tail = "\n" if kept and reason in ("stop", "repetition") else ""
        return Verdict(kept, reason, tail=tail, note="the model wrote no code")


def _mentions(code: str, name: str) -> bool:
    return re.search(rf"\b{re.escape(name)}\b", code) is not None
