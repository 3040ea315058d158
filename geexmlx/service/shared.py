"""The `Service` of a model that the daemon holds.

Requests go to it as they would to a `geex serve`. Beside them, one reply stays open for as long as
the client wants the model. It carries the progress of loading and then a pulse, so that each side
learns at once when the other has gone.
"""

import logging
import threading
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any

from geexmlx.api.progress import Progress, silent
from geexmlx.api.requests import Request, Suggest
from geexmlx.api.service import ModelInfo
from geexmlx.errors import GeexError
from geexmlx.library.references import from_anywhere
from geexmlx.service import daemon_process
from geexmlx.service.connections import Exchange, SocketConnections, Unreachable
from geexmlx.service.daemon_process import CannotStart, DaemonFiles
from geexmlx.service.remote import RemoteService
from geexmlx.service.trimming import shortened
from geexmlx.settings.stamps import installation
from geexmlx.settings.values import MODEL_SETTINGS, Settings

log = logging.getLogger(__name__)

PULSE_SECONDS = 1.5

_SILENCE_SECONDS = 4  # after which it may have hung
_LOADING_SILENCE_SECONDS = 20  # loading a library can hold the interpreter's lock
_STATUS_SECONDS = 3
_LOCK_SECONDS = 90  # for another editor to replace a daemon
_ATTEMPTS = 3
_OURS = installation()  # now, since an upgrade will change the files and not this process

Events = Generator[dict[str, Any], None, None]


class SharedService(RemoteService):
    def __init__(
        self, files: DaemonFiles, settings: Settings, progress: Progress, *, borrows: bool = False
    ) -> None:
        """A client that `borrows` takes only a model that is loaded already."""
        self._daemon = SocketConnections(files.socket, seconds=_LOADING_SILENCE_SECONDS)
        self._prompt_tokens = settings.prompt_tokens
        self._hold = Exchange(self._daemon)
        self.has_hung = False
        self._loss: Future[str | None] = Future()
        wanted = {name: getattr(settings, name) for name in (*MODEL_SETTINGS, "idle_minutes")}
        wanted["model"] = from_anywhere(settings.model)
        events = self._hold.send("/daemon/hold", {"settings": wanted, "borrows": borrows})
        try:
            ready = _wait_until_ready(events, progress)
            self._id, self.daemon_pid = ready["id"], int(ready["pid"])
            self._open(SocketConnections(files.socket, f"/models/{self._id}"))
        except BaseException:
            events.close()
            raise
        self._hold.allow_silence(_SILENCE_SECONDS)
        threading.Thread(target=self._watch, args=[events], daemon=True).start()

    def describe(self) -> ModelInfo:
        return replace(self._info, prompt_tokens=min(self._info.prompt_tokens, self._prompt_tokens))

    def wait_until_lost(self) -> str | None:
        return self._loss.result()

    def release(self) -> None:
        """Like `close`, but the model is freed at once unless another client has it."""
        if not self._loss.done():
            with suppress(GeexError):
                self._daemon.call("/daemon/release", {"id": self._id, "client": self._daemon.name})
        self.close()

    def close(self) -> None:
        self._hold.hang_up()
        self._daemon.close()
        super().close()

    def _as_sent(self, request: Request) -> Request:
        """The daemon is the user's own, so credentials can be left to it."""
        if not isinstance(request, Suggest):
            return request
        request = replace(request, prompt_tokens=request.prompt_tokens or self._prompt_tokens)
        return shortened(request, self._info.prompt_tokens)

    def _watch(self, events: Events) -> None:
        loss: str | None = "The daemon has stopped. The next request starts another."
        try:
            for event in events:
                if "freed" in event:
                    loss = None
                elif "notice" in event:
                    log.warning("%s", event["notice"])
        except GeexError as error:
            if isinstance(error, Unreachable) and error.timed_out:
                self.has_hung = True
                loss = "The daemon has stopped answering. The next request replaces it."
        self._loss.set_result(loss)
        self._connections.abort()  # a request to a hung daemon would wait for ever


def _wait_until_ready(events: Events, progress: Progress) -> dict[str, Any]:
    for event in events:
        if "ready" in event:
            return dict(event["ready"])
        if "progress" in event:
            progress(*event["progress"])
        elif "notice" in event:
            log.warning("%s", event["notice"])
    raise Unreachable("The daemon let the model go while it was loading. Ask again.")


def share(settings: Settings, progress: Progress) -> SharedService:
    """Starts the daemon if need be. Raises `CannotStart` where there can be none."""
    files = DaemonFiles()
    for _ in range(_ATTEMPTS):
        try:
            _ensure_daemon(files)
            break
        except CannotStart as error:  # perhaps it was only killed
            refusal = error
    else:
        raise refusal
    with suppress(Unreachable):  # it may have been just about to leave
        return SharedService(files, settings, progress)
    _ensure_daemon(files)
    return SharedService(files, settings, progress)


def borrow(settings: Settings) -> SharedService | None:
    """The daemon's model, if there is a daemon and it holds this one."""
    files = DaemonFiles()
    with suppress(GeexError):
        if not is_outdated(daemon_status(files)):
            return SharedService(files, settings, silent, borrows=True)
    return None


def daemon_status(files: DaemonFiles) -> dict[str, Any]:
    if not files.has_socket():
        raise Unreachable("No daemon is running.")
    connections = SocketConnections(files.socket, seconds=_STATUS_SECONDS)
    try:
        return connections.call("/daemon/status")
    finally:
        connections.close()


def is_outdated(status: dict[str, Any]) -> bool:
    """A newer daemon still serves an older client, or two installations would take turns."""
    return bool(status["is_replaced"] or status["installation"] < _OURS)


def _status_when_free(files: DaemonFiles) -> dict[str, Any]:
    """On a busy machine, one that is still using the processor may only be slow."""
    for _ in range(_LOADING_SILENCE_SECONDS // _STATUS_SECONDS):
        worked = daemon_process.processor_seconds(files)
        try:
            return daemon_status(files)
        except Unreachable as error:
            if not error.timed_out or daemon_process.processor_seconds(files) == worked:
                raise
    return daemon_status(files)


def _ensure_daemon(files: DaemonFiles) -> None:
    try:
        files.make_folders()
        with daemon_process.open_locked(files.start_lock, _LOCK_SECONDS):
            try:
                if not is_outdated(_status_when_free(files)):
                    return
                daemon_process.stop(files)
            except GeexError as error:
                is_hung = isinstance(error, Unreachable) and error.timed_out
                daemon_process.stop(files, is_hung=is_hung)
            daemon_process.spawn(files)
    except OSError as error:
        raise CannotStart(f"{error.filename or files.folder}: {error.strerror}") from None
