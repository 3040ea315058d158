"""Serves our own routes: a `Service` over HTTP, and two simpler forms for scripts and the page.

A reply is lines of JSON: `{"text": …}` as the text becomes certain, then `{"completion": …}`.
"""

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from geexmlx import __version__
from geexmlx.api import requests
from geexmlx.api.options import (
    PROGRAM_TOKENS,
    SUGGESTION_TOKENS,
    Options,
    read_options,
)
from geexmlx.api.requests import MAX_SNIPPETS, Provenance, Raw, Write
from geexmlx.api.wire import Message, encode, options_from_json, request_from_json
from geexmlx.editing.journal import MAX_CHARACTERS
from geexmlx.prompts.context.kinds import KINDS
from geexmlx.prompts.edit.places import interrupts_a_rename
from geexmlx.prompts.language.lookup import require_language
from geexmlx.prompts.language.table import LANGUAGES
from geexmlx.prompts.write.spotting import request_before
from geexmlx.server.parameters import Parameters
from geexmlx.server.replies import json_response, line, read_body, to_json
from geexmlx.server.responding import Chunks, LastChunk, ModelResponse
from geexmlx.server.state import client_of, state_of
from geexmlx.service.submissions import pieces_of
from geexmlx.workspace.privacy import Label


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


class _RequestBody(_Body):
    """The body that a `ServerService` sends. `api/wire.py` reads most of its fields."""

    request: dict[str, Any]

    def asked(self) -> requests.Request:
        """Returns the request without its files' paths, which must not be looked up here."""
        self.check_stops()
        request = request_from_json(dict(self))
        provenance = Provenance(may_be_stored=request.provenance.may_be_stored)
        return replace(request, provenance=provenance)


class _ControlBody(BaseModel, extra="allow"):
    id: str


class _CompleteBody(_Body):
    prefix: str
    suffix: str = ""
    language: str | None = None
    name: str | None = None
    context: dict[str, str] = Field(default_factory=dict, max_length=MAX_SNIPPETS)
    raw: bool = False
    spot_requests: bool = False
    """If the prefix ends in a request for code, the only line of the reply describes that."""
    automatic: bool = False
    """Whether typing triggered the request. The answer is then cut to what is likely enough."""
    earlier: str | None = Field(default=None, max_length=MAX_CHARACTERS)
    """The document before its last change, so that a rename is not taken for half a name."""
    max_tokens: int | None = SUGGESTION_TOKENS


class _WriteBody(_Body):
    request: str
    language: str | None = None
    max_tokens: int | None = PROGRAM_TOKENS


def _lines(replies: Iterable[Message]) -> Chunks:
    for reply in replies:
        chunk = encode(reply).decode()
        yield LastChunk(chunk) if "completion" in reply else chunk


async def submit(request: Request) -> Response:
    body, state = await read_body(request, _RequestBody), state_of(request)

    def write(response: ModelResponse) -> Chunks:
        yield from _lines(
            state.submissions.replies(
                body.asked(), dict(body), state.service, response.submit, client_of(request)
            )
        )

    return ModelResponse(request, write, "application/x-ndjson", body.user)


async def control(request: Request) -> Response:
    body, submissions = await read_body(request, _ControlBody), state_of(request).submissions
    return json_response({"found": submissions.steer(dict(body), client_of(request))})


async def show_prompt(request: Request) -> Response:
    body, state = await read_body(request, _RequestBody), state_of(request)

    def write(response: ModelResponse) -> Chunks:
        options = options_from_json(dict(body))
        prompt = state.service.prompt(body.asked(), options, client=response.client)
        yield to_json({"prompt": prompt})

    return ModelResponse(request, write, "application/json", body.user)


async def complete(request: Request) -> Response:
    body, state = await read_body(request, _CompleteBody), state_of(request)
    options = body.all_options()
    if body.automatic and "min_confidence" not in body.model_fields_set:
        options = replace(options, min_confidence=state.min_confidence)

    def write(response: ModelResponse) -> Chunks:
        if body.raw:
            yield from _lines(pieces_of(response.submit(Raw(body.prefix), options)))
            return
        if body.spot_requests and body.language:
            typed = request_before(body.prefix, body.suffix, require_language(body.language))
            if typed:
                yield line({"request": asdict(typed)})
                return
        path = None if body.name is None else Label(body.name)
        context = {Label(name): text for name, text in body.context.items()}
        reader = state.documents.of(response.client)
        asked = reader.ask(body.prefix, body.suffix, body.language, path, context)
        asked = replace(asked, request=replace(asked.request, is_automatic=body.automatic))
        handle = response.ask(asked, options)
        if body.automatic and body.earlier is not None:
            done = handle.result()
            if interrupts_a_rename(done.text, body.prefix, body.suffix, [body.earlier]):
                done = replace(done, text="", empty_reason="a rename is under way", edits=())
            yield from _lines([{"text": done.text}, {"completion": done.to_json()}])
        else:
            yield from _lines(pieces_of(handle))

    return ModelResponse(request, write, "application/x-ndjson", body.user)


async def write_program(request: Request) -> Response:
    body = await read_body(request, _WriteBody)
    options = body.all_options()

    def write(response: ModelResponse) -> Chunks:
        yield from _lines(pieces_of(response.submit(Write(body.request, body.language), options)))

    return ModelResponse(request, write, "application/x-ndjson", body.user)


async def describe_model(request: Request) -> Response:
    info = asdict(state_of(request).service.describe())
    del info["daemon"]
    languages = [language.name for language in LANGUAGES]
    comments = {language.name: language.comments for language in LANGUAGES}
    known = {"languages": languages, "comments": comments, "context_kinds": list(KINDS)}
    return json_response({**info, **known, "version": __version__})
