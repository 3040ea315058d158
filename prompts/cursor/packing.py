"""Fits what is known of other code into its share of a prompt."""

import textwrap

from geexmlx.api.requests import Knowledge, Snippet
from geexmlx.prompts.cursor.window import Count
from geexmlx.prompts.language.lexer import margin_of
from geexmlx.prompts.language.table import Language

_MAX_CHARACTERS_A_TOKEN = 8


def as_comment(name: str, text: str, language: Language | None, margin: str = "") -> str:
    lines = [f"Path: {name}"] if name else []
    lines += text.split("\n") if text else []
    comments = (language.comment(line) if language else f"# {line}" for line in lines)
    return "".join(f"{margin}{comment}\n" for comment in comments)


def other_files(
    knowledge: Knowledge, files_budget: int, definitions_budget: int, count: Count
) -> list[tuple[str, str]]:
    """Names and texts: the open files if they all fit, and then what is imported from others."""

    def cost(snippet: Snippet) -> int:
        if len(snippet.text) > files_budget * _MAX_CHARACTERS_A_TOKEN:
            return files_budget + 1
        return count(snippet.text) + 2 * snippet.text.count("\n") + count(snippet.file[-200:]) + 8

    files = knowledge.files if sum(map(cost, knowledge.files)) <= files_budget else ()
    chosen = [(snippet.file, snippet.text) for snippet in files]
    for snippet in knowledge.definitions:
        if any(snippet.file == whole.file for whole in files) or cost(snippet) > definitions_budget:
            continue
        definitions_budget -= cost(snippet)
        if chosen and chosen[-1][0] == snippet.file:
            chosen[-1] = (snippet.file, f"{chosen[-1][1]}\n{snippet.text}")
        else:
            chosen.append((snippet.file, snippet.text))
    return chosen


def with_remarks(
    window: str, shown: str, knowledge: Knowledge, language: Language, budget: int, count: Count
) -> str:
    """`window`, with similar code and the hint as comments near its end.

    Each has a share of its own, so that one's coming and going leaves the other as it is.
    `shown` is all that the prompt has already.
    """
    lines = window.split("\n")
    remarks = [""] * len(lines)

    def add(snippet: Snippet, lines_up: int, share: int) -> None:
        if lines_up >= len(lines):
            return
        margin = next((margin_of(line) for line in lines[-1 - lines_up :] if line.strip()), "")
        name = snippet.file.rpartition("/")[2]
        kept = textwrap.dedent(snippet.text[: share * _MAX_CHARACTERS_A_TOKEN]).split("\n")
        while kept and count(as_comment(name, "\n".join(kept), language, margin)) > share:
            kept = kept[:-1] if len(kept) > 1 else _shortened(kept[0])
        if kept:
            remarks[-1 - lines_up] += as_comment(name, "\n".join(kept), language, margin)

    if knowledge.renames:
        said = "\n".join(f"{each.old} has been renamed to {each.new}" for each in knowledge.renames)
        add(Snippet("", said), 0, budget // 4)
        budget -= budget // 4
    fresh = (each for each in knowledge.similar if not _is_in(shown, each.text))
    if similar := next(fresh, None):
        add(similar, knowledge.similar_lines_up, budget * 5 // 8)
    if (hint := knowledge.hint) and not _is_in(shown, hint.text):
        add(hint, hint.lines_up, budget * 3 // 8)
    return "\n".join(remark + line for remark, line in zip(remarks, lines, strict=True))


def _shortened(line: str) -> list[str]:
    start = line[: len(line) * 3 // 4].rpartition(",")[0]
    return [start] if start else []


def _is_in(shown: str, text: str) -> bool:
    return all(line.strip() in shown for line in text.split("\n"))
