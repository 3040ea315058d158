"""Sends a reply that needs the model. Other threads make it, and a hang-up cancels it."""

import asyncio
import logging
import threading
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from geexmlx.api import requests
from geexmlx.api.options import Options
from geexmlx.api.service import Handle, Priority
from geexmlx.errors import GeexError
from geexmlx.server.replies import describe, error_response, event, line
from geexmlx.server.state import client_of, state_of
from geexmlx.workspace.reader import Asked

log = logging.getLogger(__name__)

_STOPPING_POLL_SECONDS = 0.1

Chunks = Generator[str, None, None]
Framing = Literal["application/json", "text/event-stream", "application/x-ndjson"]


class LastChunk(str):
    """Marks a chunk as the last, which saves waiting for another thread to say so."""


class ModelResponse(Response):
    def __init__(
        self,
        request: Request,
        write: "Callable[[ModelResponse], Chunks]",
        framing: Framing,
        user: str | None = None,
        *,
        breaks_off: bool = False,
    ) -> None:
        """Prepares to send the chunks that `write` yields. `write` runs in other threads.

        A failure before the first chunk gets an error status. `breaks_off` leaves a failure's reply
        unfinished, for a client that notices nothing else.
        """
        self._breaks_off = breaks_off
        self._state, self.client = state_of(request), client_of(request, user)
        self._write, self._framing = write, framing
        self._handles: list[Handle] = []
        self._has_started = False
        self.stopped = threading.Event()
        """Set once nobody wants the rest of the reply."""

    def submit(
        self,
        request: requests.Request,
        options: Options,
        priority: Priority | None = None,
        replaces: Handle | None = None,
    ) -> Handle:
        """Submits a request for `write`. It is cancelled when this response ends."""
        handle = self._state.service.submit(
            request, options, priority=priority, client=self.client, replaces=replaces
        )
        handle = self._state.metrics.watched(handle)
        self._handles.append(handle)
        if self.stopped.is_set():
            handle.cancel()
        return handle

    def ask(self, question: Asked | requests.Request, options: Options) -> Handle:
        """Submits a request for `write`, and vets the answer if it is for a cursor."""
        if isinstance(question, Asked):
            return question.vetted(self.submit(question.request, options), options)
        return self.submit(question, options)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_sending = False

        async def send_watched(message: Message) -> None:
            nonlocal is_sending
            is_sending = True
            await send(message)
            is_sending = False

        answering = asyncio.ensure_future(self._answer(scope, receive, send_watched))
        watching = asyncio.ensure_future(self._stop_on_hang_up(receive))
        try:
            await asyncio.wait([answering])
        except asyncio.CancelledError:  # the time for draining is up
            self._stop()
            while not answering.done():
                if is_sending:  # to a client that has stopped reading
                    answering.cancel()
                await asyncio.wait([answering], timeout=_STOPPING_POLL_SECONDS)
        finally:
            self._stop()
            watching.cancel()
        if not answering.cancelled():
            answering.result()

    async def _stop_on_hang_up(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._stop()

    def _stop(self) -> None:
        self.stopped.set()
        for handle in self._handles:
            handle.cancel()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with self._state.admission.admit(self.client), closing(self._write(self)) as chunks:
                while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
                    await self._send(send, chunk)
                    if isinstance(chunk, LastChunk):
                        return None
        except GeexError as error:
            status, content = describe(error, scope["path"])
            if self._breaks_off:
                log.info("Refused a request: %s", error)  # its sender will not show why
                return await self._send(send, line(content), status)
            if not self._has_started:
                return await error_response(error, scope["path"])(scope, receive, send)
            is_event = self._framing == "text/event-stream"
            await self._send(send, event(content) if is_event else line(content))
        return await send({"type": "http.response.body"})

    async def _send(self, send: Send, chunk: str, status: int = 200) -> None:
        if not self._has_started:
            self._has_started = True
            headers = [(b"content-type", self._framing.encode()), (b"cache-control", b"no-store")]
            if self._framing == "application/json" and status == 200:
                headers.append((b"content-length", b"%d" % len(chunk)))
            await send({"type": "http.response.start", "status": status, "headers": headers})
        has_more = not isinstance(chunk, LastChunk)
        await send({"type": "http.response.body", "body": chunk.encode(), "more_body": has_more})
