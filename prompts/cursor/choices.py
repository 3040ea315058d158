"""Lists the suggestions that can be made of an extent: all of it, a part, or its first line."""

from collections.abc import Iterator
from dataclasses import replace

from geexmlx.prompts.cursor.extent import Extent, may_lack_comma
from geexmlx.prompts.cursor.joining import Join, joins
from geexmlx.prompts.cursor.judging import Fit
from geexmlx.prompts.cursor.surroundings import Cursor
from geexmlx.prompts.language.layout import awaits_more, closes, may_open
from geexmlx.prompts.language.lexer import Line, indent_of

_MOST_EARLIER_ENDS = 6


class Choices:
    """Proposes endings for the model's text. Each is a `Join`, which the judge may yet refuse."""

    def __init__(self, text: str, extent: Extent, cursor: Cursor, *, is_cut_short: bool) -> None:
        """Takes the model's text, which `is_cut_short` if a limit or a loop ended it."""
        self._text, self._extent, self._cursor = text, extent, cursor
        self._is_cut_short = is_cut_short or extent.is_too_long
        self._first, self._last = extent.lines[0], extent.lines[-1]
        # What is on the cursor's line moves down, under a suggestion that has lines of its own.
        has_own_lines = self._first.start > 0 or not cursor.line_before.strip()
        self._line_break = f"\n{cursor.margin}" if cursor.rest and has_own_lines else ""

    def likeliest_first(self, best_fit: Fit, *, saw_suffix: bool) -> Iterator[Join]:
        """Yields every choice. `best_fit` is the best grade that this language allows."""
        if saw_suffix and self._cursor.rest and not (self._extent.is_done or self._is_cut_short):
            yield Join(self._text, needs=Fit.BALANCED)  # an infill model ended it here itself
        yield from self._all_lines(best_fit)
        yield from self._with_missing_closer()
        yield from self._fewer_lines()
        yield from self._first_line()

    def _all_lines(self, best_fit: Fit) -> Iterator[Join]:
        if self._last is self._first or self._extent.lacks_endif:
            return
        is_left_open = len(self._last.after.brackets) > len(self._cursor.state.brackets)
        if is_left_open and self._cursor.language is None:  # where the judge counts no brackets
            return
        if not self._is_cut_short:
            yield from self._ending_with(self._last)
        elif _may_end_statement(self._last):  # only the best fit shows that it does
            for join in self._ending_with(self._last):
                yield replace(join, needs=max(join.needs, best_fit))

    def _with_missing_closer(self) -> Iterator[Join]:
        """Yields choices that add the closing bracket which the model had no time to write."""
        if self._is_cut_short and (closer := self._cursor.missing_closer):
            ends = [*self._extent.statement_ends, self._last.end]
            for end in reversed(ends[-_MOST_EARLIER_ENDS:]):
                yield Join(self._text[:end].rstrip(), closer, Fit.VALID)

    def _fewer_lines(self) -> Iterator[Join]:
        """Yields choices that stop early, after a statement or after a line inside one."""
        lines = self._extent.lines
        needs_at = dict.fromkeys(self._extent.statement_ends, Fit.NO_WORSE)
        for line in lines[1:-1][-_MOST_EARLIER_ENDS:]:
            if _may_end_statement(line):
                needs_at.setdefault(line.end, Fit.VALID)
        # The document may have its own closer.
        if len(lines) > 2 and closes(self._last.code) and not self._extent.lacks_endif:
            end = lines[-2].end
            needs_at[end] = min(Fit.BALANCED, needs_at.get(end, Fit.BALANCED))
        for end in sorted(needs_at, reverse=True):
            yield Join(self._text[:end].rstrip(), self._line_break, needs_at[end])

    def _first_line(self) -> Iterator[Join]:
        if self._line_break and self._first.start:
            yield Join(self._text[: self._first.end].rstrip(), self._line_break)
        may_be_unfinished = self._may_be_unfinished()
        for join in self._ending_with(self._first):
            if may_be_unfinished and join.needs == Fit.NO_WORSE and not join.tail:
                yield replace(join, needs=Fit.UNFINISHED)
            else:
                yield join

    def _ending_with(self, line: Line) -> Iterator[Join]:
        after = self._extent.next_line if line is self._last else None
        # The model took this for the last member of a list, and the document has more.
        wants_comma = (
            after is not None and closes(after.code) and may_lack_comma(self._cursor, line.code)
        )
        return joins(self._text[: line.end], line, self._cursor, wants_comma=wants_comma)

    def _may_be_unfinished(self) -> bool:
        """Tells whether the first line may leave its statement for the author to finish."""
        cursor, extent, first = self._cursor, self._extent, self._first
        if cursor.rest or first.after.inside or first.is_comment:
            return True
        if indent_of(cursor.line_below) > indent_of(extent.whole(first)):
            return False  # the rest of the statement is there, and this does not go with it
        if extent.has_closed_all:
            return False  # the whole statement was seen, and it does not fit
        code = first.code if first.start else cursor.code_before + first.code
        if self._is_cut_short and self._last is not first:  # the model may have lost its way
            return may_open(code)
        if self._last is not first or extent.next_line is None:
            return True  # the model did not take the statement to end with this line
        has_opened = len(first.after.brackets) > len(cursor.state_above.brackets)
        return has_opened or may_open(code) or awaits_more(code)


def _may_end_statement(line: Line) -> bool:
    return bool(line.code) and not may_open(line.code) and not awaits_more(line.code)
