"""One request from its tokens to its `Completion`, on the thread that reads it.

The scheduler only chooses tokens. Making text of them and deciding where it ends happen here, so
no request's parsing holds up another's tokens.
"""

import time
from collections.abc import Callable, Generator
from typing import cast

from geexmlx.api.options import Options
from geexmlx.api.results import Completion, FinishReason, Timings, Usage
from geexmlx.api.service import Priority
from geexmlx.backends.protocol import Choice
from geexmlx.engine.generation import Brief, Generation
from geexmlx.engine.ticket import Ticket
from geexmlx.prompts.output.rules import Ending
from geexmlx.service.generated_text import GeneratedText
from geexmlx.service.prompt_builder import Task
from geexmlx.tokenizer import Tokenizer

_MAX_ESCAPES = 3
_CANCEL_POLL_SECONDS = 0.01

Tokens = Ticket[list[Choice]]


class Answering:
    """The `Control` of a local request."""

    def __init__(
        self,
        task: Task,
        options: Options,
        tokenizer: Tokenizer,
        ticket: Tokens,
        try_again: Callable[[Brief, Tokens], Tokens],
    ) -> None:
        self._task, self._options = task, options
        self._ticket, self._try_again = ticket, try_again
        self._first = cast(Generation, ticket.job)
        self._brief = self._first.brief
        self._text = GeneratedText(task, tokenizer, len(self._first.typed))
        self._is_cancelled = False
        self._first_token_at: float | None = None

    def start(self) -> None:
        self._ticket.start()

    def cancel(self) -> None:
        if not self._is_cancelled:
            self._is_cancelled = True
            self._ticket.cancel()

    abandon = cancel

    def promote(self, priority: Priority) -> None:
        self._ticket.priority = min(self._ticket.priority, priority)

    def pieces(self) -> Generator[str, None, Completion]:
        """Yields the text as it becomes certain."""
        shown, escapes = "", _MAX_ESCAPES * self._task.escapes_loops
        reason: Ending | None = None
        try:
            while not (reason := reason or self._interruption()):
                if (choices := self._ticket.read(self._patience())) is None:
                    continue
                self._first_token_at = self._first_token_at or time.perf_counter()
                reason = self._take(choices)
                if escapes and self._escape_loop():
                    reason, escapes = None, escapes - 1
                elif reason:
                    self._ticket.cancel()  # the reader of the last piece may be slow to return
                certain = "" if self._options.min_confidence else self._text.output.shown()
                if len(certain) > len(shown):
                    yield certain[len(shown) :]
                    shown = certain
        finally:
            self._ticket.cancel()

        completion = self._finish(reason)
        if len(completion.text) > len(shown):
            yield completion.text[len(shown) :]
        return completion

    def _interruption(self) -> FinishReason | None:
        cancel = self._options.cancel
        if self._is_cancelled or (cancel is not None and cancel.is_set()):
            return "cancelled"
        if time.perf_counter() - self._options.asked_at >= self._options.timeout:
            return "time"
        return "length" if self._ticket.is_exhausted else None

    def _patience(self) -> float:
        """How long to wait for tokens before looking for an interruption again."""
        left = self._options.asked_at + self._options.timeout - time.perf_counter()
        return max(0, min(left, 60 if self._options.cancel is None else _CANCEL_POLL_SECONDS))

    def _take(self, choices: list[Choice]) -> Ending | None:
        for choice in choices:
            if self._brief.max_tokens == 0:  # only the prompt was wanted
                return "length"
            if choice.token in self._brief.stop_ids:
                return "stop"
            self._text.add(choice)
            if self._text.output.ending:
                return self._text.output.ending.reason
            if self._text.new_tokens >= self._brief.max_tokens:
                return "length"
        return None

    def _escape_loop(self) -> bool:
        """Goes back to before a loop or an echo, and bans the token that began it."""
        ending = self._text.output.ending
        if not ending or not ending.retry:
            return False
        if (banned := self._text.roll_back(ending.keep)) is None:
            return False
        self._brief = self._brief.retry(self._text.tokens, banned)
        self._ticket = self._try_again(self._brief, self._ticket)
        return True

    def _finish(self, reason: Ending) -> Completion:
        text, finish_reason, note = self._text.output.finish(reason)
        confidence = self._text.confidence()
        if text and confidence < self._options.min_confidence:
            text, note = "", f"its confidence, {confidence:.2f}, is below the floor"
        calls, ended = self._task.tool_calls(), time.perf_counter()
        first_token_at = self._first_token_at or ended
        listed = self._options.logprobs
        return Completion(
            text=text,
            finish_reason=finish_reason,
            prompt=self._task.prompt,
            usage=Usage(len(self._task.ids), self._first.cached_tokens, self._text.new_tokens),
            confidence=confidence,
            empty_reason=None if text or calls else _why_empty(finish_reason, note),
            tool_calls=calls,
            timings=Timings(first_token_at - self._options.asked_at, ended - first_token_at),
            logprobs=() if listed is None else self._text.logprobs(listed),
        )


def _why_empty(reason: FinishReason, note: str | None) -> str:
    interruptions = {"cancelled": "the request was cancelled", "time": "time ran out"}
    return interruptions.get(reason) or note or "the model had nothing to add"
