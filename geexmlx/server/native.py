"""Our own routes: a `Service` over HTTP, and two simpler forms of it for scripts and the page.

A reply is lines of JSON: `{"text": …}` as the text becomes certain, then `{"completion": …}`.
"""

from dataclasses import asdict, replace
from typing import Any, Literal, cast

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from geexmlx import __version__
from geexmlx.api import requests
from geexmlx.api.options import (
    PROGRAM_TOKENS,
    SUGGESTION_TOKENS,
    OptionKeywords,
    Options,
    read_options,
)
from geexmlx.api.requests import Provenance, Raw, Write, request_from_json
from geexmlx.api.results import Stream
from geexmlx.api.service import Priority
from geexmlx.errors import TooSlow
from geexmlx.prompts.language.lookup import require_language
from geexmlx.prompts.language.table import LANGUAGES
from geexmlx.prompts.write.spotting import request_before
from geexmlx.server.parameters import Parameters
from geexmlx.server.replies import json_response, read_body, to_json
from geexmlx.server.responding import Chunks, LastChunk, ModelResponse
from geexmlx.server.state import State, client_of, state_of
from geexmlx.workspace.privacy import Label

_PriorityName = Literal["keystroke", "chat", "background"]


class _Body(Parameters):
    max_tokens: int | None = None
    timeout: float | None = None
    min_confidence: float = 0.0

    def all_options(self) -> Options:
        own = read_options(
            {"seed": self.seed, "timeout": self.timeout, "min_confidence": self.min_confidence}, 0
        )
        options = self.options(self.max_tokens)
        return replace(
            options, seed=own.seed, timeout=own.timeout, min_confidence=own.min_confidence
        )


class _Provenance(BaseModel):
    files: list[str] = Field(default_factory=list)
    root: str | None = None
    may_be_stored: bool = True


class _RequestBody(_Body):
    request: dict[str, Any]
    id: str | None = None
    priority: _PriorityName | None = None
    replaces: str | None = None
    provenance: _Provenance = _Provenance(may_be_stored=False)  # it could never be withdrawn

    def asked(self, state: State) -> requests.Request:
        """A stranger's paths are never looked up on this machine."""
        given = self.provenance
        provenance = Provenance(may_be_stored=given.may_be_stored)
        if state.is_private:
            provenance = Provenance(tuple(given.files), given.root, given.may_be_stored)
        return replace(request_from_json(self.request), provenance=provenance)

    def all_options(self) -> Options:
        given = {name: value for name, value in self if name in OptionKeywords.__annotations__}
        given.pop("cancel", None)
        self.check_stops()
        return read_options(cast(OptionKeywords, given), None)


class _ControlBody(BaseModel):
    id: str
    cancel: bool = False
    hurry: bool = False
    priority: _PriorityName | None = None


class _CompleteBody(_Body):
    prefix: str
    suffix: str = ""
    language: str | None = None
    name: str | None = None
    context: dict[str, str] = Field(default_factory=dict, max_length=256)
    raw: bool = False
    spot_requests: bool = False
    """If the prefix ends in a request for code, the only line of the reply describes that."""
    max_tokens: int | None = SUGGESTION_TOKENS


class _WriteBody(_Body):
    request: str
    language: str | None = None
    max_tokens: int | None = PROGRAM_TOKENS


def _lines(stream: Stream) -> Chunks:
    for piece in stream:
        yield to_json({"text": piece}) + "\n"
    yield LastChunk(to_json({"completion": stream.result().to_json()}) + "\n")


async def submit(request: Request) -> Response:
    """The first line says that the request is accepted, and from then on `control` can steer it."""
    body, state, sender = (
        await read_body(request, _RequestBody),
        state_of(request),
        client_of(request),
    )
    options = body.all_options()

    def write(response: ModelResponse) -> Chunks:
        priority = Priority[body.priority.upper()] if body.priority else None
        replaced = state.steerable.get((sender, body.replaces)) if body.replaces else None
        try:
            handle = response.submit(body.asked(state), options, priority, replaced)
        except TooSlow as refusal:
            yield LastChunk(to_json({"too_slow": refusal.prompt_tokens}) + "\n")
            return
        handle.start()
        if body.id:
            state.steerable[sender, body.id] = handle
        try:
            yield to_json({"prompt_tokens": state.service.describe().prompt_tokens}) + "\n"
            yield from _lines(handle)
        finally:
            if body.id:
                state.steerable.pop((sender, body.id), None)

    return ModelResponse(request, write, "application/x-ndjson", body.user)


async def control(request: Request) -> Response:
    body = await read_body(request, _ControlBody)
    handle = state_of(request).steerable.get((client_of(request), body.id))
    if handle and body.priority:
        handle.promote(Priority[body.priority.upper()])
    if handle and body.hurry:
        handle.hurry()
    if handle and body.cancel:
        handle.cancel()
    return json_response({"found": handle is not None})


async def show_prompt(request: Request) -> Response:
    body, state = await read_body(request, _RequestBody), state_of(request)

    def write(response: ModelResponse) -> Chunks:
        prompt = state.service.prompt(body.asked(state), body.all_options(), client=response.client)
        yield to_json({"prompt": prompt})

    return ModelResponse(request, write, "application/json", body.user)


async def complete(request: Request) -> Response:
    body, documents = await read_body(request, _CompleteBody), state_of(request).documents
    options = body.all_options()

    def write(response: ModelResponse) -> Chunks:
        if body.raw:
            yield from _lines(response.submit(Raw(body.prefix), options))
            return
        if body.spot_requests and body.language:
            typed = request_before(body.prefix, body.suffix, require_language(body.language))
            if typed:
                yield to_json({"request": asdict(typed)}) + "\n"
                return
        path = None if body.name is None else Label(body.name)
        context = {Label(name): text for name, text in body.context.items()}
        reader = documents.of(response.client)
        asked = reader.suggest(body.prefix, body.suffix, body.language, path, context)
        yield from _lines(response.submit(asked, options))

    return ModelResponse(request, write, "application/x-ndjson", body.user)


async def write_program(request: Request) -> Response:
    body = await read_body(request, _WriteBody)
    options = body.all_options()

    def write(response: ModelResponse) -> Chunks:
        yield from _lines(response.submit(Write(body.request, body.language), options))

    return ModelResponse(request, write, "application/x-ndjson", body.user)


async def describe_model(request: Request) -> Response:
    info = asdict(state_of(request).service.describe())
    languages = [language.name for language in LANGUAGES]
    comments = {language.name: language.comments for language in LANGUAGES}
    return json_response(
        {**info, "languages": languages, "comments": comments, "version": __version__}
    )
