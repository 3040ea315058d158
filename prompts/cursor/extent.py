"""Finds how far a suggestion may go, which is step one of fitting.

A suggestion is one statement, with all that the statement opens. In a block with nothing below the
cursor, it is the rest of the block. Brackets and indentation tell where these end, in any language.
"""

import re
from collections.abc import Callable

from geexmlx.prompts.cursor.surroundings import Cursor
from geexmlx.prompts.language.elements import count_unpaired
from geexmlx.prompts.language.layout import (
    awaits_more,
    closes,
    goes_on,
    is_body_of,
    is_label,
    may_open,
    open_conditionals,
)
from geexmlx.prompts.language.lexer import Line, indent_of

_MOST_LINES = 200
_MOST_BLANK_LINES = 3  # before anything else
_WHOLE_WORD = re.compile(r"\w\W")


class Extent:
    """Reads the model's lines as they come, until one is no part of the suggestion."""

    def __init__(self, cursor: Cursor, fits: Callable[[str], bool], *, runs_on: bool) -> None:
        """Starts with no lines. `fits` tells whether a text leaves the document no worse.

        With `runs_on`, a suggestion that starts within a line takes the rest of the block too. That
        is for a text that will be cut back to what is likely.
        """
        self._cursor, self._fits = cursor, fits
        self._runs_on = runs_on and not cursor.rest and bool(cursor.line_before.strip())
        self._reader = cursor.new_reader()
        self._is_on_new_line = not cursor.line_before.strip()
        self._depth = min(len(cursor.state.brackets), len(cursor.state_above.brackets))
        self._indent = indent_of(cursor.line_before)
        """The indentation of the statement at the cursor."""
        self._below = cursor.line_below
        if self._is_on_new_line and cursor.rest:
            self._below = (cursor.line_before + cursor.line_after).rstrip()

        self.lines: list[Line] = []
        """The lines that belong to the suggestion, without the blank ones."""
        self.statement_ends: list[int] = []
        """Where one statement of a block ends and another follows."""
        self.next_line: Line | None = None
        """The first line that was left out."""
        self.known_end = 0
        """Like `end`, but it includes an unfinished line that is known to belong."""
        self.is_done = False
        self.is_too_long = False

    @property
    def end(self) -> int:
        return self.lines[-1].end if self.lines else 0

    @property
    def has_closed_all(self) -> bool:
        """Tells whether the first line opens a bracket that the model has since closed."""
        if not self._opened(self.lines[0].after.brackets):
            return False
        lines = filter(None, (self.lines[-1], self.next_line))
        return any(not self._opened(line.after.brackets) for line in lines)

    @property
    def lacks_endif(self) -> bool:
        """Tells whether the lines open a directive such as `#ifdef`, which they ought to close."""
        cursor, code = self._cursor, "\n".join(map(self._code_of, self.lines))
        if cursor.inner_language is None or open_conditionals(code) <= 0:
            return False
        is_include_guard = code.startswith("#ifndef") and not cursor.above.strip()
        return not is_include_guard and not cursor.has_spare_endif

    def read(self, text: str) -> None:
        for line in self._reader.read(text):
            if self.is_done:
                return
            if not line.text.strip():
                self.is_done = not self.lines and text.count("\n", 0, line.end) > _MOST_BLANK_LINES
            elif self._can_tell(line) and self._ends_before(line, text):
                self.next_line, self.is_done = line, True
            elif line.is_whole:
                self._add(line)
                self.is_too_long = len(self.lines) >= _MOST_LINES
                self.is_done = self.is_too_long or self._ends_after(line, text)
                self.known_end = line.end
            elif self._can_tell(line) or line.start == 0:
                self.known_end = line.end

    def _can_tell(self, line: Line) -> bool:
        """Tells whether enough of `line` has come to decide if it belongs."""
        return line.is_whole or _WHOLE_WORD.search(line.text) is not None

    def whole(self, line: Line) -> str:
        """Returns `line` as it would stand in the document, with what was typed before it."""
        return line.text if line.start else self._cursor.line_before + line.text

    def _code_of(self, line: Line) -> str:
        """Returns the code of `line`, with what was typed before it."""
        if line.start:
            return line.code
        joint = self._cursor.line_before[-1:] + line.text[:1]
        gap = "" if joint == joint.strip() else " "
        return f"{self._cursor.code_before}{gap}{line.code}".strip()

    def _add(self, line: Line) -> None:
        if not self.lines and self._is_on_new_line:
            self._indent = indent_of(self.whole(line))
        if self.lines and self._starts_statement(line):
            self.statement_ends.append(self.end)
        self.lines.append(line)

    def _starts_statement(self, line: Line) -> bool:
        """Tells whether `line` starts a new statement at the level of the first one."""
        first, last = self.lines[0], self.lines[-1]
        if line.before.inside or len(line.before.brackets) > len(first.before.brackets):
            return False
        if indent_of(line.text) != indent_of(self.whole(first)) or goes_on(line.code):
            return False
        if is_body_of(line.code, self._code_of(last)):
            return False
        return not last.is_comment and not awaits_more(last.code) and not self._has_open_pair()

    def _ends_before(self, line: Line, text: str) -> bool:
        if not self.lines and (self._is_on_new_line or line.start == 0):
            return False
        if self._has_reached_line_below(line, text):
            return True
        if not self.lines and not self._may_start_on_next_line(line):
            return True
        return not self._is_in_statement(line)

    def _has_reached_line_below(self, line: Line, text: str) -> bool:
        """Tells whether the model has written the line that is already below the cursor.

        In a string, that counts only if the document goes on to end the string.
        """
        if not line.is_whole or line.text.rstrip() != self._below:
            return False
        return not line.before.inside or self._fits(text[: self.end])

    def _is_in_statement(self, line: Line) -> bool:
        """Tells whether `line` continues the statement, or the block that is being filled."""
        indent, opened = indent_of(line.text), self._opened(line.before.brackets)
        if line.before.inside or indent > self._indent or opened.endswith(("(", "[")):
            return True
        if opened:  # a block whose lines are not indented may never close
            return goes_on(line.code) or is_label(line.code) or line.is_comment
        if indent < self._indent:
            return self._fills_block and self._closes_block(line)
        if not self.lines:  # a body that is not indented, or a brace on its own line
            is_body = may_open(self._cursor.code_before) or line.code.startswith("{")
            return is_body or self._fills_block
        if self._fills_block or goes_on(line.code) or self._has_open_pair():
            return True
        if is_body_of(line.code, self._code_of(self.lines[-1])):
            return True
        return self._is_on_new_line and awaits_more(self.lines[-1].code)

    def _may_start_on_next_line(self, line: Line) -> bool:
        cursor = self._cursor
        if cursor.rest:
            return cursor.is_in_pair
        if line.before.inside:  # one that the cursor's line opens, and that nothing closes
            return not cursor.state_above.inside and not self._fits("")
        return not self._has_body_below

    def _ends_after(self, line: Line, text: str) -> bool:
        cursor, so_far = self._cursor, text[: line.end]
        if cursor.rest and self._leaves_pair(line):
            return True
        if line.after.inside:  # in a string or a comment, the suggestion is the rest of the line
            is_around_cursor = cursor.state.inside and not any(n.exits for n in self.lines)
            return bool(is_around_cursor) and not cursor.rest and self._is_first(line)
        opened = self._opened(line.after.brackets)
        if self._has_body_below and not cursor.rest:
            return not opened or self._fits(so_far)
        if line.start and not line.before.inside and indent_of(line.text) < self._indent:
            return closes(line.code) and not opened and not line.code.endswith("{")
        return not opened and self._stands_alone(line) and self._fits(so_far)

    def _stands_alone(self, line: Line) -> bool:
        """Tells whether `line` is a whole suggestion, so that the next need not be awaited."""
        cursor = self._cursor
        if not self._is_first(line) or self._fills_block or self._has_open_pair():
            return False
        if may_open(f"{cursor.code_before} {line.code}".strip()):
            return False
        if self.whole(line).rstrip() == self._below:  # what follows it may be new
            return False
        language = cursor.inner_language
        may_go_on = self._is_on_new_line or (
            language and language.hides_openings and not cursor.rest
        )
        if may_go_on and not line.code.endswith((";", ",")) and not line.is_comment:
            return False
        return not may_lack_comma(cursor, line.code)

    def _is_first(self, line: Line) -> bool:
        return len(self.lines) == 1 and (line.start == 0 or self._is_on_new_line)

    def _opened(self, brackets: str) -> str:
        """Returns those of `brackets` that were opened on the cursor's line or later.

        It returns none in prose, where brackets need not close.
        """
        language = self._cursor.inner_language
        if language and language.pairs_brackets:
            return brackets[self._depth :]
        return ""

    def _leaves_pair(self, line: Line) -> bool:
        """Tells whether `line` closes a bracket, string or comment that the cursor is in."""
        state = self._cursor.state
        if state.inside:
            return bool(line.exits) or not line.after.inside
        closed = sum(line.text[at] in ")]}" for at in line.exits)
        return len(line.before.brackets) - closed < len(state.brackets)

    def _has_open_pair(self) -> bool:
        """Tells whether the suggestion has yet to close a tag, or a directive such as `#ifdef`."""
        language = self._cursor.inner_language
        if not language or not language.pairs_tags:
            return self.lacks_endif
        code = self._cursor.code_before + "\n".join(line.code for line in self.lines)
        return count_unpaired(code, language)[1] > 0

    @property
    def _has_body_below(self) -> bool:
        return indent_of(self._below) > self._indent

    @property
    def _fills_block(self) -> bool:
        """Tells whether the suggestion is the rest of the block, and not one statement."""
        cursor = self._cursor
        if self._runs_on and not cursor.state_above.brackets.endswith(("(", "[")):
            return not cursor.state_above.inside and indent_of(self._below) < self._indent
        if not self._is_on_new_line or cursor.state.inside:
            return False
        if cursor.rest:
            return cursor.is_in_pair
        if cursor.is_in_list:
            return bool(cursor.missing_closer)
        return indent_of(self._below) < self._indent

    def _closes_block(self, line: Line) -> bool:
        """Tells whether `line` closes the cursor's block in a way that the document does not."""
        if not closes(line.code):
            return not line.is_whole and line.code.startswith("end")  # too early to tell
        if self._cursor.rest or self._cursor.missing_closer:
            return True
        if not self._below or indent_of(self._below) < indent_of(line.text):
            return True
        # The model's `} else {` can take over the document's `}`.
        return self._below.strip() == "}" and (not line.is_whole or line.code.endswith("{"))


def may_lack_comma(cursor: Cursor, code: str) -> bool:
    """Tells whether a line that ends in `code` needs a comma before the list's next member."""
    if cursor.rest or not cursor.state_above.brackets or code.endswith((",", ";")):
        return False
    is_beside = indent_of(cursor.line_below) == indent_of(cursor.line_before)
    has_commas = cursor.line_above.endswith(",") or cursor.line_below.endswith(",")
    return is_beside and has_commas and not goes_on(cursor.line_below.strip())
