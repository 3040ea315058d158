"""Who runs next. A few requests run at once, a token each in turn; the rest wait here."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from geexmlx.server.replies import HttpError

RUNNING = 4
RUNNING_LONG = 2
"""So there is always room for a short completion."""
WAITING = 64
WAITING_A_CLIENT = 32


@dataclass(eq=False)
class _Ticket:
    client: str
    is_long: bool
    called: asyncio.Event = field(default_factory=asyncio.Event)


class Turns:
    def __init__(self) -> None:
        self.running: list[_Ticket] = []
        self.waiting: list[_Ticket] = []

    @asynccontextmanager
    async def take(self, client: str, *, is_long: bool) -> AsyncIterator[None]:
        own = sum(ticket.client == client for ticket in self.waiting)
        if len(self.waiting) >= WAITING or own >= WAITING_A_CLIENT:
            raise HttpError(429, "queue_full", "Too many requests are waiting. Try again shortly.")
        ticket = _Ticket(client, is_long)
        self.waiting.append(ticket)
        try:
            self._call_next()
            await ticket.called.wait()
            yield
        finally:
            (self.running if ticket.called.is_set() else self.waiting).remove(ticket)
            self._call_next()

    def _call_next(self) -> None:
        """The client with the fewest running goes first, and then to the back of the line."""
        while len(self.running) < RUNNING:
            has_room_for_long = sum(ticket.is_long for ticket in self.running) < RUNNING_LONG
            ready = [ticket for ticket in self.waiting if has_room_for_long or not ticket.is_long]
            if not ready:
                return
            busy = Counter(ticket.client for ticket in self.running)
            chosen = min(ready, key=lambda ticket: busy[ticket.client])
            self.waiting.remove(chosen)
            self.waiting.sort(key=lambda ticket: ticket.client == chosen.client)
            self.running.append(chosen)
            chosen.called.set()
