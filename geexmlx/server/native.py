"""`Model.stream` and `stream_write` over HTTP, for `--server` and the page.

A reply is lines of JSON: `{"text": …}` as the text becomes certain, then `{"completion": …}`.
"""

import threading
from contextlib import closing

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from geexmlx import __version__
from geexmlx.api.options import PROGRAM_TOKENS, SUGGESTION_TOKENS, OptionKeywords
from geexmlx.api.results import Stream
from geexmlx.model import Model
from geexmlx.prompts.language.table import LANGUAGES
from geexmlx.server.job import Chunks, Job
from geexmlx.server.parameters import Parameters
from geexmlx.server.replies import json_response, read_body, to_json
from geexmlx.workspace.privacy import Label


class _Body(Parameters):
    language: str | None = None
    max_tokens: int | None
    timeout: float | None = None
    min_confidence: float = 0.0

    def all_options(self, cancel: threading.Event) -> OptionKeywords:
        options = self.options(self.max_tokens, cancel)
        return {
            **options,
            "seed": self.seed,
            "timeout": self.timeout,
            "min_confidence": self.min_confidence,
        }

    @property
    def is_long(self) -> bool:
        return self.may_run_long(self.max_tokens)


class _CompleteBody(_Body):
    prefix: str
    suffix: str = ""
    name: str | None = None
    context: dict[str, str] = Field(default_factory=dict, max_length=256)
    raw: bool = False
    max_tokens: int | None = SUGGESTION_TOKENS


class _WriteBody(_Body):
    request: str
    max_tokens: int | None = PROGRAM_TOKENS


def _lines(stream: Stream) -> Chunks:
    with closing(stream):
        for piece in stream:
            yield to_json({"text": piece}) + "\n"
        yield to_json({"completion": stream.result().to_json()}) + "\n"


async def complete(request: Request) -> Response:
    body, model = await read_body(request, _CompleteBody), Model(request.app.state.session)

    def prepare(cancel: threading.Event) -> Chunks:
        stream = model.stream(
            body.prefix,
            language=body.language,
            suffix=body.suffix,
            path=None if body.name is None else Label(body.name),
            context={Label(name): text for name, text in body.context.items()},
            raw=body.raw,
            **body.all_options(cancel),
        )
        return _lines(stream)

    return Job(request, prepare, "application/x-ndjson", is_long=body.is_long)


async def write(request: Request) -> Response:
    body, model = await read_body(request, _WriteBody), Model(request.app.state.session)

    def prepare(cancel: threading.Event) -> Chunks:
        return _lines(
            model.stream_write(body.request, language=body.language, **body.all_options(cancel))
        )

    return Job(request, prepare, "application/x-ndjson", is_long=body.is_long)


async def describe_model(request: Request) -> Response:
    session = request.app.state.session
    return json_response({
        "name": session.name,
        "backend": session.plan.backend,
        "context_length": session.plan.context,
        "infill": session.prompt_builder.has_infill,
        "chat": session.prompt_builder.chat_format.exists,
        "languages": [language.name for language in LANGUAGES],
        "version": __version__,
    })  # fmt: skip
