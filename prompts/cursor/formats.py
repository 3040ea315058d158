"""Lays a document out as a prompt: left to right, or in a model's own infill format."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from geexmlx.api.requests import Suggest
from geexmlx.prompts.cursor.snippets import pack_snippets
from geexmlx.prompts.cursor.surroundings import Cursor
from geexmlx.prompts.cursor.window import Count, fit_prefix, fit_suffix
from geexmlx.prompts.language.lookup import language_of_tag
from geexmlx.prompts.language.table import Language
from geexmlx.prompts.parts import Control, Parts

_MARKER_TOKENS = 8


@dataclass(frozen=True)
class PromptContent:
    prefix: str
    suffix: str
    language: Language | None
    name: str
    others: Sequence[tuple[str, str]]
    spans_lines: bool


def _left_to_right(document: PromptContent) -> Parts:
    language, header = document.language, []
    if language:
        header.append(language.tag)
    for name, text in document.others:
        lines = [f"Path: {name}", *text.split("\n")]
        header += [*(language.comment(line) if language else f"# {line}" for line in lines), ""]
    prefix = document.prefix
    if language and (prefix.startswith(f"{language.tag}\n") or language_of_tag(prefix) is language):
        prefix = prefix.partition("\n")[2]
    return ["".join(f"{line}\n" for line in header) + prefix]


def _qwen(document: PromptContent) -> Parts:
    parts: Parts = []
    if document.others:
        parts += [Control("<|repo_name|>"), f"{_project_name(document.name)}\n"]
        for name, text in document.others:
            parts += [Control("<|file_sep|>"), f"{name}\n{text}\n"]
        parts += [Control("<|file_sep|>"), f"{document.name}\n"]
    parts += [Control("<|fim_prefix|>"), document.prefix]
    return [*parts, Control("<|fim_suffix|>"), document.suffix, Control("<|fim_middle|>")]


def _project_name(name: str) -> str:
    folders = PurePosixPath(name).parts[:-1]
    return folders[0] if folders and folders[0] != "/" else "project"


def _codegeex4(document: PromptContent) -> Parts:
    references = (f"###REFERENCE:\n###PATH:{name}\n{text}\n" for name, text in document.others)
    header = (
        f"\n{''.join(references)}###PATH:{document.name}\n"
        f"###LANGUAGE:{document.language.name if document.language else ''}\n"
        f"###MODE:{'BLOCK' if document.spans_lines else 'LINE'}\n"
    )
    return [
        Control("<|user|>"), header, Control("<|code_suffix|>"), document.suffix,
        Control("<|code_prefix|>"), document.prefix, Control("<|code_middle|>"),
        Control("<|assistant|>"), "\n",
    ]  # fmt: skip


INFILL_CONTROLS = {
    "prefix first": (
        "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>",
    ),
    "suffix first": (
        "<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>", "<|user|>", "<|assistant|>",
    ),
}  # fmt: skip
"""A model has a format if it has all its control tokens."""
_INFILL = {"prefix first": _qwen, "suffix first": _codegeex4}


def infill_format(controls: Collection[str]) -> Callable[[PromptContent], Parts] | None:
    names = (name for name, needed in INFILL_CONTROLS.items() if all(c in controls for c in needed))
    return _INFILL.get(next(names, ""))


def document_prompt(
    request: Suggest, cursor: Cursor, controls: Collection[str], budget: int, count: Count
) -> Parts:
    """At most `budget` tokens. Other files come first, since they change least."""
    infill = infill_format(controls)
    lay_out = infill or _left_to_right
    is_short = len(request.prefix) + len(request.suffix) < budget // 2
    share = budget // (2 if is_short and request.prefix.isascii() else 4)
    others = pack_snippets(request.snippets, request.context_size, share, count)
    frame = PromptContent("", "", cursor.language, request.name[-200:], others, cursor.spans_lines)
    used = sum(1 if isinstance(part, Control) else count(part) for part in lay_out(frame))

    suffix_budget = budget // 8 if infill else 0
    suffix = fit_suffix(request.suffix, suffix_budget, count) if infill else ""
    prefix_budget = max(8, budget - used - suffix_budget - _MARKER_TOKENS)
    prefix = fit_prefix(request.prefix, prefix_budget, count, request.gap)
    return lay_out(replace(frame, prefix=prefix, suffix=suffix))
