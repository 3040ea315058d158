"""Keeps the model for the language server: loads it in the background, and lets it go when idle."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass

from geexmlx.api.progress import Progress
from geexmlx.api.service import ModelInfo, Service
from geexmlx.errors import GeexError
from geexmlx.service.connect import connect
from geexmlx.settings.values import Settings

log = logging.getLogger(__name__)

Report = Callable[[str | None, int], None]
"""Called on the event loop with what is being done and its percentage, then with None."""

Connect = Callable[[Settings, Progress], Service]

_RETRY_SECONDS = 60
_LOAD_SETTINGS = (
    "model", "backend", "threads", "memory", "gpu_memory", "context_length", "prompt_tokens",
    "drafting", "server", "api_key", "disk_cache",
)  # fmt: skip


@dataclass(frozen=True)
class Loaded:
    service: Service
    info: ModelInfo


class ModelLoader:
    def __init__(
        self,
        settings: Settings,
        report: Report,
        obstacle: str | None = None,
        connect: Connect = connect,
    ) -> None:
        """`obstacle` says why nothing may be loaded: the defaults are not what the user chose."""
        self.settings = settings
        self._obstacle, self._connect = obstacle, connect
        self.failure: str | None = None
        self._report = report
        self._loading: Future[Loaded | None] | None = None
        self._abandoned = threading.Event()
        self._freed = threading.Event()
        """Set once every model that was let go has given its memory back."""
        self._freed.set()
        self._failed_at = 0.0
        self._idle_timer: asyncio.TimerHandle | None = None

    @property
    def loaded(self) -> Loaded | None:
        return self._loading.result() if self._loading and self._loading.done() else None

    @property
    def state(self) -> str:
        if self._loading is None:
            return "not loaded"
        return "ready" if self.loaded else "failed" if self._loading.done() else "loading"

    def configure(self, settings: Settings) -> None:
        is_same = all(getattr(settings, n) == getattr(self.settings, n) for n in _LOAD_SETTINGS)
        self.settings = settings
        if not (is_same and settings.enabled):
            self.unload()
            self.failure = None

    def start(self, *, insist: bool = False) -> Future[Loaded | None]:
        """After a failure, only a request that `insist`s tries again at once."""
        may_retry = insist or time.monotonic() - self._failed_at > _RETRY_SECONDS
        if self._loading is None or (self.state == "failed" and may_retry):
            self._loading, self._abandoned = Future(), threading.Event()
            self._loading.set_running_or_notify_cancel()  # no cancelled request can now stop it
            self._report(f"Loading {self.settings.server or self.settings.model}", 0)
            arguments = (self._loading, self._abandoned, self._freed, asyncio.get_running_loop())
            threading.Thread(target=self._load, args=arguments, daemon=True).start()
        self._restart_idle_timer()
        return self._loading

    async def model(self, *, insist: bool = False) -> Loaded | None:
        loading = self.start(insist=insist)
        return loading.result() if loading.done() else await asyncio.wrap_future(loading)

    def unload(self) -> None:
        loading, self._loading = self._loading, None
        self._abandoned.set()
        if loading:
            self._freed = freed = threading.Event()
            loading.add_done_callback(lambda done: _close_in_background(done.result(), freed))
            self._report(None, 100)

    def _restart_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        if seconds := 60 * self.settings.idle_minutes:
            self._idle_timer = asyncio.get_running_loop().call_later(seconds, self._on_idle)

    def _on_idle(self) -> None:
        if self.state == "loading":  # a download can outlast the timer
            self._restart_idle_timer()
        else:
            self.unload()

    def _load(
        self,
        loading: Future[Loaded | None],
        abandoned: threading.Event,
        freed: threading.Event,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        def progress(task: str, done: int, total: int) -> None:
            if abandoned.is_set():
                raise GeexError("Loading was called off.")
            loop.call_soon_threadsafe(self._report, task, 100 * done // max(total, 1))

        model, failure = None, None
        freed.wait()  # or the plan would count the last model's memory as taken
        try:
            if self._obstacle:
                raise GeexError(f"{self._obstacle} Then restart geex.")
            if not abandoned.is_set():
                service = self._connect(self.settings, progress)
                model = Loaded(service, service.describe())
        except Exception as error:  # the editor must get a message, not a dead server
            failure = str(error) if isinstance(error, GeexError) else f"Loading failed: {error!r}"
        if not abandoned.is_set():
            if failure and failure != self.failure:
                log.error("%s", failure)
            self.failure, self._failed_at = failure, time.monotonic()
        loading.set_result(model)
        with suppress(RuntimeError):  # the server has ended
            loop.call_soon_threadsafe(self._report, None, 100)


def _close_in_background(model: Loaded | None, freed: threading.Event) -> None:
    """Closing waits for the model's current step, which the event loop must not."""

    def close() -> None:
        try:
            if model:
                model.service.close()
        finally:
            freed.set()

    threading.Thread(target=close).start()
