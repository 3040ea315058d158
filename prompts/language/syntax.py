"""Counts syntax errors, with tree-sitter for the languages whose grammars we install."""

import importlib
from functools import cache

import tree_sitter

from geexmlx.prompts.language.table import Language


def has_grammar(language: Language | None) -> bool:
    return language is not None and bool(language.grammar)


@cache
def _dialects(grammar: str) -> list[tree_sitter.Language]:
    package, *functions = grammar.split()
    module = importlib.import_module(f"tree_sitter_{package}")
    return [
        tree_sitter.Language(getattr(module, function)()) for function in functions or ["language"]
    ]


def count_errors(text: str, language: Language) -> int:
    source = (text + "\n").encode(errors="replace")
    counts = []
    for dialect in _dialects(language.grammar):
        counts.append(_errors_under(tree_sitter.Parser(dialect).parse(source).root_node))
        if counts[-1] == 0:
            break
    return min(counts)


def _errors_under(root: tree_sitter.Node) -> int:
    count, suspects = 0, [root] * root.has_error
    while suspects:
        node = suspects.pop()
        inner = [] if node.is_error else [child for child in node.children if child.has_error]
        suspects += inner
        count += not inner
    return count
