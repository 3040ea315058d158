"""Lays a document out as a prompt: left to right, or in a model's own infill format."""

from collections.abc import Collection
from dataclasses import replace

from geexmlx.api.requests import Suggest
from geexmlx.prompts.cursor.infill import PromptContent, infill_format
from geexmlx.prompts.cursor.snippets import pack_snippets
from geexmlx.prompts.cursor.surroundings import Cursor
from geexmlx.prompts.cursor.window import Count, fit_prefix, fit_suffix
from geexmlx.prompts.language.lookup import language_of_tag
from geexmlx.prompts.parts import Control, Parts

_MARKER_TOKENS = 8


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
