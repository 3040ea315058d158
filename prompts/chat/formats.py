"""Messages as each family's chat prompt. Role markers typed in a message stay text."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

from geexmlx.errors import GeexError, RequestError
from geexmlx.prompts.chat.messages import Message
from geexmlx.prompts.chat.styles import ChatStyle
from geexmlx.prompts.parts import Control, Parts

if TYPE_CHECKING:
    import jinja2

_CHATGLM3_TOOLS = (
    "Answer the following questions as best as you can. You have access to the following tools:"
)


def base_model_error() -> GeexError:
    return RequestError(
        "This is a base model and cannot chat. Use -m chatglm3-6b, or the small "
        "-m smollm2-360m-instruct."
    )


@dataclass(frozen=True)
class ChatFormat:
    style: ChatStyle
    controls: Sequence[str]
    template: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    """Such as `bos_token`, for the template."""

    @property
    def exists(self) -> bool:
        return self.style.layout != "template" or bool(self.template)

    @property
    def has_own_prefix(self) -> bool:
        """A template writes the model's prefix tokens itself."""
        return self.style.layout == "template"

    def prompt(self, messages: list[Message]) -> Parts:
        if any("tools" in message for message in messages) and not self.style.tool_calls:
            raise RequestError("This model cannot call tools. chatglm3-6b and glm-4-9b-chat can.")
        if self.style.layout == "rounds":
            return [_rounds(messages, self.style)]
        if self.has_own_prefix:
            return self._render(messages)
        parts: Parts = []
        for message in messages:
            metadata, content = f"{message.get('metadata', '')}\n", message["content"]
            if "tools" in message:
                functions = [tool["function"] for tool in message["tools"]]
                listing = json.dumps(functions, indent=4, ensure_ascii=False)
                content = f"{content or _CHATGLM3_TOOLS}\n{listing}"
            texts = (
                [metadata, content] if self.style.encodes_metadata_apart else [metadata + content]
            )
            parts += [Control(f"<|{message['role']}|>"), *texts]
        parts.append(Control("<|assistant|>"))
        if self.style.reply_opening:
            parts.append(self.style.reply_opening)
        return parts

    def _render(self, messages: list[Message]) -> Parts:
        """A guard character goes into each marker that the user typed, and comes out afterwards."""
        import jinja2

        typed = set(json.dumps(messages, ensure_ascii=False, default=str))
        guard = next(c for c in map(chr, range(0x10FFFD, 0xFFFF, -1)) if c not in typed)
        names = sorted(filter(None, self.controls), key=len, reverse=True)
        marker = re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")
        marker_start = re.compile(f"(?={marker.pattern})(.)", re.DOTALL)

        def guarded(value: Any) -> Any:
            if isinstance(value, dict):
                return {guarded(key): guarded(item) for key, item in value.items()}
            if isinstance(value, list):
                return list(map(guarded, value))
            return marker_start.sub(rf"\2{guard}", value) if isinstance(value, str) else value

        try:
            text = _compile(self.template or "").render(
                messages=guarded(messages), add_generation_prompt=True, **self.variables
            )
        except (jinja2.TemplateError, TypeError, ArithmeticError, RecursionError) as error:
            raise RequestError(
                f"The model's chat template refuses these messages: {error}"
            ) from None
        pieces = enumerate(marker.split(text))
        return [Control(part) if index % 2 else part.replace(guard, "") for index, part in pieces]


@lru_cache(maxsize=4)
def _compile(template: str) -> "jinja2.Template":
    """A template comes with the checkpoint, so it runs in a sandbox."""
    from jinja2 import TemplateError
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def raise_exception(message: str) -> NoReturn:
        raise TemplateError(message)

    def to_json(value: object, indent: int | None = None) -> str:
        return json.dumps(value, indent=indent, ensure_ascii=False)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = to_json
    environment.globals["raise_exception"] = raise_exception
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment.from_string(template)


def _rounds(messages: list[Message], style: ChatStyle) -> str:
    """ChatGLM 1 and 2 know only questions and answers, so any other message joins a question."""
    rounds: list[tuple[list[str], list[str]]] = [([], [])]
    for message in messages:
        is_answer = message["role"] == "assistant"
        if rounds[-1][1] and not is_answer:
            rounds.append(([], []))
        rounds[-1][is_answer].append(message["content"])
    first, gap = style.first_round, style.gap
    if first == 0 and len(rounds) == 1 and not rounds[0][1]:  # its first question goes bare
        return gap.join(rounds[0][0])
    return gap.join(
        f"[Round {number}]{gap}问：{gap.join(question)}{gap}答：{gap.join(answer)}"
        for number, (question, answer) in enumerate(rounds, first)
    )
