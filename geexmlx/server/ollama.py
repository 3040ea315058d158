"""Serves Ollama's routes, for the one model that is loaded."""

import hashlib
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict
from starlette.requests import Request
from starlette.responses import Response

from geexmlx.api.options import SUGGESTION_TOKENS, Options
from geexmlx.api.requests import Chat, Raw
from geexmlx.api.results import Completion, ToolCall
from geexmlx.api.service import Handle, ModelInfo
from geexmlx.errors import RequestError
from geexmlx.server.logprobs import as_entries
from geexmlx.server.marked import split_marked
from geexmlx.server.parameters import ANY_OBJECT, Parameters
from geexmlx.server.replies import is_finished, json_response, line, read_body
from geexmlx.server.responding import Chunks, Framing, ModelResponse
from geexmlx.server.state import State, state_of
from geexmlx.server.translation import cursor_request, prompt_request
from geexmlx.workspace.reader import Asked

_API_VERSION = "0.6.4"  # clients compare it with the Ollama releases that added these routes
_BARE_TEMPLATE = "{{ .Prompt }}"
# Continue sends a suffix only to a model whose template mentions one.
_SHOWN_TEMPLATE = "{{ .Prompt }}{{ .Suffix }}"
_STARTED = datetime.now(UTC).isoformat()
_NEVER = "2999-01-01T00:00:00Z"

_Content = Callable[[str, Sequence[ToolCall]], dict[str, Any]]


class _Options(Parameters):
    num_predict: int | None = None


class _Body(BaseModel):
    model_config = ConfigDict(strict=True)

    stream: bool | None = None
    options: _Options | None = None
    format: Any = None
    logprobs: bool | None = None
    top_logprobs: int | None = None

    @property
    def streams(self) -> bool:
        return self.stream is not False

    @property
    def framing(self) -> Framing:
        return "application/x-ndjson" if self.streams else "application/json"

    def options_for(self, asked: Chat | Raw | Asked) -> Options:
        schema = ANY_OBJECT if self.format == "json" else self.format or None
        if not isinstance(schema, dict | None):
            raise RequestError('format must be "json" or a JSON schema.')
        own = {"json_schema": schema, "logprobs": self.logprobs, "top_logprobs": self.top_logprobs}
        given = (self.options or _Options()).model_copy(update=own)
        if given.num_predict is None:
            return given.options(None if isinstance(asked, Chat) else SUGGESTION_TOKENS)
        return given.options(given.num_predict if given.num_predict >= 0 else None)


class _GenerateBody(_Body):
    prompt: str | None = None
    suffix: str | None = None
    system: str | None = None
    template: str | None = None
    raw: bool | None = None
    images: list[Any] | None = None
    context: list[int] | None = None
    language: str | None = None


class _ChatBody(_Body):
    messages: list[dict[str, Any]] | None = None
    tools: list[dict[str, Any]] | None = None
    truncate: bool | None = None


async def generate(request: Request) -> Response:
    body, state = await read_body(request, _GenerateBody), state_of(request)
    if body.images or body.context or body.template not in (None, "", _BARE_TEMPLATE):
        raise RequestError("geexmlx cannot honour `images`, `context` or `template`. Leave it out.")

    def content(text: str, calls: Sequence[ToolCall]) -> dict[str, Any]:
        return {"response": text}

    def write(response: ModelResponse) -> Chunks:
        model = state.service.describe()
        if not body.prompt and not body.suffix:
            yield _loaded(model, content)
            return
        asked = _generate_request(state, response.client, body)
        yield from _chunks(body, response.ask(asked, body.options_for(asked)), model, content)

    return ModelResponse(request, write, body.framing)


def _generate_request(state: State, client: str, body: _GenerateBody) -> Chat | Raw | Asked:
    """Chooses the kind of request for a body of `/api/generate`.

    As in Ollama, a chat model takes a plain prompt as a question, unless it is `raw`.
    """
    prompt = body.prompt or ""
    if body.suffix:
        return cursor_request(state, client, prompt, body.suffix, body.language)
    if body.raw or body.template or not state.service.describe().chat or split_marked(prompt):
        return prompt_request(state, client, prompt, body.language)
    opening = [{"role": "system", "content": body.system}] if body.system else []
    return Chat([*opening, {"role": "user", "content": prompt}])


