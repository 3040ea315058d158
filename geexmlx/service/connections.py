"""HTTP to a `geex serve` or to the daemon, over connections that are kept between requests."""

import json
import os
import socket
import threading
import uuid
import weakref
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from geexmlx.errors import ContextError, GeexError, RequestError

_ANSWER_SECONDS = 10  # to connect, and then to hear that a request is accepted
_MAX_IDLE = 8
_ERRORS = {
    "context_length_exceeded": ContextError,
    "body_too_large": ContextError,
    "invalid_value": RequestError,
}


class Unreachable(GeexError):
    def __init__(self, message: str, cause: Exception | None = None) -> None:
        super().__init__(message)
        self.timed_out = isinstance(cause, TimeoutError)


class Connections:
    def __init__(
        self, url: str, api_key: str | None, name: str, seconds: float = _ANSWER_SECONDS
    ) -> None:
        try:
            self._url = urlsplit(url if "://" in url else f"http://{url}")
            is_valid = (
                self._url.scheme in ("http", "https") and self._url.hostname and self._url.port != 0
            )
        except ValueError:
            is_valid = False
        if not is_valid:
            raise RequestError(
                f"{url!r} is not a server's address. Write it like http://127.0.0.1:8012."
            )
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise RequestError("The API key must be printable ASCII.")
        self.address = self._url.netloc
        self.name = name
        """By which the other end knows this client."""
        self.in_doubt = threading.Event()
        """Set by a failure to reach the other end, and by closing."""
        self.is_closed = False
        self._seconds = seconds
        self._headers = {"Content-Type": "application/json", "X-Geex-Client": self.name}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"
        self._idle: list[HTTPConnection] = []
        self._all: weakref.WeakSet[HTTPConnection] = weakref.WeakSet()
        self._all_lock = threading.Lock()
        self._process = os.getpid()

    def call(self, route: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """For a route whose reply is one object."""
        replies = list(Exchange(self).send(route, body))
        if len(replies) != 1:
            raise GeexError(f"{self.address} is not a `geex serve`.")
        return replies[0]

    def close(self) -> None:
        self.is_closed = True
        self.in_doubt.set()
        self._drop_idle()

    def abort(self) -> None:
        """Like `close`, but the requests under way fail at once."""
        self.close()
        with self._all_lock:
            sockets = [connection.sock for connection in self._all]
        for open_socket in filter(None, sockets):
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)

    def unreachable(self, cause: Exception | None) -> Unreachable:
        """With no `cause`, a reply has ended too soon."""
        self.in_doubt.set()
        if cause is None:
            return Unreachable(f"The server at {self.address} stopped in the middle of its answer.")
        return Unreachable(
            f"Cannot reach the server at {self.address} ({cause}). "
            "Start it with `geex serve`, or drop --server.",
            cause,
        )

    def request(
        self, route: str, body: dict[str, Any] | None
    ) -> tuple[HTTPConnection, HTTPResponse]:
        """Sends it again if a kept connection turns out to have been closed by the server."""
        if self.is_closed:
            raise self._closed_error()
        if self._process != os.getpid():  # a forked child must not talk on its parent's sockets
            self._process = os.getpid()
            self._drop_idle()
        path = self._url.path.rstrip("/").removesuffix("/v1") + route
        content = None if body is None else self._encode(body)
        while True:
            connection = self._take()
            was_kept = connection.sock is not None
            try:
                connection.request("POST" if content else "GET", path, content, self._headers)
                return connection, connection.getresponse()
            except (OSError, HTTPException) as error:
                connection.close()
                if not was_kept or self.is_closed or isinstance(error, TimeoutError):
                    raise

    def give_back(self, connection: HTTPConnection) -> None:
        if self.is_closed or connection.sock is None or len(self._idle) >= _MAX_IDLE:
            connection.close()
        else:
            connection.sock.settimeout(self._seconds)
            self._idle.append(connection)

    def _closed_error(self) -> GeexError:
        return GeexError("The connection to the server is closed. Connect again.")

    def _encode(self, body: dict[str, Any]) -> bytes:
        try:
            return json.dumps(body, default=dict).encode()  # a message may be any mapping
        except (TypeError, ValueError, RecursionError):
            raise RequestError("Messages and tools must hold only what JSON can.") from None

    def _take(self) -> HTTPConnection:
        with suppress(IndexError):
            return self._idle.pop()
        connection = self._new_connection()
        with self._all_lock:
            self._all.add(connection)
        return connection

    def _new_connection(self) -> HTTPConnection:
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        return kind(self._url.hostname or "", self._url.port, timeout=self._seconds)

    def _drop_idle(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()


class SocketConnections(Connections):
    """To the daemon. `prefix` goes before each route."""

    def __init__(self, path: Path, prefix: str = "", seconds: float = _ANSWER_SECONDS) -> None:
        super().__init__(f"http://localhost{prefix}", None, uuid.uuid4().hex, seconds)
        self.address = str(path)

    def unreachable(self, cause: Exception | None) -> Unreachable:
        return Unreachable("The daemon has stopped answering. Ask again.", cause)

    def _closed_error(self) -> GeexError:
        return Unreachable("The daemon has stopped, or has freed this model. Ask again.")

    def _encode(self, body: dict[str, Any]) -> bytes:
        from pydantic_core import to_json  # several times as fast, for the text of a keystroke

        with suppress(ValueError):  # it refuses a lone surrogate
            return to_json(body)
        return super()._encode(body)

    def _new_connection(self) -> HTTPConnection:
        return _UnixConnection(self.address, self._seconds)


class _UnixConnection(HTTPConnection):
    def __init__(self, path: str, seconds: float) -> None:
        super().__init__("localhost", timeout=seconds)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


class Exchange:
    """One request and its reply, which is lines of JSON."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._socket: socket.socket | None = None
        self._lock = threading.RLock()  # a hang-up must not reach the connection's next user
        self.has_hung_up = False

    def send(
        self, route: str, body: dict[str, Any] | None, *, is_slow: bool = False
    ) -> Generator[dict[str, Any], None, None]:
        """`is_slow` lets the reply take any time once it has begun, as a cold prompt may."""
        with self._reaching():
            connection, response = self._connections.request(route, body)
        is_reusable = False
        try:
            with self._reaching():
                self._socket = connection.sock
                if is_slow and self._socket:
                    self._socket.settimeout(None)
                for line in response if response.status != 404 else [b""]:
                    yield self._parse(line, response.status)
                response.close()
                is_reusable = True
        finally:
            with self._lock:
                self._socket = None
            if is_reusable and not self.has_hung_up:
                self._connections.give_back(connection)
            else:
                response.close()
                connection.close()

    def allow_silence(self, seconds: float) -> None:
        """Between the lines of a reply that has begun."""
        if self._socket:
            self._socket.settimeout(seconds)

    def hang_up(self) -> None:
        """From any thread. The server stops the request, and its reader sees the reply end."""
        with self._lock, suppress(OSError):
            if self._socket:
                self.has_hung_up = True
                self._socket.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, HTTPException) as error:
            if not self.has_hung_up:
                raise self._connections.unreachable(error) from None

    def _parse(self, line: bytes, status: int) -> dict[str, Any]:
        try:
            event = dict(json.loads(line))
            error = event.get("error") and (event["error"]["message"], event["error"]["code"])
        except (ValueError, TypeError, KeyError):
            raise GeexError(
                f"{self._connections.address} is not a `geex serve` (HTTP {status})."
            ) from None
        if error:
            raise _ERRORS.get(error[1], GeexError)(error[0])
        return event
