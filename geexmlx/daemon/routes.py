"""The daemon's routes. Under `/models/ID`, each model has those of `server/native.py`."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Callable

import psutil
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from geexmlx import __version__
from geexmlx.daemon.held_model import Inbox
from geexmlx.daemon.model_cache import ModelCache
from geexmlx.errors import GeexError
from geexmlx.server.replies import error_response, json_response, read_body, to_json
from geexmlx.service.shared import PULSE_SECONDS
from geexmlx.settings.stamps import installation
from geexmlx.settings.values import Settings

_MODEL_ROUTE = re.compile(r"/models/(?P<id>\w+)(?P<route>/.*)")


class _HoldBody(BaseModel):
    settings: Settings
    borrows: bool = False


class _ReleaseBody(BaseModel):
    id: str
    client: str


class Routes:
    def __init__(self, models: ModelCache) -> None:
        self._models = models
        self._installation = installation()
        self.is_leaving = False
        self._own = Starlette(
            routes=[
                Route("/daemon/status", self._status),
                Route("/daemon/hold", self._hold, methods=["POST"]),
                Route("/daemon/release", self._release, methods=["POST"]),
            ],
            exception_handlers={GeexError: _explain},
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Every keystroke comes this way, so it passes through only its model's middleware."""
        if not (found := _MODEL_ROUTE.fullmatch(scope["path"])):
            return await self._own(scope, receive, send)
        model = self._models.find(found["id"])
        if not (model and model.routes):
            refusal = GeexError("The daemon has freed this model. Ask again.")
            return await error_response(refusal, scope["path"])(scope, receive, send)
        model.used_at = time.monotonic()
        return await model.routes({**scope, "path": found["route"]}, receive, send)

    async def _status(self, request: Request) -> Response:
        """Every version must keep `installation` and `is_replaced`: they are the handshake."""
        models = [model.status() for model in self._models.held]
        status = {
            "pid": os.getpid(),
            "version": __version__,
            "installation": self._installation,
            "is_replaced": installation() != self._installation,
            "resident_bytes": psutil.Process().memory_info().rss,
            "clients": sum(model["clients"] for model in models),
            "models": models,
        }
        return json_response(status)

    async def _hold(self, request: Request) -> Response:
        """The reply lasts until the client hangs up or the model is freed."""
        body, client = await read_body(request, _HoldBody), request.headers["x-geex-client"]
        model = (
            None if self.is_leaving else self._models.obtain(body.settings, borrows=body.borrows)
        )
        if model is None:
            return json_response({"freed": True})
        return _Holding(_with_pulse(model.join(client)), lambda: model.leave(client))

    async def _release(self, request: Request) -> Response:
        """Answers once the memory is back, since the client may be about to plan another model."""
        body = await read_body(request, _ReleaseBody)
        if model := self._models.find(body.id):
            model.leave(body.client)
            if not model.clients:
                model.free()
                await asyncio.wait([model.life])
        return json_response({})


class _Holding(StreamingResponse):
    def __init__(self, lines: AsyncIterator[str], on_end: Callable[[], None]) -> None:
        super().__init__(lines, media_type="application/x-ndjson")
        self._on_end = on_end

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        streaming = asyncio.ensure_future(self.stream_response(send))
        hanging_up = asyncio.ensure_future(self.listen_for_disconnect(receive))
        try:
            await asyncio.wait([streaming, hanging_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            streaming.cancel()
            hanging_up.cancel()
            self._on_end()


async def _with_pulse(inbox: Inbox) -> AsyncIterator[str]:
    while True:
        try:
            async with asyncio.timeout(PULSE_SECONDS):
                event = await inbox.get()
        except TimeoutError:
            event = {}
        if event is None:
            return
        yield to_json(event) + "\n"


async def _explain(request: Request, error: Exception) -> Response:
    assert isinstance(error, GeexError)
    return error_response(error, request.scope["path"])
