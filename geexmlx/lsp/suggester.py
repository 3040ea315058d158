"""Gets a suggestion by the quickest way: from one already made, or from the model.

Only one piece of work is ever wanted, so each new one cancels the last.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import psutil

from geexmlx.api.results import Completion
from geexmlx.errors import GeexError
from geexmlx.lsp.model_loader import ModelLoader, log
from geexmlx.lsp.suggestion_cache import Query, SuggestionCache

_SERVER_GRACE_SECONDS = 2  # past the deadline, for a server that has stopped answering


@dataclass
class _Work:
    query: Query
    is_awaited: bool
    """False for work ahead of any request."""
    cancel: threading.Event
    task: "asyncio.Task[Completion | str]"


class Suggester:
    def __init__(self, loader: ModelLoader) -> None:
        self._loader = loader
        self._cache = SuggestionCache()
        self._work: _Work | None = None
        self._latest: asyncio.Task[Completion | str] | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._error: str | None = None  # the one last shown
        self.last: dict[str, Any] | None = None
        """The last request, for the status command."""

    def forget(self) -> None:
        self._cache.clear()

    def supersede(self) -> None:
        """Ends the request in hand, if any. Work ahead goes on: the edit may be leading to it."""
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
        if self._work and self._work.is_awaited:
            self.stop()

    def stop(self) -> None:
        if self._work:
            self._work.cancel.set()
        self._work = None

    def decline(self, reason: str) -> str:
        """No suggestion, with its reason kept for the status command."""
        self.last = {"text": "", "empty_reason": reason}
        return ""

    async def suggest(self, query: Query, *, invoked: bool) -> str | None:
        """None if a newer edit or request came first."""
        self.supersede()
        began, source = time.perf_counter(), "typed through"
        if (found := self._cache.find(query, finished=invoked)) is None:
            source, outcome = "model", await self._wait(query, invoked)
            if outcome is None:
                return None
            if isinstance(outcome, str):
                return self.decline(outcome)
            found = outcome.text, outcome
        text, done = found
        seconds = time.perf_counter() - began
        self.last = {**done.to_json(), "text": text, "source": source, "seconds": seconds}
        self._look_ahead(query, text, done)
        return text

    def warm(self, query: Query) -> None:
        """Fills the cache for a file, unless a request is in hand."""
        if self._may_work_ahead() and not (self._work and self._work.is_awaited):
            self._begin(query, is_awaited=False, max_tokens=0)

    async def _wait(self, query: Query, invoked: bool) -> Completion | str | None:
        settings = self._loader.settings
        self._waiter = superseded = asyncio.get_running_loop().create_future()
        if not self._loader.loaded:
            loading = asyncio.ensure_future(self._loader.model(insist=invoked))
            patience = None if invoked else min(settings.timeout, 1)
            await asyncio.wait(
                [loading, superseded], timeout=patience, return_when="FIRST_COMPLETED"
            )
            if superseded.done():
                return None
            if not self._loader.loaded:
                return self._loader.failure or "the model is still loading"

        floor = 0 if invoked else settings.min_confidence
        work = self._begin(query, is_awaited=True, max_tokens=settings.max_tokens, floor=floor)
        has_limit = settings.server and settings.timeout
        limit = settings.timeout + _SERVER_GRACE_SECONDS if has_limit else None
        try:
            await asyncio.wait(
                [work.task, superseded], timeout=limit, return_when="FIRST_COMPLETED"
            )
        finally:
            work.cancel.set()
            if self._work is work:
                self._work = None
        if superseded.done():
            return None
        return work.task.result() if work.task.done() else "the server did not answer in time"

    def _begin(self, query: Query, *, is_awaited: bool, max_tokens: int, floor: float = 0) -> _Work:
        self.stop()
        cancel = threading.Event()
        self._latest = asyncio.ensure_future(
            self._complete(query, cancel, max_tokens, floor, self._latest)
        )
        self._work = _Work(query, is_awaited, cancel, self._latest)
        return self._work

    async def _complete(
        self,
        query: Query,
        cancel: threading.Event,
        max_tokens: int,
        floor: float,
        previous: "asyncio.Task[Completion | str] | None",
    ) -> Completion | str:
        """The completion, or why there is none."""
        if previous:
            await asyncio.wait([previous])  # it gives back the cache that this one will want
        if cancel.is_set():
            return "the request was cancelled"
        if (model := await self._loader.model()) is None or cancel.is_set():
            return self._loader.failure or "the request was cancelled"
        timeout = self._loader.settings.timeout if max_tokens else None

        def run() -> Completion:
            return model.stream(
                query.prefix,
                language=query.language,
                suffix=query.suffix,
                path=query.path,
                context=query.context,
                max_tokens=max_tokens,
                timeout=timeout or None,
                min_confidence=floor,
                cancel=cancel,
            ).result()

        try:
            done = await asyncio.to_thread(run)
        except GeexError as error:
            if not cancel.is_set() and str(error) != self._error:
                self._error = str(error)
                log.error("%s", error)
            return str(error)
        if done.finish_reason != "cancelled":
            self._error = None
        if max_tokens and done.text and done.finish_reason != "cancelled":
            self._cache.add(query, done)
        return done

    def _look_ahead(self, query: Query, text: str, done: Completion) -> None:
        """While a suggestion is shown, fetches the one for the line after it."""
        if done.finish_reason == "time" and not text:
            self.warm(query)  # the prompt was cold, so finish it for the next keystroke
        if not text or query.suffix.partition("\n")[0].strip():
            return
        following = replace(query, prefix=f"{query.prefix}{text}\n")
        is_under_way = self._work is not None and self._work.query == following
        if not is_under_way and self._cache.find(following) is None and self._may_work_ahead():
            settings = self._loader.settings
            floor = settings.min_confidence
            self._begin(following, is_awaited=False, max_tokens=settings.max_tokens, floor=floor)

    def _may_work_ahead(self) -> bool:
        return self._loader.settings.prefetch and not on_battery()


def on_battery() -> bool:
    read: Callable[[], Any] = getattr(psutil, "sensors_battery", lambda: None)
    try:
        battery = read()
    except (OSError, ValueError):
        return False
    return battery is not None and battery.power_plugged is False
