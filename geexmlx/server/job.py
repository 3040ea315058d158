"""A response that waits its turn, runs the model off the event loop, and stops on a hang-up."""

import asyncio
import threading
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from geexmlx.errors import GeexError
from geexmlx.server.admission import Turns
from geexmlx.server.replies import HttpError, describe, error_response, event, to_json

Chunks = Generator[str, None, None]
Framing = Literal["application/json", "text/event-stream", "application/x-ndjson"]


class Job(Response):
    def __init__(
        self,
        request: Request,
        prepare: Callable[[threading.Event], Chunks],
        framing: Framing,
        *,
        is_long: bool,
        user: str | None = None,
    ) -> None:
        """`prepare` builds the prompt, which may fail at once. Its chunks are generated in turn."""
        self._turns: Turns = request.app.state.turns
        self._prepare, self._framing, self._is_long = prepare, framing, is_long
        name = request.headers.get("x-geex-client") or user or request.headers.get("user-agent")
        self._client = f"{request.client.host if request.client else ''} {name}"
        self._cancel = threading.Event()
        self._has_turn = self._has_started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = asyncio.ensure_future(self._answer(scope, receive, send))
        watching = asyncio.ensure_future(self._stop_on_hang_up(receive, answering))
        try:
            await asyncio.wait([answering])
        except asyncio.CancelledError:  # the time for draining is up
            self._stop(answering)
            await asyncio.wait([answering])
        finally:
            self._cancel.set()
            watching.cancel()
        if not answering.cancelled():
            answering.result()
        elif not self._has_started:
            ended = HttpError(503, "shutting_down", "The server is shutting down.")
            await error_response(ended)(scope, receive, send)  # after a hang-up, to nobody

    async def _stop_on_hang_up(self, receive: Receive, answering: asyncio.Future[None]) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._stop(answering)

    def _stop(self, answering: asyncio.Future[None]) -> None:
        self._cancel.set()
        if not self._has_turn:  # otherwise its thread stops by itself, within one step
            answering.cancel()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            chunks = await asyncio.to_thread(self._prepare, self._cancel)
            async with self._turns.take(self._client, is_long=self._is_long):
                self._has_turn = True
                with closing(chunks):
                    while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
                        await self._send(send, chunk)
        except GeexError as error:
            if not self._has_started:
                return await error_response(error)(scope, receive, send)
            content = describe(error)[1]
            is_event = self._framing == "text/event-stream"
            await self._send(send, event(content) if is_event else f"{to_json(content)}\n")
        return await send({"type": "http.response.body"})

    async def _send(self, send: Send, chunk: str) -> None:
        if not self._has_started:
            self._has_started = True
            headers = [(b"content-type", self._framing.encode()), (b"cache-control", b"no-store")]
            if self._framing == "application/json":
                headers.append((b"content-length", b"%d" % len(chunk)))
            await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": chunk.encode(), "more_body": True})
