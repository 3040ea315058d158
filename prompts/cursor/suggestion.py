"""Where a suggestion at the cursor ends, and how it meets the text that follows.

The model has not seen the suffix unless it does infill, so it writes on as if the file ended here.
"""

import re
from collections.abc import Iterator

from geexmlx.prompts.cursor.surroundings import Cursor
from geexmlx.prompts.language.lexer import Line, LineReader, indent_of, scan
from geexmlx.prompts.output.rules import Ending, Verdict

_CLOSER = re.compile(r"[})\]]|(?:end|fi|done|esac|end(?:if|for|while|function))\b")
_CONTINUATION = re.compile(r"[{.?:&|]|(?:else|elif|elsif|elseif|except|finally|catch|rescue)\b")
_FIRST_WORD = re.compile(r"\w+\W|[^\w\s]")
_LEAKED_MARKER = re.compile(r"<\|[a-z_]+\|>")


class Suggestion:
    """One line, one statement, or the rest of the block if nothing of it lies below."""

    def __init__(self, cursor: Cursor, *, saw_suffix: bool) -> None:
        self._cursor = cursor
        self._saw_suffix = saw_suffix
        self._reader = LineReader(cursor.language, cursor.state)
        self._depth = len(cursor.state.brackets)
        self._rest = cursor.line_after.strip()
        self._below = cursor.line_after if self._rest else cursor.line_below
        self._below_indent = indent_of(cursor.line_before if self._rest else cursor.line_below)
        # Between `{` and `}` on one line, the closer gets a line of its own.
        margin = cursor.line_before.removesuffix(cursor.line_before.lstrip())
        self._tail = f"\n{margin}" if self._rest else ""
        self._indent: int | None = None  # of the first line with anything on it
        self._is_one_line = not cursor.spans_lines
        self._awaits_more = False  # the last line was a comment or a decorator
        self._sound = 0  # the longest run of whole lines that fits the document

    def check(self, text: str) -> Verdict:
        for line in self._reader.read(text):
            if line.start == 0 and line.text.strip() and self._cursor.line_before.strip():
                self._is_one_line = True
            if self._is_one_line:
                verdict = Verdict(line.end, "stop") if line.is_whole else None
            else:
                verdict = self._read_line(line, text)
            if verdict:
                return verdict
        return Verdict(self._sound)

    def _read_line(self, line: Line, text: str) -> Verdict | None:
        full = (self._cursor.line_before if line.start == 0 else "") + line.text
        if not line.text.strip():
            is_hopeless = self._indent is None and text.count("\n", 0, line.start) > 2
            return Verdict(0, "stop") if is_hopeless else None
        if self._indent is not None and self._ends_before(line, full):
            return Verdict(line.start, "stop")
        if not line.is_whole:
            return None

        is_below = full.rstrip() == self._cursor.line_below.rstrip()
        if is_below and not self._is_nested(line) and not _CLOSER.match(line.code):
            return Verdict(line.start, "stop", note="the next line says that already")
        if self._indent is None:
            self._indent = indent_of(full)
            if self._below.strip() and self._below_indent > self._indent:
                return Verdict(line.end, "stop")  # its body is there already
        if self._ends_after(line, full):
            return Verdict(line.end, "stop")

        self._awaits_more = line.is_comment or line.code.startswith(("@", "#[", "template"))
        is_closed = len(line.after.brackets) == self._depth and not line.after.inside
        is_header = self._awaits_more or self._cursor.opens_block(line.code)
        so_far = text[: line.end].rstrip()
        if is_closed and not is_header and self._cursor.fits(so_far + self._tail):
            self._sound = len(so_far)
        return None

    def _is_nested(self, line: Line) -> bool:
        """Whether it starts inside a string, a comment or a bracket that the suggestion opened."""
        return bool(line.before.inside) or len(line.before.brackets) > self._depth

    @property
    def _fills_block(self) -> bool:
        return self._indent is not None and self._below_indent < self._indent

    def _ends_before(self, line: Line, full: str) -> bool:
        if self._is_nested(line) or self._indent is None:
            return False
        start = line.text.lstrip()
        if not (line.is_whole or _FIRST_WORD.match(start)) or _CLOSER.match(start):
            return False
        if indent_of(full) != self._indent:
            return indent_of(full) < self._indent
        return not (self._fills_block or self._awaits_more or _CONTINUATION.match(start))

    def _ends_after(self, line: Line, full: str) -> bool:
        depth = len(line.after.brackets)
        if depth != self._depth or line.after.inside:
            return depth < self._depth
        if indent_of(full) < (self._indent or 0) and not self._is_nested(line):
            return not line.code.endswith("{")  # `end`, and not `} else {`
        if self._fills_block or indent_of(full) != self._indent:
            return False
        if self._cursor.is_python:
            return not line.code.endswith((":", "\\")) and not line.code.startswith("@")
        return line.code.endswith(";") or (line.is_comment and not line.before.inside)

    def finish(self, text: str, reason: Ending) -> Verdict:
        cursor = self._cursor
        if (marker := _LEAKED_MARKER.search(text)) and not cursor.state.inside:
            text = text[: marker.start()]
        is_cut_short = reason in ("length", "time", "cancelled")
        if is_cut_short and (reason != "length" or "\n" in text.lstrip()):
            text = text[: text.rfind("\n") + 1]
            if not text.strip():
                return Verdict(0, note="no whole line was ready")
        if not text.strip():
            return Verdict(0, note="the model had nothing to add")
        line = cursor.line_before + text.rstrip()
        if line == cursor.line_above and re.search(r"\w{3}", line):
            return Verdict(0, note="it would repeat the line above")
        if line == cursor.line_below.rstrip() and re.search(r"\w", line):
            return Verdict(0, note="the next line says that already")

        is_one_line = self._is_one_line or not (self._rest or "\n" in text.rstrip())
        options = list(self._line_options(text) if is_one_line else self._block_options(text))
        sound = next((option for option in options if cursor.faults("".join(option)) == 0), None)
        if is_cut_short or reason == "stop string":  # unfinished, so only spare it a doubled closer
            exits = scan(text, cursor.language, cursor.state).exits if self._rest else ()
            unfinished = (text[: exits[0]], "") if exits else (text.rstrip(), "")
            options = [sound or (unfinished if is_one_line else options[0])]
        else:
            options = [sound] if sound else [o for o in options if cursor.fits("".join(o))]
        if not options:
            return Verdict(0, note="it would break the code around it")
        kept, tail = options[0]
        if not kept.strip():
            return Verdict(0, note="the text after the cursor says that already")
        return Verdict(len(kept), tail=tail)

    def _line_options(self, text: str) -> Iterator[tuple[str, str]]:
        """Ways to end the line, likeliest first."""
        cursor, rest = self._cursor, self._rest
        line = text.rstrip()
        scanned = scan(line, cursor.language, cursor.state)
        exits = [line[:end].rstrip() for end in scanned.exits]
        if not rest:
            yield from ((option, "") for option in (line, *reversed(exits)))
            return
        if self._saw_suffix and not exits:
            yield text, ""
        spaced = cursor.line_after[0].isspace()
        # The model's line often runs into the rest of ours: the whole rest, or its first token.
        start = re.match(r"\w+|\W", rest)
        for needle in dict.fromkeys((rest, start[0] if start else rest)):
            places = [found.start() for found in re.finditer(re.escape(needle), line)]
            if needle == rest and line.endswith(rest):
                places.insert(0, len(line) - len(rest))
            for at in places[:4]:
                depth = len(scan(line[:at], cursor.language, cursor.state).state.brackets)
                is_inside = needle == rest or at <= min(scanned.exits, default=at)
                if line[at:] == rest or (is_inside and depth <= self._depth):
                    yield (line[:at].rstrip() if spaced else line[:at]), ""
        if not cursor.line_before.strip():
            yield line, self._tail  # a new line above this one
        yield from ((option, "") for option in exits[:1])
        if not exits and (spaced or not rest[0].isalnum()):
            yield line, ""

    def _block_options(self, text: str) -> Iterator[tuple[str, str]]:
        block = text.rstrip()
        body, _, last = block.rpartition("\n")
        options = [block]
        if _CLOSER.match(last.lstrip()) and indent_of(last) < (self._indent or 0):
            is_there = _CLOSER.match(self._below.lstrip()) and self._below_indent >= indent_of(last)
            options.insert(0 if is_there else 1, body.rstrip())
        yield from ((option, self._tail) for option in options)
        if self._sound:
            yield text[: self._sound], self._tail