async def chat(request: Request) -> Response:
    body, model = await read_body(request, _ChatBody), state_of(request).service.describe()
    if any(message.get("images") for message in body.messages or ()):
        raise RequestError("geexmlx cannot honour `images`. Leave them out.")

    def content(text: str, calls: Sequence[ToolCall]) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": text}
        if calls:
            message["tool_calls"] = [{"function": vars(call)} for call in calls]
        return {"message": message}

    def write(response: ModelResponse) -> Chunks:
        if not body.messages:
            yield _loaded(model, content)
            return
        # The official client leaves an empty `content` out.
        messages = [{"content": "", **message} for message in body.messages]
        asked = Chat(messages, body.tools, may_forget=body.truncate is not False)
        yield from _chunks(body, response.submit(asked, body.options_for(asked)), model, content)

    return ModelResponse(request, write, body.framing)


def _line(model: ModelInfo, **fields: object) -> str:
    return line({"model": model.name, "created_at": datetime.now(UTC).isoformat(), **fields})


def _loaded(model: ModelInfo, content: _Content) -> str:
    """Returns the reply to an empty request, which asks Ollama to load the model."""
    return _line(model, **content("", ()), done=True, done_reason="load")


def _chunks(body: _Body, stream: Handle, model: ModelInfo, content: _Content) -> Chunks:
    if not body.streams:
        done = stream.result()
        yield _line(model, **content(done.text, done.tool_calls), **_summary(done))
        return
    for piece in stream:
        yield _line(model, **content(piece, ()), done=False)
    done = stream.result()
    if done.tool_calls:
        yield _line(model, **content("", done.tool_calls), done=False)
    yield _line(model, **content("", ()), **_summary(done))


def _summary(done: Completion) -> dict[str, Any]:
    prompt_nanoseconds = round(1e9 * done.timings.prompt_seconds)
    generation_nanoseconds = round(1e9 * done.timings.generation_seconds)
    return {
        "done": True,
        "done_reason": "stop" if is_finished(done) else "length",
        "total_duration": prompt_nanoseconds + generation_nanoseconds,
        "load_duration": 0,
        "prompt_eval_count": done.usage.prompt_tokens,
        "prompt_eval_duration": prompt_nanoseconds,
        "eval_count": done.usage.completion_tokens,
        "eval_duration": generation_nanoseconds,
        **({"logprobs": as_entries(done.logprobs)} if done.logprobs else {}),
    }


def _details() -> dict[str, Any]:
    return {
        "parent_model": "",
        "format": "safetensors",
        "family": "geexmlx",
        "families": ["geexmlx"],
        "parameter_size": "",
        "quantization_level": "",
    }


def _entry(model: ModelInfo) -> dict[str, Any]:
    digest = hashlib.sha256(ascii(model.name).encode()).hexdigest()  # clients use it as a key
    names = {"name": model.name, "model": model.name}
    return names | {"size": 0, "digest": digest, "details": _details()}


async def tags(request: Request) -> Response:
    model = state_of(request).service.describe()
    return json_response({"models": [_entry(model) | {"modified_at": _STARTED}]})


async def loaded_models(request: Request) -> Response:
    model = state_of(request).service.describe()
    held = {"expires_at": _NEVER, "size_vram": 0, "context_length": model.context_length}
    return json_response({"models": [_entry(model) | held]})


async def show(request: Request) -> Response:
    await read_body(request, _Body)
    model = state_of(request).service.describe()
    return json_response(
        {
            "modelfile": "",
            "parameters": f"num_ctx {model.context_length}",
            "template": _SHOWN_TEMPLATE,
            "details": _details(),
            "model_info": {
                "general.architecture": "geexmlx",
                "general.basename": model.name,
                "geexmlx.context_length": model.context_length,
            },
            "capabilities": ["completion", "insert", *(["tools"] if model.chat else [])],
            "modified_at": _STARTED,
        }
    )


async def version(request: Request) -> Response:
    return json_response({"version": _API_VERSION})
