"""One model in the daemon, from its loading to its closing, and the clients that hold it."""

import asyncio
import logging
import os
import sys
import time
import uuid
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

from starlette.types import ASGIApp

from geexmlx.errors import GeexError
from geexmlx.library.locations import Location
from geexmlx.server.app import build_private_app
from geexmlx.server.replies import describe
from geexmlx.service.local import LocalService
from geexmlx.service.neighbours import Claim, load_beside_others
from geexmlx.settings.values import MODEL_SETTINGS, Settings

log = logging.getLogger(__name__)

Inbox = asyncio.Queue[dict[str, Any] | None]
"""What a client is to be told. None ends its hold."""
MakeRoom = Callable[["HeldModel", Claim], Coroutine[Any, Any, None]]


class HeldModel:
    """Only the event loop changes it."""

    def __init__(self, location: Location, settings: Settings, make_room: MakeRoom) -> None:
        self.id = uuid.uuid4().hex
        self.location, self.settings = location, settings
        self.service: LocalService | None = None
        self.routes: ASGIApp | None = None
        self.claim: Claim | None = None
        self.clients: dict[str, Inbox] = {}
        self.used_at = time.monotonic()
        self.is_freed = False
        self._freeing = asyncio.Event()
        self._news: dict[str, Any] = {}  # the latest, for a client that joins
        self.life = asyncio.create_task(self._live(make_room))
        """Done once its memory is given back."""

    def suits(self, location: Location, settings: Settings, *, borrows: bool) -> bool:
        """A command that names no backend, threads or memory takes what the editors chose."""
        if self.is_freed or location.folder != self.location.folder:
            return False
        names = set(MODEL_SETTINGS) - {"model"}
        if borrows:
            if self.service is None:
                return False
            if settings.backend in ("auto", self.service.plan.backend):
                names.remove("backend")
            names -= {n for n in ("threads", "memory", "gpu_memory") if not getattr(settings, n)}
        return all(getattr(settings, name) == getattr(self.settings, name) for name in names)

    def join(self, client: str) -> Inbox:
        inbox = self.clients[client] = Inbox()
        inbox.put_nowait(self._news)
        return inbox

    def leave(self, client: str) -> None:
        self.clients.pop(client, None)
        self.used_at = time.monotonic()
        if not self.clients and self.service is None:  # nobody is waiting for the download
            self.free()

    def tell(self, event: dict[str, Any] | None) -> None:
        for inbox in self.clients.values():
            inbox.put_nowait(event)

    def free(self, last_word: dict[str, Any] | None = None) -> None:
        if not self.is_freed:
            self.is_freed = True
            self.tell(last_word or {"freed": True})
            self.tell(None)
            self._freeing.set()

    def status(self) -> dict[str, Any]:
        return {
            "name": self.location.name,
            "state": "ready" if self.service else "loading",
            "backend": self.service.plan.backend if self.service else None,
            "clients": len(self.clients),
            "planned_bytes": self.service.plan.peak_bytes if self.service else None,
            "idle_seconds": round(time.monotonic() - self.used_at),
        }

    async def _live(self, make_room: MakeRoom) -> None:
        try:
            service = await asyncio.to_thread(self._load, make_room, asyncio.get_running_loop())
        except Exception as error:
            if not isinstance(error, GeexError):
                log.exception("Loading failed")
                error = GeexError(f"Loading failed: {error!r}")
            return self.free(describe(error, "/daemon/hold")[1])
        log.info("Loaded %s: %s.", service.name, service.plan)
        self.service, self.routes = service, build_private_app(service)
        self._announce({"ready": {"id": self.id, "pid": os.getpid()}})
        await self._freeing.wait()
        self.service = self.routes = None
        await asyncio.to_thread(service.close)
        log.info("Freed %s.", service.name)
        return None

    def _load(self, make_room: MakeRoom, loop: asyncio.AbstractEventLoop) -> LocalService:
        reported = None

        def require_wanted() -> None:
            if self.is_freed:
                raise GeexError("Loading was called off.")

        def progress(task: str, done: int, total: int) -> None:
            nonlocal reported
            require_wanted()
            if reported != (step := (task, 100 * done // max(total, 1))):
                reported = step
                loop.call_soon_threadsafe(self._announce, {"progress": [task, done, total]})

        def wait_for_room(claim: Claim) -> None:
            require_wanted()
            asyncio.run_coroutine_threadsafe(make_room(self, claim), loop).result()

        unlimited = replace(self.settings, prompt_tokens=sys.maxsize)  # each request has its own
        return load_beside_others(unlimited, progress, wait_for_room)

    def _announce(self, news: dict[str, Any]) -> None:
        self._news = news
        self.tell(news)
