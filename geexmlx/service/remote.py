"""The `Service` of a model that a `geex serve` holds."""

import threading
import time
import uuid
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from geexmlx.api.options import Cancellation, Options
from geexmlx.api.requests import NOT_STORED, Request, Suggest, request_to_json
from geexmlx.api.results import Completion, Timings, Usage
from geexmlx.api.service import Handle, ModelInfo, Priority
from geexmlx.errors import GeexError, TooSlow
from geexmlx.service.client_name import name_for
from geexmlx.service.connections import Connections, Exchange, Unreachable
from geexmlx.service.redaction import is_typing_credential, without_credentials
from geexmlx.service.trimming import shortened

_CHECK_SECONDS = 2
_CANCEL_SECONDS = 1  # for the server to end a cancelled request, before we hang up on it
_CANCEL_POLL_SECONDS = 0.01
_CANCELLED = Completion(
    "", "cancelled", "", Usage(0, 0, 0), 0, "the request was cancelled", (), Timings(0, 0)
)
_NOT_SENT = replace(
    _CANCELLED,
    finish_reason="stop",
    empty_reason="the cursor is in a credential, which is not sent to a server",
)


class _TypingCredential(GeexError):
    """What is being typed is never altered, and a credential never leaves."""


class RemoteService:
    def __init__(self, url: str, api_key: str | None) -> None:
        self._open(Connections(url, api_key, name_for(url)))

    def _open(self, connections: Connections) -> None:
        self._connections = connections
        self._info = self._ask_for_info()

    def describe(self) -> ModelInfo:
        return replace(self._info, backend=f"{self._info.backend} at {self._connections.address}")

    def prompt(self, request: Request, options: Options, *, client: str = "") -> str:
        body = self._body(request, options) | {"user": client or None}
        return str(self._connections.call("/geex/prompt", body)["prompt"])

    def submit(
        self,
        request: Request,
        options: Options,
        *,
        priority: Priority | None = None,
        client: str = "",
        replaces: Handle | None = None,
    ) -> Handle:
        if replaces:
            replaces.cancel()
        control = _RemoteControl(self._connections)
        try:
            body = self._body(request, options) | {"id": control.id, "user": client or None}
        except _TypingCredential:
            return Handle(control.unsent(), control)
        if priority is not None:
            body["priority"] = priority.name.lower()
        if replaces and isinstance(replaces.control, _RemoteControl):
            body["replaces"] = replaces.control.id  # the cancel may get there second
        events = control.exchange.send("/geex/request", body, is_slow=True)
        accepted = next(events, {})  # a refusal is raised here
        if "too_slow" in accepted:
            next(events, None)  # to the reply's end, so that the connection is kept
            raise TooSlow(accepted["too_slow"])
        # The server may have been restarted with another model since we last asked.
        prompt_tokens = accepted.get("prompt_tokens", self._info.prompt_tokens)
        self._info = replace(self._info, prompt_tokens=prompt_tokens)
        if options.cancel is not None:
            threading.Thread(target=control.watch, args=[options.cancel], daemon=True).start()
        return Handle(control.pieces(events), control)

    def tokenize(self, text: str, *, has_markers: bool = False) -> list[int]:
        body = {"content": text, "parse_special": has_markers}
        return list(self._connections.call("/tokenize", body)["tokens"])

    def detokenize(self, token_ids: Sequence[int]) -> str:
        return str(self._connections.call("/detokenize", {"tokens": list(token_ids)})["content"])

    def running(self) -> int:
        return int(self._connections.call("/health")["running"])

    def close(self) -> None:
        self._connections.close()

    def wait_until_lost(self) -> str | None:
        """Returns why the model can no longer be asked, or None if it is only to be found again."""
        connections, first = self._connections, self._info
        while True:
            connections.in_doubt.wait(_CHECK_SECONDS)
            connections.in_doubt.clear()
            try:
                if connections.is_closed or self._ask_for_info() != first:
                    return None
            except GeexError as error:
                if isinstance(error, Unreachable) and error.timed_out:
                    connections.abort()  # a request under way would wait for ever
                return str(error)

    def _ask_for_info(self) -> ModelInfo:
        described = self._connections.call("/geex/model")
        try:
            return ModelInfo(**{field.name: described[field.name] for field in fields(ModelInfo)})
        except KeyError:
            self.close()
            raise GeexError(
                f"The server at {self._connections.address} runs an older geexmlx. Upgrade it."
            ) from None

    def _body(self, request: Request, options: Options) -> dict[str, Any]:
        request = self._as_sent(request)
        provenance = vars(request.provenance)
        return {"request": request_to_json(request), "provenance": provenance, **options.to_json()}

    def _as_sent(self, request: Request) -> Request:
        """Every request that leaves for a server passes through here."""
        if isinstance(request, Suggest):
            request = shortened(request, self._info.prompt_tokens)
        request = without_credentials(request)
        if request.provenance.files:  # a server would not learn that one is excluded or deleted
            request = replace(request, provenance=NOT_STORED)
        if is_typing_credential(request):
            raise _TypingCredential(f"There is no prompt, since {_NOT_SENT.empty_reason}.")
        return request


class _RemoteControl:
    """Steers a request over a second connection, so that its own can be kept."""

    def __init__(self, connections: Connections) -> None:
        self.id = uuid.uuid4().hex
        self.exchange = Exchange(connections)
        self._connections = connections
        self._is_over = False
        self._is_cancelled = False

    def pieces(self, events: Iterator[dict[str, Any]]) -> Generator[str, None, Completion]:
        completion = None
        try:
            for event in events:
                if "completion" in event:
                    completion = Completion.from_json(event["completion"])
                else:
                    yield event["text"]
        finally:
            self._is_over = True
        if completion or self.exchange.has_hung_up:
            return completion or _CANCELLED
        raise self._connections.unreachable(None)

    def unsent(self) -> Generator[str, None, Completion]:
        self._is_over = True
        yield from ()
        return _NOT_SENT

    def start(self) -> None:
        """The server starts a request as soon as it has it."""

    def cancel(self) -> None:
        if self._is_over or self._is_cancelled:
            return
        self._is_cancelled = True
        self._tell_server(cancel=True)
        deadline = threading.Timer(_CANCEL_SECONDS, self.exchange.hang_up)
        deadline.daemon = True
        deadline.start()

    def promote(self, priority: Priority) -> None:
        self._tell_server(priority=priority.name.lower())

    def hurry(self) -> None:
        self._tell_server(hurry=True)

    def abandon(self) -> None:
        self._is_over = True
        self.exchange.hang_up()

    def watch(self, cancel: Cancellation) -> None:
        while not self._is_over and not cancel.is_set():
            time.sleep(_CANCEL_POLL_SECONDS)
        self.cancel()

    def _tell_server(self, **change: object) -> None:
        def tell() -> None:
            with suppress(GeexError):  # the request's own connection will report it
                self._connections.call("/geex/control", {"id": self.id, **change})

        if not self._is_over:
            threading.Thread(target=tell, daemon=True).start()
