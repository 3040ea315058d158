"""Fits a model's text to the cursor, in three steps.

`extent` finds how far the suggestion may go, `joining` lists the ways in which it can meet the text
after the cursor, and `judging` says what each does to the document. The best one is offered.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from geexmlx.prompts.cursor.extent import Extent, may_lack_comma
from geexmlx.prompts.cursor.indentation import Indentation
from geexmlx.prompts.cursor.joining import Join, joins
from geexmlx.prompts.cursor.judging import Fit, Judge
from geexmlx.prompts.cursor.surroundings import Cursor
from geexmlx.prompts.language.layout import awaits_more, closes, may_open
from geexmlx.prompts.language.lexer import Line, indent_of
from geexmlx.prompts.output.rules import Ending, Verdict

_LEAKED_MARKER = re.compile(r"<\|[a-z_]+\|>")
_MOST_EARLIER_LINES = 6


class Suggestion:
    def __init__(self, cursor: Cursor, *, saw_suffix: bool) -> None:
        self._cursor = cursor
        self._saw_suffix = saw_suffix
        self._judge = Judge(cursor)
        self.indentation = Indentation(cursor)
        self._extent = self._new_extent()
        self._certain = 0

    def _new_extent(self) -> Extent:
        return Extent(self._cursor, lambda text: self._fit(text.rstrip()) >= Fit.NO_WORSE)

    def _fit(self, text: str) -> Fit:
        return self._judge.fit(self.indentation.restyle(text))

    def check(self, text: str) -> Verdict:
        extent = self._extent
        extent.read(text)
        if extent.is_done:
            return Verdict(extent.end, "stop")
        if extent.statement_ends and not self._cursor.rest:
            statements = text[: extent.statement_ends[-1]].rstrip()
            if self._fit(statements) >= self._judge.best:
                self._certain = len(statements)
        return Verdict(self._certain)

    def finish(self, text: str, reason: Ending) -> Verdict:
        extent = self._extent
        if (marker := _LEAKED_MARKER.search(text)) and not self._cursor.state.inside:
            text = text[: marker.start()]
        is_cut_short = reason != "stop"
        if reason in ("time", "cancelled") or (
            reason != "stop string" and is_cut_short and "\n" in text.lstrip()
        ):
            text = text[: text.rfind("\n") + 1]
            if not text.strip():
                return Verdict(0, note="no whole line was ready")
        if not extent.is_done or len(text) != extent.end:
            extent = self._new_extent()
            extent.read(text + "\n")
        if note := self._why_nothing(text, extent, reason):
            return Verdict(0, note=note)

        join = self._best(
            self._joins(text, extent, is_cut_short=is_cut_short or extent.is_too_long)
        )
        is_mid_line = "\n" not in text[extent.end :]
        if not join and is_mid_line and reason in ("length", "stop string"):
            join = self._as_far_as_it_got(text, extent.lines[-1])
        if not join:
            is_loop = reason == "repetition"
            return Verdict(
                0,
                note="the model went into a loop"
                if is_loop
                else "it would break the code around it",
            )
        if not join.kept.strip():
            return Verdict(0, note="the text after the cursor says that already")
        return Verdict(len(join.kept), tail=join.tail)

    def _why_nothing(self, text: str, extent: Extent, reason: Ending) -> str | None:
        cursor = self._cursor
        if not extent.lines:
            if extent.next_line:
                return "the model ended this line, and went on to the next"
            if reason == "stop string":
                return "a stop string came before any text"
            if reason == "length":
                return "the token limit came before any text"
            if extent.is_done or reason == "repetition":
                return "the model wrote only blank lines"
            return "the model had nothing to add"
        end = extent.statement_ends[0] if extent.statement_ends else extent.end
        lines = [extent.whole(line).rstrip() for line in extent.lines if line.end <= end]
        if cursor.rest:
            return None
        if closes(lines[0].strip()) or not re.search(r"\w", lines[0]):  # such lines often repeat
            is_spare = cursor.is_followed_by(lines) and self._fit("") > self._fit(text[:end])
            return "the next line says that already" if is_spare else None
        if cursor.is_followed_by(lines) and not cursor.repeats_already(lines[0]):
            return "the next line says that already"
        is_echo = len(extent.lines) == 1 and lines[0] == cursor.line_above
        if is_echo and not cursor.repeats_already(lines[0]):
            return "it would repeat the line above"
        return None

    def _best(self, choices: Iterator[Join]) -> Join | None:
        """The one that does the document most good, and the earliest of equals."""
        likeliest, best, best_fit = None, None, Fit.BROKEN
        for join in choices:
            likeliest = likeliest or join
            fit = self._fit(join.kept + join.tail)
            if fit >= join.needs and fit > best_fit:
                best, best_fit = join, fit
            if best_fit >= self._judge.best:
                break
        if likeliest and (best_fit < Fit.NO_WORSE or (best and not best.kept.strip())):
            text = self.indentation.restyle(likeliest.kept + likeliest.tail)
            if self._judge.is_sound_in_full(text):
                return likeliest
        return best

    def _joins(self, text: str, extent: Extent, *, is_cut_short: bool) -> Iterator[Join]:
        """The whole extent first, then shorter parts of it, and last its first line."""
        cursor, lines = self._cursor, extent.lines
        first, last = lines[0], lines[-1]
        if self._saw_suffix and cursor.rest and not extent.is_done and not is_cut_short:
            yield Join(text, needs=Fit.BALANCED)
        if len(lines) > 1 and (not is_cut_short or _may_end_statement(last)):
            for join in self._joins_after(last, text, extent):
                yield (
                    replace(join, needs=max(join.needs, self._judge.best)) if is_cut_short else join
                )

        if is_cut_short and cursor.missing_closer:
            for end in reversed([*extent.statement_ends, last.end][-_MOST_EARLIER_LINES:]):
                yield Join(text[:end].rstrip(), cursor.missing_closer, Fit.VALID)

        tail = (
            f"\n{cursor.margin}"
            if cursor.rest and (first.start or not cursor.line_before.strip())
            else ""
        )
        ends = dict.fromkeys(extent.statement_ends, Fit.NO_WORSE)
        for line in lines[1:-1][-_MOST_EARLIER_LINES:]:
            if _may_end_statement(line):
                ends.setdefault(line.end, Fit.VALID)
        if len(lines) > 2 and closes(last.code):  # the document may have its own closer
            ends[lines[-2].end] = min(Fit.BALANCED, ends.get(lines[-2].end, Fit.BALANCED))
        for end in sorted(ends, reverse=True):
            yield Join(text[:end].rstrip(), tail, ends[end])

        if tail and first.start:
            yield Join(text[: first.end].rstrip(), tail)
        may_be_unfinished = self._may_be_unfinished(extent, is_cut_short=is_cut_short)
        for join in self._joins_after(first, text, extent):
            is_plain = join.needs == Fit.NO_WORSE and not join.tail
            yield replace(join, needs=Fit.UNFINISHED) if may_be_unfinished and is_plain else join

    def _joins_after(self, line: Line, text: str, extent: Extent) -> Iterator[Join]:
        after = extent.next_line if line is extent.lines[-1] else None
        # The model took this for the last member of a list, and the document has more.
        wants_comma = (
            after is not None and closes(after.code) and may_lack_comma(self._cursor, line.code)
        )
        return joins(text[: line.end], line, self._cursor, wants_comma=wants_comma)

    def _may_be_unfinished(self, extent: Extent, *, is_cut_short: bool) -> bool:
        """Whether the first line may leave its statement for the author to finish."""
        cursor, first = self._cursor, extent.lines[0]
        if cursor.rest or first.after.inside or first.is_comment:
            return True
        line = first.text if first.start else cursor.line_before + first.text
        if indent_of(cursor.line_below) > indent_of(line):
            return False  # the rest of the statement is there, and this does not go with it
        if extent.has_closed_all:
            return False  # the whole statement was seen, and it does not fit
        code = first.code if first.start else cursor.code_before + first.code
        if is_cut_short and len(extent.lines) > 1:  # the model may have lost its way in it
            return may_open(code)
        goes_on = len(extent.lines) > 1 or extent.next_line is None
        return (
            goes_on
            or may_open(code)
            or awaits_more(code)
            or bool(first.after.brackets[len(cursor.state_above.brackets) :])
        )

    def _as_far_as_it_got(self, text: str, last: Line) -> Join:
        """The caller's limit fell in mid-line, so only spare the text a doubled closer."""
        if self._cursor.rest and last.exits:
            return Join(text[: last.start + last.exits[0]])
        return Join(text.rstrip())


def _may_end_statement(line: Line) -> bool:
    return bool(line.code) and not may_open(line.code) and not awaits_more(line.code)
