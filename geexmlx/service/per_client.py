"""Keeps what is remembered of one client's text from every other."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_REMEMBERED_CLIENTS = 16


class PerClient(Generic[T]):
    """A shared cache would show, by how soon it answers, whether another client had sent a text.

    Any thread may call it. A client that has been forgotten starts again with a new `T`.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._by_client: dict[str, T] = {}  # the one seen longest ago first
        self._lock = threading.Lock()

    def of(self, client: str) -> T:
        with self._lock:
            own = self._by_client.pop(client) if client in self._by_client else self._make()
            self._by_client[client] = own
            if len(self._by_client) > _REMEMBERED_CLIENTS:
                del self._by_client[next(iter(self._by_client))]
            return own

    def clear(self) -> None:
        with self._lock:
            self._by_client.clear()
