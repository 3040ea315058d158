"""Bounds the wait for a request's body, so that a stalled client cannot hold the server."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from geexmlx.server.replies import HttpError

_PATIENCE_SECONDS = 60  # between two pieces of a body
_LEAVING_SECONDS = 2  # for all that is left of it


class BodyDeadlines:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._waits: set[asyncio.Timeout] = set()
        self._leaving_at: float | None = None

    def hurry(self) -> None:
        """The server is stopping."""
        self._leaving_at = asyncio.get_running_loop().time() + _LEAVING_SECONDS
        for wait in self._waits:
            if not wait.expired():
                wait.reschedule(self._leaving_at)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_whole = False

        async def receive_in_time() -> Message:
            nonlocal is_whole
            if is_whole:  # only a hang-up can follow
                return await receive()
            message = await self._next_piece(receive)
            is_whole = not message.get("more_body")
            return message

        await self._app(scope, receive_in_time, send)

    async def _next_piece(self, receive: Receive) -> Message:
        deadline = self._leaving_at or asyncio.get_running_loop().time() + _PATIENCE_SECONDS
        wait = asyncio.timeout_at(deadline)
        self._waits.add(wait)
        try:
            async with wait:
                return await receive()
        except TimeoutError:
            raise HttpError(
                408, "body_incomplete", "The rest of the body did not arrive. Send it again."
            ) from None
        finally:
            self._waits.remove(wait)
