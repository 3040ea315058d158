"""Picks the pieces of other files that bear most on the text at the cursor."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import PurePosixPath

from geexmlx.api.requests import Snippet
from geexmlx.prompts.cursor.window import Count

MAX_FILE_CHARACTERS = 100_000
MAX_SNIPPETS = 64
_PIECE_LINES = 20
_PIECE_CHARACTERS = 1000
_REGION = 6144  # characters within which the cursor can move without changing the choice
_MARGIN = 2048
_NAME = re.compile(r"[^\W\d]\w{2,}")
_CREDENTIAL = re.compile(
    r"""AKIA[0-9A-Z]{16}
      | \b(?:gh[pousr]_|github_pat_|glpat-|xox[abp]-|hf_|sk-|sk_live_|AIza)[\w-]{16}
      | \beyJ[\w-]{10,}\.eyJ | ://[^\s/:@]{1,64}:[^\s/@]{3,64}@
      | (?i:passw(?:or)?d|secret|api[_-]?key|access[_-]?key|private[_-]?key|token)\w{0,20}
        ["']?\s*[:=]\s*
        (?:["'][^"'\s]{8,}["'] | (?=[\w+/=-]*\d)[\w+/=-]{16,}\s*$)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class _Piece:
    text: str
    names: frozenset[str]


class SnippetRanker:
    """Needs no tokenizer, so it runs where the files are. It remembers them between keystrokes."""

    def __init__(self) -> None:
        self._split = split = lru_cache(maxsize=64)(_split)
        self._rank = lru_cache(maxsize=8)(partial(_rank, split))

    def rank(
        self, files: Sequence[tuple[str, str]], prefix: str, suffix: str
    ) -> tuple[tuple[Snippet, ...], int]:
        """The best pieces of `files` in order, and the size of all their pieces."""
        if not files:
            return (), 0
        return self._rank(tuple(sorted(files)), _names_around(prefix, suffix))

    def forget(self) -> None:
        self._split.cache_clear()
        self._rank.cache_clear()


def pack_snippets(
    snippets: Sequence[Snippet], context_size: int, budget: int, count: Count
) -> list[tuple[str, str]]:
    """(name, excerpt) for the files worth showing, within `budget` tokens.

    They come in the order of their names, not of their scores, so the prompt changes only when
    the choice does.
    """
    has_room_for_all = context_size <= 2 * budget
    chosen: list[Snippet] = []
    for snippet in snippets[:MAX_SNIPPETS]:
        is_usable = snippet.is_relevant or has_room_for_all
        if not is_usable or len(snippet.text) + len(snippet.file) > 2 * _PIECE_CHARACTERS:
            continue
        cost = count(snippet.text) + 3 * snippet.text.count("\n")
        if all(other.file != snippet.file for other in chosen):
            cost += count(snippet.file) + 12
        if cost <= budget:
            chosen.append(snippet)
            budget -= cost

    excerpts: dict[str, str] = {}
    for snippet in sorted(chosen, key=lambda snippet: snippet.place):
        excerpts[snippet.file] = excerpts.get(snippet.file, "") + snippet.text
    return [(name, text.strip("\n")) for name, text in excerpts.items()]


def _names_around(prefix: str, suffix: str) -> frozenset[str]:
    """Those in the head and in the cursor's region, but for the one that is being typed.

    Other files come first in the prompt, so a new choice costs a whole prefill. The region's start
    is counted from the file's start and its end from the file's end: typing moves neither.
    """
    first = len(prefix) // _REGION * _REGION
    start = max(0, first - _MARGIN)
    beyond = max(0, len(prefix) + len(suffix) - first - _REGION) // _MARGIN * _MARGIN
    before, after = prefix[start:], suffix[: len(suffix) - beyond]
    if not re.match(r"\w", after):
        before = before.removesuffix(re.split(r"\W", before[-200:])[-1])
    return frozenset(_NAME.findall(f"{prefix[: min(start, 1000)]}\n{before}{after}"))


def _rank(
    split: Callable[[str], tuple[_Piece, ...]],
    files: tuple[tuple[str, str], ...],
    query: frozenset[str],
) -> tuple[tuple[Snippet, ...], int]:
    pieces = [(name, piece) for name, text in files for piece in split(text)]
    spread = Counter(word for _, piece in pieces for word in piece.names & query)

    def score(index: int) -> float:
        name, piece = pieces[index]
        rarity = math.fsum(
            math.log(1 + len(pieces) / spread[word]) ** 2 for word in piece.names & query
        )
        return (rarity + 2 * (PurePosixPath(name).stem in query)) / math.sqrt(8 + len(piece.names))

    scores = list(map(score, range(len(pieces))))
    # Scores count only by their power of two, so that one more name seldom changes the order.
    ranks = [-math.frexp(score)[1] if score else math.inf for score in scores]
    best = sorted(range(len(pieces)), key=ranks.__getitem__)[:MAX_SNIPPETS]
    snippets = (Snippet(pieces[at][0], at, pieces[at][1].text, scores[at] > 0) for at in best)
    return tuple(snippets), sum(len(piece.text) for _, piece in pieces)


def _split(text: str) -> tuple[_Piece, ...]:
    """Runs of lines that break at blank ones, without any line that holds a credential."""
    if "PRIVATE KEY-----" in text:
        return ()
    runs: list[list[str]] = [[]]
    for line in text.replace("\r\n", "\n").split("\n"):
        if len(line) > 300 or _CREDENTIAL.search(line):
            continue
        run = runs[-1]
        follows_gap = run and not run[-1].strip() and line.strip()
        is_full = len(run) >= _PIECE_LINES or sum(map(len, run)) > _PIECE_CHARACTERS
        if is_full or (follows_gap and (not line[0].isspace() or len(run) > _PIECE_LINES // 2)):
            runs.append([])
        runs[-1].append(line)
    texts = ("\n".join(run).rstrip() + "\n" for run in runs)
    return tuple(_Piece(piece, frozenset(_NAME.findall(piece))) for piece in texts if piece.strip())
