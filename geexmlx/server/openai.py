"""Serves OpenAI's completions, chat completions and models, and Mistral's infill route."""

import json
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import AliasChoices, Field
from starlette.requests import Request
from starlette.responses import Response

from geexmlx.api.options import SUGGESTION_TOKENS
from geexmlx.api.requests import Chat, Raw
from geexmlx.api.results import Completion
from geexmlx.api.service import Handle
from geexmlx.errors import RequestError
from geexmlx.prompts.chat.messages import read_tools
from geexmlx.server.logprobs import as_columns, as_entries
from geexmlx.server.parameters import MAX_CHOICES, ClientParameters
from geexmlx.server.replies import HttpError, event, is_finished, json_response, read_body, to_json
from geexmlx.server.responding import Chunks, ModelResponse
from geexmlx.server.state import is_from_curl, state_of
from geexmlx.server.translation import Prompt, cursor_request, prompt_request


class _Body(ClientParameters):
    stream_options: dict[str, Any] | None = None

    @property
    def streams_usage(self) -> bool:
        return bool(self.stream and (self.stream_options or {}).get("include_usage"))


class _CompletionBody(_Body):
    prompt: str | list[int] | list[str] | list[list[int]]
    suffix: str | None = None
    echo: bool | None = None
    language: str | None = None
    raw: bool | None = None

    def prompts(self) -> list[Prompt]:
        is_one = isinstance(self.prompt, str) or all(isinstance(item, int) for item in self.prompt)
        prompts: Sequence[Any] = [self.prompt] if is_one else self.prompt
        return [prompt if isinstance(prompt, str) else tuple(prompt) for prompt in prompts]


class _FimBody(_Body):
    prompt: str
    suffix: str | None = None
    language: str | None = None
    seed: int | None = Field(None, validation_alias=AliasChoices("random_seed", "seed"))


class _ChatBody(_Body):
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None = None
    tool_choice: Any = None
    parallel_tool_calls: bool | None = None

    def chat(self) -> Chat:
        match self.tool_choice:
            case None | "auto":
                return Chat(self.messages, self.tools)
            case "none":
                return Chat(self.messages)
            case "required" | "any":
                return Chat(self.messages, self.tools, must_call=True)
            case {"function": {"name": str(name)}}:
                named = [t for t in read_tools(self.tools or []) if t["function"]["name"] == name]
                return Chat(self.messages, named, must_call=True)
        raise RequestError(
            'tool_choice must be "auto", "none", "required" or {"function": {"name": …}}.'
        )


@dataclass
class _Reply:
    """The parts of a reply that do not depend on the route."""

    body: _Body
    model: str
    kind: str
    id: str = field(default_factory=lambda: f"cmpl-{uuid.uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))

    def envelope(self, choices: list[dict[str, Any]], **more: object) -> dict[str, Any]:
        kind = self.kind
        if kind == "chat.completion" and self.body.stream:
            kind = "chat.completion.chunk"
        head = {"id": self.id, "object": kind, "created": self.created, "model": self.model}
        if self.body.streams_usage:
            more.setdefault("usage", None)
        return {**head, "choices": [{"logprobs": None, **choice} for choice in choices], **more}

    def chunks(
        self,
        streams: list[Handle],
        content: Callable[[int, str, Completion | None, bool], dict[str, Any]],
    ) -> Chunks:
        """Yields the reply for all the streams, as events or as one JSON object.

        `content` shapes a choice from its index, some text, the completion if it has ended, and
        whether this is its first part.
        """
        choices, results = [], []
        for stream in streams:  # so that they share their steps
            stream.start()
        for index, stream in enumerate(streams):
            is_first = True
            for piece in stream if self.body.stream else ():
                part = content(index, piece, None, is_first)
                yield event(self.envelope([{"index": index, **part, "finish_reason": None}]))
                is_first = False
            results.append(done := stream.result())
            part = content(index, "" if self.body.stream else done.text, done, is_first)
            choices.append({"index": index, **part, "finish_reason": _finish_reason(done)})
            if self.body.stream:
                yield event(self.envelope(choices[-1:]))

        usage = _usage(results, self.body.choices)
        if not self.body.stream:
            yield to_json(self.envelope(choices, usage=usage))
            return
        if self.body.streams_usage:
            yield event(self.envelope([], usage=usage))
        yield "data: [DONE]\n\n"


def _finish_reason(done: Completion) -> str:
    if done.tool_calls:
        return "tool_calls"
    return "stop" if is_finished(done) else "length"


def _usage(results: list[Completion], choices_a_prompt: int) -> dict[str, Any]:
    prompts = [done.usage for done in results[::choices_a_prompt]]
    prompt = sum(usage.prompt_tokens for usage in prompts)
    completion = sum(done.usage.completion_tokens for done in results)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": sum(usage.cached_tokens for usage in prompts)},
    }


