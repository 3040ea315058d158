"""Defines `Language`, the facts that one row of the table of languages holds."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from geexmlx.prompts.language import literals


@dataclass(frozen=True, eq=False)
class Language:
    name: str
    tag: str
    comments: tuple[tuple[str, str], ...]
    """Opening and closing markers; a line comment has no closing one. We write the first kind."""
    aliases: tuple[str, ...]
    files: tuple[str, ...]
    """Extensions, with their dot, and whole file names."""

    kind: Literal["code", "shell", "query", "style", "markup", "data", "prose"] = "code"
    is_trained: bool = True
    """CodeGeeX2 knows its tag."""
    blocks: Literal["braces", "indentation"] | None = None
    """Set where we know how statements start well enough to tell them from requests in words."""
    strings: tuple[literals.Literal, ...] = literals.C_STRINGS
    """Tried in this order, where several open at one place."""
    has_comments: bool = True
    """If not, `comments` is only how we mark our own additions to a prompt."""
    has_case_patterns: bool = False
    """As in a shell's `up) start ;;`, where a bracket closes nothing."""
    has_free_text: bool = False
    """Brackets and quotes need not pair up, though it is neither prose nor markup."""
    has_environments: bool = False
    r"""As in TeX, where `\begin{name}` and `\end{name}` pair up as tags do."""
    has_splats: bool = False
    """An argument that starts with `*` stands for several, and is no pointer's value."""
    needs_tabs: bool = False
    """A tab at the start of a line means something that spaces do not."""
    is_configuration: bool = False
    """Its values say where and as whom a program runs, so they never inform code."""

    grammar: str = ""
    """Its dialects. Each is a tree-sitter package without its prefix, and perhaps `:function`."""
    grammar_gaps: str = ""
    """A pattern for valid code that the grammar may reject. It is not trusted on such code."""

    # For telling a request in words from code.
    lead_in: str = ""
    """The start of a program, which keeps a model from writing more comments or other languages."""
    commands: str = ""
    """Where statements are bare words, the words that start one, in any case."""
    has_directives: bool = True
    """A line such as `#define` may be code."""
    has_docstrings: bool = False
    has_fences: bool = False
    """As in Markdown, where three backticks start code and `#` starts a heading."""

    @property
    def is_source(self) -> bool:
        """Tells whether it is for programs, scripts, queries or style sheets."""
        return self.kind not in ("prose", "data", "markup")

    @property
    def pairs_brackets(self) -> bool:
        """Tells whether a bracket or a quote without its partner is a fault."""
        return not self.has_free_text and self.kind not in ("prose", "markup")

    @property
    def pairs_tags(self) -> bool:
        return self.kind == "markup" or self.has_environments

    @property
    def hides_openings(self) -> bool:
        """Tells whether a keyword may open a block, with no bracket or grammar to show it."""
        return self.is_source and not (self.grammar or self.blocks or self.pairs_tags)

    def trusts_grammar(self, code: str) -> bool:
        """Tells whether `code` is surely wrong if the grammar rejects it."""
        if self.grammar_gaps and re.search(self.grammar_gaps, code, re.MULTILINE):
            return False
        return bool(self.grammar)

    def starts_comment(self, line: str) -> bool:
        return line.lstrip().startswith(tuple(opening for opening, _ in self.comments))

    def comment(self, text: str) -> str:
        """Writes one line of `text` as a comment."""
        opening, closing = self.comments[0]
        if closing:  # the text must not end its own comment
            text = text.replace(closing, " ".join(closing) if len(closing) > 1 else " ")
        return " ".join(filter(None, (opening, text.rstrip(), closing)))


def row(
    name: str, comments: str, files: str, aliases: str = "", *, tag: str = "", **facts: Any
) -> Language:
    """Makes a `Language` from the table's shorthand, in which spaces part a list's items.

    `comments` has two spaces between its kinds. `tag` is a template for a tag that is not written
    with the first kind.
    """
    kinds = tuple(kind.partition(" ")[::2] for kind in comments.split("  "))
    template = tag or f"{kinds[0][0]} language: %s"
    trained = template.replace("%s", name)
    return Language(name, trained, kinds, tuple(aliases.split()), tuple(files.split()), **facts)
