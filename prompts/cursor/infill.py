"""The formats in which models were trained to fill a gap."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from geexmlx.prompts.language.table import Language
from geexmlx.prompts.parts import Control, Parts


@dataclass(frozen=True)
class PromptContent:
    prefix: str
    suffix: str
    language: Language | None
    name: str
    others: Sequence[tuple[str, str]]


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
        "###MODE:BLOCK\n"  # it comes first, so changing it for a line would cost the whole cache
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


def puts_suffix_last(controls: Collection[str]) -> bool:
    return infill_format(controls) is _qwen


def infill_format(controls: Collection[str]) -> Callable[[PromptContent], Parts] | None:
    names = (name for name, needed in INFILL_CONTROLS.items() if all(c in controls for c in needed))
    return _INFILL.get(next(names, ""))
