"""Turns each kind of request into a task: tokens for the model, and rules for its output."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from geexmlx.api.options import SUGGESTION_TOKENS, Options
from geexmlx.api.results import ToolCall
from geexmlx.errors import ContextError, RequestError
from geexmlx.prompts.chat.formats import ChatFormat, base_model_error
from geexmlx.prompts.chat.messages import read_messages
from geexmlx.prompts.chat.styles import CHAT_STYLES, ChatStyle
from geexmlx.prompts.chat.tools import Reply
from geexmlx.prompts.cursor.formats import PromptContent, document_prompt, infill_format
from geexmlx.prompts.cursor.pipeline import suggestion_output
from geexmlx.prompts.cursor.surroundings import Cursor
from geexmlx.prompts.language.lookup import language_of_document
from geexmlx.prompts.output.echo import Echo, NextFile, later_echoes
from geexmlx.prompts.output.repetition import Loops
from geexmlx.prompts.output.rules import Output, StopStrings
from geexmlx.prompts.parts import Control, Parts
from geexmlx.prompts.write.program import Program
from geexmlx.prompts.write.repairing import repair_prompt
from geexmlx.store.files import read_json
from geexmlx.store.folder import ModelFolder
from geexmlx.text.textfile import read_text, with_lf
from geexmlx.tokenizer import load_tokenizer
from geexmlx.workspace.context import Context, display_name, read_context
from geexmlx.workspace.privacy import StrPath

_MAX_CHARACTERS_A_TOKEN = 128


@dataclass(frozen=True)
class Task:
    prompt: str
    ids: list[int]
    new_output: Callable[[], Output]
    heals: bool = False
    escapes_loops: bool = False
    starts_text: bool = False
    """The output does not continue the prompt's text, so a tokenizer's added space is dropped."""
    spellings: Mapping[int, str] = field(default_factory=dict)
    """Control tokens that stand for text in the output."""
    tool_calls: Callable[[], tuple[ToolCall, ...]] = tuple


def read_document(
    prefix: str, suffix: str, language: str | None, path: StrPath | None, context: Context | None
) -> tuple[PromptContent, Cursor]:
    _require_text(prefix=prefix, suffix=suffix, language=language or "")
    prefix, suffix = with_lf(prefix.removeprefix("\ufeff")), with_lf(suffix)
    found = language_of_document(prefix, language, path)
    cursor = Cursor(prefix, suffix, found)
    name = display_name(path) if path is not None else f"untitled{found.files[0] if found else ''}"
    others = read_context(context, path)
    return PromptContent(prefix, suffix, found, name, others, cursor.spans_lines), cursor


def prompt_budget(prompt_tokens: int, context_length: int, max_tokens: float) -> int:
    """The answer's reserve has a floor, so that warming up builds the same prompt as asking."""
    reserve = int(min(max(max_tokens, SUGGESTION_TOKENS), context_length // 2))
    return min(prompt_tokens, context_length - reserve)


def _require_text(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str):
            raise RequestError(f"{name} must be text, not {type(value).__name__}.")


class PromptBuilder:
    """Needs a model's tokenizer, and none of its weights."""

    def __init__(self, folder: ModelFolder, context_length: int, prompt_tokens: int) -> None:
        self.tokenizer = tokenizer = load_tokenizer(folder.path, folder.traits.control_tokens)
        self.context_length = context_length
        self._folder = folder
        self._prompt_tokens = prompt_tokens
        self._controls = folder.traits.control_tokens
        # Most of a document is counted again at every keystroke.
        self._count = lru_cache(maxsize=512)(lambda text: len(tokenizer.encode(text)))

    @property
    def has_infill(self) -> bool:
        return infill_format(self._controls) is not None

    def document_parts(self, document: PromptContent, max_tokens: float) -> Parts:
        budget = prompt_budget(self._prompt_tokens, self.context_length, max_tokens)
        return document_prompt(document, self._controls, budget, self._count)

    def suggestion(
        self, document: PromptContent, cursor: Cursor, newline: str, options: Options
    ) -> Task:
        parts = self.document_parts(document, options.max_tokens)
        prompt, is_infill = "".join(parts), self.has_infill

        def new_output() -> Output:
            return suggestion_output(cursor, prompt, newline, options.stop, saw_suffix=is_infill)

        # Infill models are trained on text that is cut at any character, so they need no healing.
        return Task(prompt, self.encode(parts), new_output, heals=not is_infill, escapes_loops=True)

    def program(self, typed: str, language: str | None, options: Options) -> Task:
        _require_text(request=typed, language=language or "")
        self._require_room(len(typed) // _MAX_CHARACTERS_A_TOKEN, at_least=True)
        request = repair_prompt(typed, language)
        margin = "\n" if request.prompt.endswith("\n") else ""

        def present(text: str) -> str:
            return text and request.lead_in + text.lstrip(margin)

        def new_output() -> Output:
            rules = (
                StopStrings(options.stop),
                StopStrings(later_echoes(request.prompt), retry=True),
                NextFile(fences=not request.language.has_fences),
                Loops(),
                Program(request),
            )
            return Output(rules, present, Echo(request.prompt).find_start)

        ids = self.encode([request.prompt])
        return Task(request.prompt, ids, new_output, heals=True, escapes_loops=True)

    def raw(self, text: str, options: Options, *, markers: bool = False) -> Task:
        """With `markers`, the model's infill and file markers in `text` are control tokens."""
        _require_text(prompt=text)
        parts: Parts = [text]
        names = [name for name in self._controls if name.startswith("<|")]
        if markers and names:
            pieces = enumerate(re.split(f"({'|'.join(map(re.escape, names))})", text))
            parts = [Control(piece) if index % 2 else piece for index, piece in pieces]
        return self.raw_ids(self.encode(parts), options, text)

    def raw_ids(self, ids: list[int], options: Options, text: str) -> Task:
        return Task(text, ids, lambda: Output([StopStrings(options.stop)]), starts_text=not text)

    def chat(self, messages: object, tools: object, options: Options) -> Task:
        chat_format = self.chat_format
        if not chat_format.exists:
            raise base_model_error()
        conversation = read_messages(messages, tools, chat_format.style)
        parts = chat_format.prompt(conversation)
        names = {tool["function"]["name"] for m in conversation for tool in m.get("tools", ())}
        reply = Reply(names)
        next_turn = self._controls.get("<|assistant|>")  # ChatGLM3 may speak, then call a tool
        return Task(
            "".join(parts),
            self.encode(parts, wrap=not chat_format.has_own_prefix),
            lambda: Output(
                [StopStrings(options.stop), Loops(patient=True), reply], _without_opening_space
            ),
            starts_text=True,
            spellings={} if next_turn is None else {next_turn: "\n"},
            tool_calls=lambda: reply.calls,
        )

    @cached_property
    def chat_format(self) -> ChatFormat:
        return _read_chat_format(
            self._folder.path, CHAT_STYLES[self._folder.family.chat], self._controls
        )

    def encode(self, parts: Parts, *, wrap: bool = True) -> list[int]:
        self._require_room(sum(map(len, parts)) // _MAX_CHARACTERS_A_TOKEN, at_least=True)
        traits = self._folder.traits
        ids = [*traits.prefix_ids] * wrap
        for part in parts:
            if not isinstance(part, Control):
                ids += self.tokenizer.encode(part)
            elif part in self._controls:
                ids.append(self._controls[part])
            else:
                raise RequestError(f"This model has no {part} token, so it cannot take that.")
        ids += traits.suffix_ids * wrap
        self._require_room(len(ids))
        return ids or [*traits.stop_ids[:1]] or [0]  # the end of one text is the start of the next

    def checked_ids(self, token_ids: Iterable[int], *, spare: int = 1) -> list[int]:
        vocabulary = self._folder.config.vocab_size
        try:
            ids = list(map(operator.index, token_ids))
        except TypeError:
            ids = []
        if not ids or min(ids) < 0 or max(ids) >= vocabulary:
            raise RequestError(f"Give one or more token ids, each from 0 to {vocabulary - 1}.")
        self._require_room(len(ids), spare=spare)
        return ids

    def _require_room(self, tokens: int, *, at_least: bool = False, spare: int = 1) -> None:
        if tokens + spare > self.context_length:
            limit = self._folder.config.max_position_embeddings
            more = f", or raise --context-length (up to {limit:,})" * (limit > self.context_length)
            raise ContextError(
                f"The prompt is too long: it has {'over ' * at_least}{tokens:,} tokens, and the "
                f"context holds {self.context_length:,} with the answer. Shorten it{more}."
            )


def _without_opening_space(text: str) -> str:
    """A GLM reply opens with an empty line for metadata, and perhaps a tokenizer's added space."""
    opening = re.match(r"\s*\n(?: (?! ))?", text)
    return text[opening.end() :] if opening else text


def _read_chat_format(folder: Path, style: ChatStyle, controls: Iterable[str]) -> ChatFormat:
    settings = read_json(folder / "tokenizer_config.json", optional=True)
    file = folder / "chat_template.jinja"
    template = read_text(file) if file.exists() else settings.get("chat_template")
    if isinstance(template, list):
        named = {t.get("name"): t.get("template") for t in template if isinstance(t, dict)}
        template = named.get("default")
    variables = {}
    for key in ("bos_token", "eos_token"):
        token = settings.get(key) or ""
        variables[key] = str(token.get("content", "") if isinstance(token, dict) else token)
    return ChatFormat(
        style, list(controls), template if isinstance(template, str) else None, variables
    )
