"""llama.cpp's /infill, as llama.vim and llama.vscode use it. It works for any model."""

import re
import threading
from collections import Counter
from contextlib import ExitStack
from typing import Any

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from geexmlx.api.results import Completion
from geexmlx.api.service import Handle, ModelInfo
from geexmlx.prompts.language.lookup import language_of_file
from geexmlx.server.parameters import Parameters
from geexmlx.server.replies import event, read_body, to_json
from geexmlx.server.responding import Chunks, ModelResponse
from geexmlx.server.state import state_of
from geexmlx.text.textfile import with_lf
from geexmlx.workspace.privacy import Label


class _Extra(BaseModel):
    text: str
    filename: str | None = None


class _Body(Parameters):
    input_prefix: str
    input_suffix: str
    prompt: str = ""
    input_extra: list[_Extra] = Field(default_factory=list, max_length=256)
    n_predict: int = 128
    n_indent: int = 0
    t_max_predict_ms: float = 0
    response_fields: list[str] = Field(default_factory=list)
    language: str | None = None

    def likely_language(self) -> str | None:
        """The plugins do not name the current file, but its neighbours are usually of its kind."""
        found = (language_of_file(extra.filename or "") for extra in reversed(self.input_extra))
        text = self.input_prefix[-4000:] + self.input_suffix[:4000]
        braces, colons = (len(re.findall(rf"(?m){end}\r?$", text)) for end in ("[{;]", ":"))
        unlikely = ""
        if braces > 2 * colons:
            unlikely = "indentation"
        elif colons > 2 * braces + 1:
            unlikely = "braces"
        names = Counter(each.name for each in found if each and each.blocks != unlikely)
        return self.language or next((name for name, _ in names.most_common(1)), None)


async def infill(request: Request) -> Response:
    body, state = await read_body(request, _Body), state_of(request)
    options = body.options(body.n_predict if body.n_predict >= 0 else None)

    def write(response: ModelResponse) -> Chunks:
        context = [(Label(extra.filename or "snippet"), extra.text) for extra in body.input_extra]
        asked = state.documents.suggest(
            body.input_prefix + body.prompt,
            body.input_suffix,
            body.likely_language(),
            context=context,
        )
        yield from _chunks(body, response.submit(asked, options), state.service.describe())

    return ModelResponse(request, write, body.framing, body.user)


def _chunks(body: _Body, stream: Handle, model: ModelInfo) -> Chunks:
    """A suggestion comes a whole line at a time, so stopping it loses no part of one."""
    text, sent = "", 0
    deadline = threading.Timer(min(body.t_max_predict_ms / 1000, 3600), stream.cancel)
    with ExitStack() as cleanup:
        for piece in stream:
            if not text and body.t_max_predict_ms > 0:
                deadline.start()
                cleanup.callback(deadline.cancel)
            text += piece
            kept = _within_indent(text, body.n_indent)
            if len(kept) < len(text):
                stream.cancel()
            if body.stream and len(kept) > sent:
                yield event({"content": kept[sent:], "stop": False})
                sent = len(kept)
        reply = _reply(_within_indent(text, body.n_indent)[sent:], stream.result(), model)
    reply["truncated"] = with_lf(body.input_prefix).partition("\n")[2] not in stream.result().prompt
    if body.response_fields:
        sections = {key: part for key, part in reply.items() if isinstance(part, dict)}
        flat = reply | {f"{key}/{k}": v for key, part in sections.items() for k, v in part.items()}
        reply = {name: flat[name] for name in body.response_fields if name in flat}
    yield event(reply) if body.stream else to_json(reply)


def _within_indent(text: str, indent: int) -> str:
    lines = text.split("\n")
    for count, line in enumerate(lines[1:], 1):
        if line.strip() and len(line) - len(line.lstrip()) < indent:
            return "\n".join(lines[:count]).rstrip()
    return text


def _reply(content: str, done: Completion, model: ModelInfo) -> dict[str, Any]:
    usage = done.usage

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
        "stop_type": "eos" if done.finish_reason in ("stop", "repetition") else "limit",
        "stopping_word": "",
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
