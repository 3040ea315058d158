"""Picks the pieces of other files that bear most on the text at the cursor."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath

from geexmlx.prompts.window import Count

MAX_FILE_CHARACTERS = 100_000
_PIECE_LINES = 20
_PIECE_CHARACTERS = 1000
_QUERY_STEP = 512
_QUERY_REACH = 3000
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


def relevant_pieces(
    files: Sequence[tuple[str, str]], prefix: str, budget: int, count: Count
) -> list[tuple[str, str]]:
    """(name, excerpt) for the files worth showing, within `budget` tokens.

    They come in the order of their names, not of their scores, so the prompt changes only when
    the choice does.
    """
    return list(_choose(tuple(sorted(files)), _settled_text(prefix), budget, count))


def _settled_text(prefix: str) -> str:
    """The head and the recent text, up to a point that moves in steps and not with each key."""
    end = len(prefix) if len(prefix) < 2 * _QUERY_STEP else len(prefix) // _QUERY_STEP * _QUERY_STEP
    settled = prefix[max(0, end - _QUERY_REACH) : end]
    return prefix[: min(end - len(settled), 1000)] + settled[: settled.rfind("\n") + 1]


@lru_cache(maxsize=8)
def _choose(
    files: tuple[tuple[str, str], ...], query_text: str, budget: int, count: Count
) -> tuple[tuple[str, str], ...]:
    query = set(_NAME.findall(query_text))
    pieces = [(name, piece) for name, text in files for piece in _split(text)]
    spread = Counter(word for _, piece in pieces for word in piece.names & query)

    def score(index: int) -> float:
        name, piece = pieces[index]
        rarity = math.fsum(
            math.log(1 + len(pieces) / spread[word]) ** 2 for word in piece.names & query
        )
        return (rarity + 2 * (PurePosixPath(name).stem in query)) / math.sqrt(8 + len(piece.names))

    scores = list(map(score, range(len(pieces))))
    has_room_for_all = sum(len(piece.text) for _, piece in pieces) <= 2 * budget
    chosen: list[int] = []
    for index in sorted(range(len(pieces)), key=lambda index: -scores[index])[:64]:
        name, piece = pieces[index]
        is_new_file = all(pieces[other][0] != name for other in chosen)
        cost = count(piece.text) + 3 * piece.text.count("\n") + (count(name) + 12) * is_new_file
        if (scores[index] or has_room_for_all) and cost <= budget:
            chosen.append(index)
            budget -= cost

    excerpts: dict[str, str] = {}
    for index in sorted(chosen):
        name, piece = pieces[index]
        excerpts[name] = excerpts.get(name, "") + piece.text
    return tuple((name, text.strip("\n")) for name, text in excerpts.items())


@lru_cache(maxsize=64)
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
