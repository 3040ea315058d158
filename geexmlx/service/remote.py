"""A model that a `geex serve` holds, with the same calls and results as one loaded here."""

import json
import socket
import threading
import uuid
from collections.abc import Generator
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import TYPE_CHECKING, Any, Unpack
from urllib.parse import urlsplit

from geexmlx.api.options import Cancellation, OptionKeywords
from geexmlx.api.progress import Progress
from geexmlx.api.results import Completion, Stream, Timings, Usage
from geexmlx.errors import ContextError, GeexError, RequestError
from geexmlx.settings.values import Settings
from geexmlx.workspace.context import Context, display_name, read_context
from geexmlx.workspace.privacy import StrPath

if TYPE_CHECKING:
    from geexmlx.model import Model

_CONNECT_SECONDS = 10
_CANCELLED = Completion(
    "", "cancelled", "", Usage(0, 0, 0), 0, "the request was cancelled", (), Timings(0, 0)
)


def load_or_connect(settings: Settings, progress: Progress) -> "Model | RemoteModel":
    if settings.server:
        return RemoteModel(settings.server, settings.api_key)
    from geexmlx.model import Model
    from geexmlx.service.local import Session

    return Model(Session(settings, progress))


class RemoteModel:
    def __init__(self, url: str, api_key: str | None) -> None:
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
        self._headers = {"Content-Type": "application/json", "X-Geex-Client": uuid.uuid4().hex}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key}"
        described = next(self._exchange("GET", "/geex/model", None, None))
        self.name: str = described["name"]
        self.backend = f"{described['backend']} at {self._url.netloc}"

    def stream(
        self,
        prefix: str,
        *,
        language: str | None = None,
        suffix: str = "",
        path: StrPath | None = None,
        context: Context | None = None,
        raw: bool = False,
        **options: Unpack[OptionKeywords],
    ) -> Stream:
        """Files are read, and private ones left out, here: the server never sees a path."""
        body = {
            "prefix": prefix,
            "suffix": suffix,
            "language": language,
            "name": None if path is None else display_name(path),
            "context": dict(read_context(context, path)),
            "raw": raw,
        }
        return Stream(self._answer("/geex/complete", body, options))

    def stream_write(
        self, request: str, *, language: str | None = None, **options: Unpack[OptionKeywords]
    ) -> Stream:
        return Stream(
            self._answer("/geex/write", {"request": request, "language": language}, options)
        )

    def close(self) -> None:
        """Nothing is held between requests."""

    def _answer(
        self, route: str, body: dict[str, Any], options: OptionKeywords
    ) -> Generator[str, None, Completion]:
        cancel = options.pop("cancel", None)
        for event in self._exchange("POST", route, body | dict(options), cancel):
            if "completion" in event:
                return Completion.from_json(event["completion"])
            yield event["text"]
        if cancel and cancel.is_set():
            return _CANCELLED
        raise GeexError(f"The server at {self._url.netloc} stopped in the middle of its answer.")

    def _exchange(
        self, method: str, route: str, body: dict[str, Any] | None, cancel: Cancellation | None
    ) -> Generator[dict[str, Any], None, None]:
        """The reply's lines of JSON. Closing the connection is how a request is cancelled."""
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        connection = kind(self._url.hostname or "", self._url.port, timeout=_CONNECT_SECONDS)
        finished = threading.Event()
        try:
            path = self._url.path.rstrip("/").removesuffix("/v1") + route
            connection.request(
                method, path, json.dumps(body).encode() if body else None, self._headers
            )
            if body:
                connection.sock.settimeout(None)  # a cold prompt may take minutes
            if cancel:
                arguments = (connection.sock, cancel, finished)
                threading.Thread(target=_hang_up_on, args=arguments, daemon=True).start()
            yield from self._events(connection.getresponse())
        except (OSError, HTTPException) as error:
            if not (cancel and cancel.is_set()):
                raise GeexError(
                    f"Cannot reach the server at {self._url.netloc} ({error}). "
                    "Start it with `geex serve`, or drop --server."
                ) from None
        finally:
            finished.set()
            connection.close()

    def _events(self, response: HTTPResponse) -> Generator[dict[str, Any], None, None]:
        for line in response if response.status != 404 else [b""]:
            try:
                event = dict(json.loads(line))
                error = event.get("error") and (event["error"]["message"], event["error"]["code"])
            except (ValueError, TypeError, KeyError):
                raise GeexError(
                    f"{self._url.netloc} is not a `geex serve` (HTTP {response.status})."
                ) from None
            if error:
                kinds = {"context_length_exceeded": ContextError, "invalid_value": RequestError}
                raise kinds.get(error[1], GeexError)(error[0])
            yield event


def _hang_up_on(connection: socket.socket, cancel: Cancellation, finished: threading.Event) -> None:
    while not finished.wait(0.01):
        if cancel.is_set():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            return
