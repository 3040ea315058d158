"""The daemon's life, from listening to leaving."""

import asyncio
import logging
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from geexmlx.daemon.model_cache import ModelCache
from geexmlx.daemon.routes import Routes
from geexmlx.server.app import Server, serve
from geexmlx.service.daemon_process import LEAVING_SECONDS, DaemonFiles

log = logging.getLogger(__name__)

_ROUND_SECONDS = 1
_STUCK_SECONDS = 300  # in one step of a model


class _Notices(logging.Handler):
    """Passes warnings on to the editors, such as why the GPU is not used."""

    def __init__(self, models: ModelCache) -> None:
        super().__init__(logging.WARNING)
        self._models, self._loop = models, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(self._tell, record.getMessage())

    def _tell(self, notice: str) -> None:
        loading = [model for model in self._models.held if model.service is None]
        for model in loading or self._models.held:
            model.tell({"notice": notice})


class _Daemon(Server):
    def __init__(self, files: DaemonFiles, on_ready: Callable[[], None]) -> None:
        self._files, self._on_ready = files, on_ready
        self._models = ModelCache()
        self._routes = Routes(self._models)
        self._socket = files.socket.stat()
        self._signalled = asyncio.Event()
        super().__init__(self._routes, "httptools")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        with suppress(RuntimeError):  # the loop has ended
            asyncio.get_running_loop().call_soon_threadsafe(self._signalled.set)

    async def main_loop(self) -> None:
        """In place of uvicorn's, which wakes ten times a second."""
        logging.getLogger("geexmlx").addHandler(_Notices(self._models))
        self._on_ready()
        while not (reason := self._reason_to_leave()):
            self._models.free_idle()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._signalled.wait(), _ROUND_SECONDS)
        log.info("Leaving: %s.", reason)
        deadline = threading.Timer(LEAVING_SECONDS - 1, os._exit, [1])  # whatever is stuck
        deadline.daemon = True
        deadline.start()
        self._routes.is_leaving = True
        if self._has_socket():
            self._files.socket.unlink(missing_ok=True)
        await self._models.close()

    def _reason_to_leave(self) -> str | None:
        if self._signalled.is_set():
            return "it was asked to"
        if not self._has_socket():
            return "its socket was deleted"
        for model in self._models.held:
            schedulers = model.service.replicas.schedulers if model.service else []
            if any(each.seconds_in_step > _STUCK_SECONDS for each in schedulers):
                log.warning("%s has hung. The next request loads it again.", model.location.name)
                return "a model has hung"
        return None if self._models.is_needed else "no client has come"

    def _has_socket(self) -> bool:
        """Without it, or without its folder, nobody could reach the daemon or stop it."""
        try:
            is_ours = os.path.samestat(self._files.socket.stat(), self._socket)
        except OSError:
            return False
        return is_ours and os.path.exists(self._files.pid)


def run(files: DaemonFiles, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    asyncio.run(serve(_Daemon(files, on_ready), listener))
