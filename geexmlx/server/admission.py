"""Bounds the requests in hand, before any work is spent on them. The scheduler orders them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from geexmlx.server.replies import HttpError

IN_HAND = 80
IN_HAND_A_CLIENT = 48


class Admission:
    def __init__(self) -> None:
        self._in_hand: Counter[str] = Counter()

    def __len__(self) -> int:
        return self._in_hand.total()

    @contextmanager
    def admit(self, client: str) -> Iterator[None]:
        if len(self) >= IN_HAND or self._in_hand[client] >= IN_HAND_A_CLIENT:
            raise HttpError(429, "queue_full", "Too many requests are waiting. Try again shortly.")
        self._in_hand[client] += 1
        try:
            yield
        finally:
            self._in_hand -= Counter([client])  # this also forgets a client at zero
