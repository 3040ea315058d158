"""OpenAI's /v1/completions, /v1/chat/completions and /v1/models."""

import json
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response

from geexmlx.api.options import SUGGESTION_TOKENS, OptionKeywords, read_options
from geexmlx.api.results import Completion, Stream
from geexmlx.errors import RequestError
from geexmlx.model import Model
from geexmlx.server.job import Chunks, Job
from geexmlx.server.parameters import Parameters
from geexmlx.server.replies import event, json_response, read_body, to_json
from geexmlx.service.local import Session

_MAX_CHOICES = 8


class _Body(Parameters):
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    n: Annotated[int, Field(ge=1, le=_MAX_CHOICES)] | None = None
    stream_options: dict[str, Any] | None = None

    def token_limit(self, default: int) -> int:
        limits = (self.max_completion_tokens, self.max_tokens, default)
        return next(limit for limit in limits if limit is not None)


class _CompletionBody(_Body):
    prompt: str | list[int] | list[str] | list[list[int]]
    suffix: str | None = None
    echo: bool | None = None
    language: str | None = None

    def prompts(self) -> list[str | list[int]]:
        is_one = isinstance(self.prompt, str) or all(isinstance(item, int) for item in self.prompt)
        return [self.prompt] if is_one else list(self.prompt)  # type: ignore[list-item,arg-type]


class _ChatBody(_Body):
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None = None
    tool_choice: Literal["none", "auto"] | None = None


@dataclass
class _Reply:
    """The parts of a reply that do not depend on the route."""

    body: _Body
    model: str
    kind: str
    id: str = field(default_factory=lambda: f"cmpl-{uuid.uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))

    def envelope(self, choices: list[dict[str, Any]], **more: object) -> dict[str, Any]:
        kind = self.kind + ".chunk" * (self.kind == "chat.completion" and bool(self.body.stream))
        head = {"id": self.id, "object": kind, "created": self.created, "model": self.model}
        return {**head, "choices": [{**choice, "logprobs": None} for choice in choices], **more}

    def chunks(
        self,
        streams: list[Stream],
        content: Callable[[int, str, Completion | None, bool], dict[str, Any]],
    ) -> Chunks:
        """`content` shapes a choice from (index, text, the completion if over, is first)."""
        choices, results = [], []
        for index, stream in enumerate(streams):
            is_first = True
            with closing(stream):
                for piece in stream if self.body.stream else ():
                    part = content(index, piece, None, is_first)
                    yield event(self.envelope([{"index": index, **part, "finish_reason": None}]))
                    is_first = False
                results.append(done := stream.result())
            part = content(index, "" if self.body.stream else done.text, done, is_first)
            choices.append({"index": index, **part, "finish_reason": _finish_reason(done)})
            if self.body.stream:
                yield event(self.envelope(choices[-1:]))

        usage = _usage(results, self.body.n or 1)
        if not self.body.stream:
            yield to_json(self.envelope(choices, usage=usage))
            return
        if (self.body.stream_options or {}).get("include_usage"):
            yield event(self.envelope([], usage=usage))
        yield "data: [DONE]\n\n"


def _finish_reason(done: Completion) -> str:
    if done.tool_calls:
        return "tool_calls"
    return "stop" if done.finish_reason in ("stop", "repetition") else "length"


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


def _job(
    request: Request, body: _Body, prepare: Callable[[threading.Event], Chunks], tokens: int
) -> Job:
    is_long = body.may_run_long(tokens * (body.n or 1))
    return Job(request, prepare, body.framing, is_long=is_long, user=body.user)


async def completions(request: Request) -> Response:
    body = await read_body(request, _CompletionBody)
    session: Session = request.app.state.session
    prompts = [prompt for prompt in body.prompts() for _ in range(body.n or 1)]
    if len(prompts) > _MAX_CHOICES:
        raise RequestError(f"A request may ask for at most {_MAX_CHOICES} choices.")
    tokens = body.token_limit(SUGGESTION_TOKENS)

    def text_of(prompt: str | list[int]) -> str:
        if isinstance(prompt, str):
            return prompt
        return session.prompt_builder.tokenizer.decode(session.prompt_builder.checked_ids(prompt))

    def start(prompt: str | list[int], keywords: OptionKeywords) -> Stream:
        if body.suffix is not None:
            return Model(session).stream(
                text_of(prompt), suffix=body.suffix, language=body.language, **keywords
            )
        prompt_builder, options = session.prompt_builder, read_options(keywords, tokens)
        if isinstance(prompt, str):  # Continue and Zed write the infill markers themselves
            task = prompt_builder.raw(prompt, options, markers=True)
        else:
            task = prompt_builder.raw_ids(
                prompt_builder.checked_ids(prompt), options, text_of(prompt)
            )
        return Stream(session.answer(task, options, time.perf_counter()))

    def content(index: int, text: str, done: Completion | None, is_first: bool) -> dict[str, Any]:
        return {"text": (text_of(prompts[index]) if body.echo and is_first else "") + text}

    def prepare(cancel: threading.Event) -> Chunks:
        streams = [start(p, body.options(tokens, cancel, i)) for i, p in enumerate(prompts)]
        return _Reply(body, session.name, "text_completion").chunks(streams, content)

    return _job(request, body, prepare, tokens * len(body.prompts()))


async def chat_completions(request: Request) -> Response:
    body = await read_body(request, _ChatBody)
    model = Model(request.app.state.session)
    tokens = body.token_limit(model.context_length)
    tools = None if body.tool_choice == "none" else body.tools

    def content(index: int, text: str, done: Completion | None, is_first: bool) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant"} if is_first else {}
        message["content"] = text
        if done and done.tool_calls:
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
                for position, call in enumerate(done.tool_calls)
            ]
        return {"delta" if body.stream else "message": message}

    def prepare(cancel: threading.Event) -> Chunks:
        options = (body.options(tokens, cancel, choice) for choice in range(body.n or 1))
        streams = [model.stream_chat(body.messages, tools=tools, **each) for each in options]
        return _Reply(body, model.name, "chat.completion").chunks(streams, content)

    return _job(request, body, prepare, tokens)


async def models(request: Request) -> Response:
    name = request.app.state.session.name
    entry = {"id": name, "object": "model", "created": 0, "owned_by": "geexmlx"}
    return json_response(entry if request.path_params else {"object": "list", "data": [entry]})