async def completions(request: Request) -> Response:
    body, state = await read_body(request, _CompletionBody), state_of(request)
    prompts = [prompt for prompt in body.prompts() for _ in range(body.choices)]
    if len(prompts) > MAX_CHOICES:
        raise RequestError(f"A request may ask for at most {MAX_CHOICES} choices.")
    tokens = body.token_limit(SUGGESTION_TOKENS)
    options = [body.options(tokens, index) for index in range(len(prompts))]
    lists_tokens = options[0].logprobs is not None
    if lists_tokens and body.echo:
        raise RequestError("geexmlx gives no `logprobs` for the prompt. Leave `echo` out.")

    def text_of(index: int) -> str:
        prompt = prompts[index]
        if isinstance(prompt, str):
            return prompt
        return state.service.prompt(Raw(prompt), options[index])

    def submit(response: ModelResponse, index: int) -> Handle:
        if body.suffix is None or body.raw:
            asked = prompt_request(
                state, response.client, prompts[index], body.language, untouched=bool(body.raw)
            )
        else:
            asked = cursor_request(
                state, response.client, text_of(index), body.suffix, body.language
            )
        return response.ask(asked, options[index])

    def content(index: int, text: str, done: Completion | None, is_first: bool) -> dict[str, Any]:
        if done and lists_tokens:
            return {"text": text, "logprobs": as_columns(done.logprobs, len(text_of(index)))}
        return {"text": (text_of(index) if body.echo and is_first else "") + text}

    def write(response: ModelResponse) -> Chunks:
        streams = [submit(response, index) for index in range(len(prompts))]
        reply = _Reply(body, state.service.describe().name, "text_completion")
        yield from reply.chunks(streams, content)

    return ModelResponse(request, write, body.framing, body.user)


async def fim_completions(request: Request) -> Response:
    """Answers Mistral's infill route, in the shape of a chat and with `text` for some clients."""
    body, state = await read_body(request, _FimBody), state_of(request)
    tokens = body.token_limit(SUGGESTION_TOKENS)
    options = [body.options(tokens, index) for index in range(body.choices)]

    def content(index: int, text: str, done: Completion | None, is_first: bool) -> dict[str, Any]:
        message = {"role": "assistant", "content": text}
        return {"delta" if body.stream else "message": message, "text": text}

    def write(response: ModelResponse) -> Chunks:
        asked = cursor_request(
            state, response.client, body.prompt, body.suffix or "", body.language
        )
        reply = _Reply(body, state.service.describe().name, "chat.completion")
        yield from reply.chunks([response.ask(asked, each) for each in options], content)

    return ModelResponse(request, write, body.framing, body.user)


async def chat_completions(request: Request) -> Response:
    body = await read_body(request, _ChatBody)
    model = state_of(request).service.describe()
    tokens = body.token_limit(model.context_length)

    def content(index: int, text: str, done: Completion | None, is_first: bool) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "refusal": None} if is_first else {}
        message["content"] = text
        if done and done.tool_calls:
            calls = done.tool_calls[:1] if body.parallel_tool_calls is False else done.tool_calls
            message["content"] = text or None
            message["tool_calls"] = [
                {
                    **({"index": position} if body.stream else {}),
                    "id": f"call_{uuid.uuid4().hex[:24]}",
                    "type": "function",
                    "function": {
                        "name": call.name,
                        "arguments": json.dumps(call.arguments, ensure_ascii=False),
                    },
                }
                for position, call in enumerate(calls)
            ]
        part = {"delta" if body.stream else "message": message}
        if done and body.options(tokens).logprobs is not None:
            part["logprobs"] = {"content": as_entries(done.logprobs), "refusal": None}
        return part

    def write(response: ModelResponse) -> Chunks:
        chat = body.chat()
        streams = [response.submit(chat, body.options(tokens, n)) for n in range(body.choices)]
        yield from _Reply(body, model.name, "chat.completion").chunks(streams, content)

    # llama.vim's edit command would take a refusal for an empty answer, and delete the selection.
    is_llama_vim = "id_slot" in (body.model_extra or {}) and is_from_curl(request)
    return ModelResponse(request, write, body.framing, body.user, breaks_off=is_llama_vim)


async def models(request: Request) -> Response:
    name = state_of(request).service.describe().name
    if request.path_params.get("name", name) != name:
        raise HttpError(404, "model_not_found", f"This server has only the model {name}.")
    entry = {"id": name, "object": "model", "created": 0, "owned_by": "geexmlx"}
    return json_response(entry if request.path_params else {"object": "list", "data": [entry]})
