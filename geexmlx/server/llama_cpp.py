"""Serves llama.cpp's routes for any model, as llama.vim, llama.vscode and their like use them."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import Any

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from geexmlx import __version__
from geexmlx.api.options import SUGGESTION_TOKENS, read_options
from geexmlx.api.requests import MAX_SNIPPETS, Chat, Raw
from geexmlx.api.results import Completion
from geexmlx.api.service import Handle, ModelInfo, Service
from geexmlx.errors import ContextError, RequestError
from geexmlx.prompts.credentials.hiding import hide_credentials
from geexmlx.prompts.language.lookup import language_named
from geexmlx.server.logprobs import as_entries
from geexmlx.server.marked import UNNAMED
from geexmlx.server.parameters import MAX_CHOICES, ClientParameters
from geexmlx.server.replies import event, is_finished, json_response, read_body, to_json
from geexmlx.server.responding import Chunks, ModelResponse
from geexmlx.server.state import state_of
from geexmlx.server.translation import Prompt, cursor_request, prompt_request
from geexmlx.text.textfile import with_lf
from geexmlx.workspace.reader import Asked

_MAX_TOKENIZED_CHARACTERS = 1 << 20


class _Body(ClientParameters):
    n_indent: int = 0
    t_max_predict_ms: float = 0
    response_fields: list[str] = Field(default_factory=list)
    language: str | None = None
    return_tokens: bool = False


class _Extra(BaseModel):
    text: str
    filename: str | None = None


class _InfillBody(_Body):
    input_prefix: str
    input_suffix: str
    prompt: str = ""
    input_extra: list[_Extra] = Field(default_factory=list, max_length=MAX_SNIPPETS)


class _CompletionBody(_Body):
    prompt: str | list[int | str | list[int | str]]
    raw: bool = False


class _TokenizeBody(BaseModel):
    content: str = Field("", max_length=_MAX_TOKENIZED_CHARACTERS)
    parse_special: bool = True
    with_pieces: bool = False


class _DetokenizeBody(BaseModel):
    tokens: list[int] = Field(default_factory=list)


class _TemplateBody(BaseModel):
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None = None


async def infill(request: Request) -> Response:
    body, state = await read_body(request, _InfillBody), state_of(request)

    def write(response: ModelResponse) -> Chunks:
        others = [(extra.filename or UNNAMED, extra.text) for extra in body.input_extra]
        prefix = body.input_prefix + body.prompt
        asked = cursor_request(
            state, response.client, prefix, body.input_suffix, body.language, others=others
        )
        whole_lines = with_lf(body.input_prefix).partition("\n")[2]
        model = state.service.describe()
        yield from _framed([_answer(response, body, asked, whole_lines, model)], body)

    return ModelResponse(request, write, body.framing, body.user)


async def completion(request: Request) -> Response:
    body, state = await read_body(request, _CompletionBody), state_of(request)

    def write(response: ModelResponse) -> Chunks:
        model, prompts = state.service.describe(), _prompts(body.prompt, state.service)
        if len(prompts) * body.choices > MAX_CHOICES:
            raise RequestError(f"A request may ask for {MAX_CHOICES} answers in all.")
        questions = [
            prompt_request(state, response.client, prompt, body.language, untouched=body.raw)
            for prompt in prompts
        ]
        answers = []
        for number, asked in enumerate(questions):
            prefix = asked.request.prefix if isinstance(asked, Asked) else ""
            whole_lines = prefix.partition("\n")[2].rpartition("\n")[0]
            answers.append(_answer(response, body, asked, whole_lines, model, number))
        yield from _framed(answers, body)

    return ModelResponse(request, write, body.framing, body.user)


def _prompts(given: str | list[int | str | list[int | str]], service: Service) -> list[Prompt]:
    """Reads the `prompt` field as a list of prompts.

    A list with a token id in it is one prompt. Any other list holds several.
    """
    is_one = isinstance(given, str) or not given or any(isinstance(it, int) for it in given)
    prompts: list[Prompt] = []
    for prompt in [given] if is_one else given:
        prompts.append(prompt if isinstance(prompt, str) else _token_ids(prompt, service))
    return prompts


def _token_ids(parts: Any, service: Service) -> tuple[int, ...]:
    if any(isinstance(part, list) for part in parts):
        raise RequestError("prompt must be a text, a list of texts and token ids, or several such.")
    if sum(len(part) for part in parts if isinstance(part, str)) > _MAX_TOKENIZED_CHARACTERS:
        raise ContextError("The prompt is too long. Shorten it.")
    ids: list[int] = []
    for part in parts:
        ids += service.tokenize(part, has_markers=True) if isinstance(part, str) else [part]
    return tuple(ids)


def _framed(answers: list[Iterator[dict[str, Any]]], body: _Body) -> Chunks:
    replies = chain.from_iterable(answers)
    if body.stream:
        yield from map(event, replies)
    else:
        whole = list(replies)
        yield to_json(whole if len(whole) > 1 else whole[0])


def _answer(
    response: ModelResponse,
    body: _Body,
    asked: Raw | Asked,
    whole_lines: str,
    model: ModelInfo,
    number: int = 0,
) -> Iterator[dict[str, Any]]:
    """Yields the replies to one prompt: any streamed pieces, and then one reply for each choice.

    A reply says that it was truncated if the model's prompt lacks any of `whole_lines`.
    """
    tokens, is_suggestion = body.token_limit(SUGGESTION_TOKENS), isinstance(asked, Asked)
    options = [body.options(tokens, choice) for choice in range(body.choices)]
    if is_suggestion and body.choices > 1:  # the engine ranks its own candidates
        options = [replace(options[0], candidates=body.choices)]
    wants_logprobs, first_index = options[0].logprobs is not None, number * body.choices
    if body.return_tokens and not wants_logprobs:  # the ids come with them
        options = [replace(each, logprobs=0) for each in options]
    streams = [response.ask(asked, each) for each in options]
    for stream in streams:  # so that they share their steps
        stream.start()

    replies = []
    for index, stream in enumerate(streams):
        content = ""
        for piece in _within_limits(stream, body, is_by_lines=is_suggestion):
            content += piece
            if body.stream:
                yield {"index": first_index + index, "content": piece, "stop": False}
        done = stream.result()
        reply = _reply(content, done, model) | {
            "truncated": _lacks(done.prompt, whole_lines, asked)
        }
        reply["tokens"] = [each.token_id for each in done.logprobs if body.return_tokens]
        if wants_logprobs and done.logprobs:
            reply["completion_probabilities"] = as_entries(done.logprobs)
        replies.append(reply)
    # Clients count on `n_cmpl` replies, and drop those that are the same.
    others = [_within_indent(text, body.n_indent) for text in done.alternatives]
    others += [content] * body.choices
    best = {key: value for key, value in replies[0].items() if key != "completion_probabilities"}
    for text in others[: body.choices - len(replies)]:
        replies.append(best | {"content": text, "tokens": []})

    for index, reply in enumerate(replies):
        is_sent = body.stream and index < len(streams)
        reply |= {"index": first_index + index, "content": "" if is_sent else reply["content"]}
        yield _only(body.response_fields, reply)


def _lacks(prompt: str, lines: str, asked: Raw | Asked) -> bool:
    """Tells whether a prompt left out any of these lines. It may have hints between them."""
    if not isinstance(asked, Asked):
        return False
    if lines.count("\n") > prompt.count("\n"):  # which saves filtering a huge text
        return True
    hidden = hide_credentials(lines, language_named(asked.request.language or ""))
    unread = iter(prompt.split("\n"))  # each search goes on from the last line that was found
    for line in hidden.split("\n"):
        is_shown = any(shown.endswith(line) for shown in unread)
        if not is_shown:
            return True
    return False


def _within_limits(stream: Handle, body: _Body, *, is_by_lines: bool) -> Chunks:
    """Yields the text until `n_indent` or `t_max_predict_ms` ends it, never within a line."""
    text, sent, is_late = "", 0, threading.Event()
    on_deadline = stream.cancel if is_by_lines else is_late.set
    deadline = threading.Timer(min(body.t_max_predict_ms / 1000, 3600), on_deadline)
    with ExitStack() as cleanup:
        for piece in stream:
            if not text and body.t_max_predict_ms > 0:
                deadline.start()
                cleanup.callback(deadline.cancel)
            ends_late = is_late.is_set() and "\n" in piece
            text += piece[: piece.index("\n") + 1] if ends_late else piece
            kept = _within_indent(text, body.n_indent)
            if len(kept) > sent:
                yield kept[sent:]
                sent = len(kept)
            if ends_late or len(kept) < len(text):
                stream.cancel()
                return


def _within_indent(text: str, indent: int) -> str:
    """Cuts a text before the first of its later lines that is indented by less than `indent`."""
    lines = text.split("\n")
    for count, line in enumerate(lines[1:], 1):
        if line.strip() and len(line) - len(line.lstrip()) < indent:
            return "\n".join(lines[:count]).rstrip()
    return text


def _only(names: list[str], reply: dict[str, Any]) -> dict[str, Any]:
    """Picks the named fields of a reply, or all of them if none is named.

    A name such as `timings/prompt_n` stays a flat key, slash and all.
    """
    if not names:
        return reply
    sections = {key: part for key, part in reply.items() if isinstance(part, dict)}
    flat = reply | {f"{key}/{k}": v for key, part in sections.items() for k, v in part.items()}
    return {name: flat[name] for name in names if name in flat}


def _reply(content: str, done: Completion, model: ModelInfo) -> dict[str, Any]:
    usage = done.usage
    otherwise = "eos" if is_finished(done) else "limit"

    def pace(name: str, tokens: int, seconds: float) -> dict[str, float]:
        return {
            f"{name}_n": tokens,
            f"{name}_ms": 1000 * seconds,
            f"{name}_per_token_ms": 1000 * seconds / max(tokens, 1),
            f"{name}_per_second": tokens / seconds if seconds else 0.0,
        }

    return {
        "content": content,
        "model": model.name,
        "stop": True,
        "stop_type": "word" if done.stop_string else otherwise,
        "stopping_word": done.stop_string or "",
        "tokens_cached": usage.prompt_tokens + usage.completion_tokens,
        "tokens_evaluated": usage.prompt_tokens,
        "tokens_predicted": usage.completion_tokens,
        "generation_settings": {"n_ctx": model.context_length},
        "timings": {
            "cache_n": usage.cached_tokens,
            **pace(
                "prompt", usage.prompt_tokens - usage.cached_tokens, done.timings.prompt_seconds
            ),
            **pace("predicted", usage.completion_tokens, done.timings.generation_seconds),
        },
    }


async def properties(request: Request) -> Response:
    model = state_of(request).service.describe()
    return json_response(
        {
            "default_generation_settings": {
                "n_ctx": model.context_length,
                "params": {"n_predict": SUGGESTION_TOKENS, "temperature": 0.0},
            },
            "total_slots": 1,  # `id_slot` is ignored: a request finds its cache by its tokens
            "model_alias": model.name,
            "model_path": model.name,  # the folder's path is not a client's business
            "modalities": {"vision": False, "audio": False},
            "build_info": f"geexmlx {__version__}",
        }
    )


async def tokenize(request: Request) -> Response:
    body, service = await read_body(request, _TokenizeBody), state_of(request).service

    def write(response: ModelResponse) -> Chunks:
        ids = service.tokenize(body.content, has_markers=body.parse_special)
        if not body.with_pieces:
            yield to_json({"tokens": ids})
            return
        pieces = zip(ids, map(_text_or_bytes, service.spell(ids)), strict=True)
        yield to_json({"tokens": [{"id": token, "piece": piece} for token, piece in pieces]})

    return ModelResponse(request, write, "application/json")


def _text_or_bytes(spelling: bytes) -> str | list[int]:
    try:
        return spelling.decode()
    except UnicodeDecodeError:  # it is part of a character
        return list(spelling)


async def detokenize(request: Request) -> Response:
    body, service = await read_body(request, _DetokenizeBody), state_of(request).service

    def write(response: ModelResponse) -> Chunks:
        yield to_json({"content": service.detokenize(body.tokens)})

    return ModelResponse(request, write, "application/json")


async def apply_template(request: Request) -> Response:
    body, service = await read_body(request, _TemplateBody), state_of(request).service

    def write(response: ModelResponse) -> Chunks:
        prompt = service.prompt(
            Chat(body.messages, body.tools), read_options({}, None), client=response.client
        )
        yield to_json({"prompt": prompt})

    return ModelResponse(request, write, "application/json")
