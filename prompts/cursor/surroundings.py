"""Describes what surrounds the cursor: its line, its neighbours, and an outline of the rest."""

import re
from functools import cached_property
from itertools import islice, takewhile

from geexmlx.prompts.language.embedded import part_at_cursor
from geexmlx.prompts.language.layout import closes, open_conditionals
from geexmlx.prompts.language.lexer import (
    CLOSER_OF,
    LineReader,
    Scan,
    State,
    indent_of,
    margin_of,
    scan,
)
from geexmlx.prompts.language.outline import CodeLine, outline_above, outline_below, text_of
from geexmlx.prompts.language.skipping import shorten_above, shorten_below
from geexmlx.prompts.language.syntax import Syntax

FITTING_REACH = 65_536
"""Fitting depends on this many characters on each side of the cursor, and on no others."""

_LONGEST_LINE = 2000
_MOST_LINES = 1500  # on each side
_NEXT_LINE = re.compile(r"^.*\S.*", re.MULTILINE)


class Cursor:
    """Answers questions about the text around a cursor, whose line ends must be LF.

    Nothing is lexed until it is needed.
    """

    def __init__(self, prefix: str, suffix: str, syntax: Syntax) -> None:
        """Splits the text at the cursor's line. `syntax` may be of any version of the document."""
        self.prefix, self.suffix = prefix[-FITTING_REACH:], suffix[:FITTING_REACH]
        self.syntax, self.language = syntax, syntax.language
        before, after, self.inner_language = part_at_cursor(self.prefix, self.suffix, self.language)
        """`inner_language` is that at the cursor. In a page's script, it is not the document's."""
        self._is_start_cut = len(before) == FITTING_REACH or before.count("\n") > _MOST_LINES
        is_end_cut = len(after) == FITTING_REACH or after.count("\n") > _MOST_LINES
        self.is_partial = self._is_start_cut or is_end_cut
        """Whether some text is out of reach, so that an open bracket may close beyond it."""
        if self.is_partial:
            before = "\n".join(before.split("\n")[-_MOST_LINES - 1 :])
            after = "\n".join(after.split("\n")[: _MOST_LINES + 1])
        if len(before) > _LONGEST_LINE and "\n" not in before[-_LONGEST_LINE:]:
            before = before[-_LONGEST_LINE:]
        if len(after) > _LONGEST_LINE and "\n" not in after[:_LONGEST_LINE]:
            after = after[:_LONGEST_LINE]
        above, newline, self.line_before = before.rpartition("\n")
        self.line_after, _, self._below = after.partition("\n")
        self._above = above + newline
        self._outlines_below: dict[State, tuple[str, list[CodeLine]]] = {}
        self.fits: dict[str, int] = {}
        """The `Fit` of each text that has been judged here. Candidates share these."""

        self.rest = self.line_after.strip()
        self.line_above = above.rstrip().rpartition("\n")[2]
        """The nearest line above that is not blank. `line_below` skips blank lines too."""
        below = _NEXT_LINE.search(self._below)
        self.line_below = below[0].rstrip() if below else ""

    @cached_property
    def above(self) -> str:
        """Returns the outline of the lines above the cursor's."""
        text = shorten_above(self._above, is_cut=self._is_start_cut)
        lines, open_comment = outline_above(text, self.inner_language)
        if self._is_start_cut and lines and lines[0].indent:  # members, whose class is out of reach
            return self._class_header + text_of(lines) + open_comment
        return text_of(lines) + open_comment

    @property
    def _class_header(self) -> str:
        return "class A:\n" if self.has_indented_blocks else "class A {\n"

    def below(self, state: State) -> tuple[str, list[CodeLine]]:
        """Returns `outline_below` for the lines below, if the cursor's line ends in `state`."""
        state = State(inside=state.inside, name=state.name)
        if state not in self._outlines_below:
            self._outlines_below[state] = outline_below(
                self._shortened_below, self.inner_language, state
            )
        return self._outlines_below[state]

    @cached_property
    def _shortened_below(self) -> str:
        return shorten_below(self._below, is_cut=self.is_partial)

    @cached_property
    def state_above(self) -> State:
        """Returns the lexer's state at the start of the cursor's line."""
        return scan(self.above, self.inner_language, State()).state

    @cached_property
    def _line_so_far(self) -> Scan:
        return scan(self.line_before, self.inner_language, self.state_above)

    @property
    def state(self) -> State:
        return self._line_so_far.state

    def new_reader(self) -> LineReader:
        """Makes a reader for a text that is written at the cursor."""
        return LineReader(self.inner_language, self.state_above, typed=self.line_before)

    @property
    def code_before(self) -> str:
        """Returns `line_before`, stripped, and with its strings and comments masked."""
        return self._line_so_far.code.strip()

    @property
    def has_indented_blocks(self) -> bool:
        return self.inner_language is not None and self.inner_language.blocks == "indentation"

    @property
    def is_in_list(self) -> bool:
        return self.state.brackets.endswith(("(", "["))

    @cached_property
    def is_in_pair(self) -> bool:
        """Tells whether the rest of the line starts by closing what the cursor is in."""
        inside = self.state.inside
        if not inside:
            return closes(self.rest)
        exits = scan(self.rest, self.inner_language, self.state).exits
        return exits[:1] == (0,)

    @cached_property
    def closers(self) -> str:
        """Returns the closing brackets and quotes just after the cursor, as an editor adds them."""
        exits = scan(self.line_after, self.inner_language, self.state).exits
        count = next((n for n, place in enumerate(exits) if place != n), len(exits))
        return "".join(takewhile(")]}\"'`".__contains__, self.line_after[:count]))

    @property
    def has_code_after(self) -> bool:
        """Tells whether the cursor's line, or its block, goes on with more than closers."""
        if self.line_after.removeprefix(self.closers).strip():
            return True
        is_beside = indent_of(self.line_below) >= indent_of(self.line_before)
        return bool(self.line_below) and is_beside and not closes(self.line_below.strip())

    @cached_property
    def has_spare_endif(self) -> bool:
        """Tells whether the other lines close a directive such as `#ifdef` that they never open."""
        return open_conditionals(self._above + self._below) < 0

    def filled_with(self, text: str) -> Syntax:
        """Returns the syntax of all that is within reach, with `text` inserted at the cursor."""
        filled = f"{self._above}{self.line_before}{text}{self.line_after}\n{self._below}"
        if self.inner_language is self.language:
            return self.syntax.of(filled)
        return Syntax(filled, self.inner_language)

    def is_followed_by(self, lines: list[str]) -> bool:
        """Tells whether `lines` are the next lines below the cursor's, blank ones aside."""
        below = islice(_NEXT_LINE.finditer(self._below), len(lines))
        return [line[0].rstrip() for line in below] == lines

    def repeats_already(self, line: str) -> bool:
        """Tells whether `line` stands twice beside the cursor, so that a third may be meant."""
        above = self._above[-1000:].rstrip().split("\n")[-2:]
        below = self._below[:1000].strip("\n").split("\n")[:2]
        return (above + below).count(line) >= 2

    @property
    def margin(self) -> str:
        return margin_of(self.line_before)

    @cached_property
    def missing_closer(self) -> str:
        """Returns a line to close the bracket around the cursor, if the code below needs one."""
        state = self.state_above
        if not state.brackets or state.inside or self.rest or self.is_partial:
            return ""
        below = text_of(self.below(state)[1])
        if not below or not scan(below, self.inner_language, state).state.brackets:
            return ""
        lines = LineReader(self.inner_language, State()).read(self.above)
        opening = [line for line in lines if len(line.before.brackets) < len(state.brackets)][-1]
        step = indent_of(below) - indent_of(opening.text)
        if step > 0 or (step == 0 and closes(below.lstrip())):
            return ""  # the bracket that lacks its closer is another one
        return f"\n{margin_of(opening.text)}{CLOSER_OF[state.brackets[-1]]}"
