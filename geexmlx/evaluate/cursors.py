"""Completes at random places in real code, with the rest of the line taken away."""

import ast
import random
import warnings
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

from rapidfuzz.distance import Levenshtein

from geexmlx.api.options import SUGGESTION_TOKENS, read_options
from geexmlx.api.progress import Progress
from geexmlx.api.requests import Raw
from geexmlx.api.results import Completion
from geexmlx.api.service import Service
from geexmlx.errors import RequestError
from geexmlx.prompts.language.lexer import LineReader, State
from geexmlx.prompts.language.syntax import Parser, TooSlowError, has_grammar
from geexmlx.prompts.language.table import Language
from geexmlx.service.documents import DocumentReader
from geexmlx.workspace.walking import SourceFile, source_files

CONFIDENCE_FLOOR = 0.6
_CURSORS_A_FILE = 4
_LONGEST_LINE = 160
_PARSE_SECONDS = 2


@dataclass(frozen=True)
class Hole:
    file: SourceFile
    start: int
    end: int

    @property
    def truth(self) -> str:
        return self.file.text[self.start : self.end]

    def filled_with(self, text: str) -> str:
        return self.file.text[: self.start] + text + self.file.text[self.end :]


@dataclass(frozen=True)
class Attempt:
    hole: Hole
    text: str
    seconds: float

    @property
    def first_line(self) -> str:
        return self.text.partition("\n")[0].rstrip()


def choose_holes(folder: Path, limit: int, seed: int, language: Language | None) -> list[Hole]:
    """Any column of any line that holds code, a few to a file unless files are few."""
    shuffler = random.Random(seed)
    holes: list[Hole] = []
    spare: list[Hole] = []
    for file in source_files(folder, shuffler):
        if language not in (None, file.language):
            continue
        lines = LineReader(file.language, State()).read(file.text)
        code = [n for n in lines if n.code and not n.before.inside and len(n.text) <= _LONGEST_LINE]
        found = []
        for line in shuffler.sample(code, min(limit, len(code))):
            end = line.start + len(line.text.rstrip())
            found.append(Hole(file, shuffler.randrange(line.start, end), end))
        share = min(_CURSORS_A_FILE, len(found) // 10)  # so that tiny files do not dominate
        holes, spare = holes + found[:share], spare + found[share:]
        if len(holes) >= limit:
            break
    if not holes + spare:
        kind = f"{language.name} " if language else ""
        raise RequestError(f"{folder} has no {kind}source code. Name a folder that has.")
    shuffler.shuffle(spare)
    return sorted((holes + spare)[:limit], key=lambda hole: (hole.file.path, hole.start))


def evaluate_holes(service: Service, holes: list[Hole], progress: Progress) -> list[dict[str, Any]]:
    """One row for each language and each step of the pipeline."""
    attempts: defaultdict[tuple[str, str], list[Attempt]] = defaultdict(list)
    for done, hole in enumerate(holes):
        progress("Completing", done, len(holes))
        for step, attempt in _attempts(service, hole).items():
            attempts[hole.file.language.name, step].append(attempt)
    progress("Completing", len(holes), len(holes))
    keys = sorted(attempts, key=lambda key: key[0])
    return [{"language": key[0], "pipeline": key[1], **_scores(attempts[key])} for key in keys]


def _attempts(service: Service, hole: Hole) -> dict[str, Attempt]:
    """The prompt is cached first, so the times are those of a keystroke."""
    text, file = hole.file.text, hole.file
    prefix, suffix = text[: hole.start], text[hole.end :]
    request = DocumentReader().suggest(prefix, suffix, file.language.name, file.path.name)

    def attempt(done: Completion) -> Attempt:
        return Attempt(
            hole, done.text, done.timings.prompt_seconds + done.timings.generation_seconds
        )

    prompt = service.submit(request, read_options({}, max_tokens=0)).result().prompt
    if service.describe().infill:
        prompt = prefix[-len(prompt) // 2 :]
    attempts = {}
    for step, heals in (("bare", False), ("+ healing", True)):
        options = read_options({"stop": "\n"}, max_tokens=64)
        attempts[step] = attempt(service.submit(Raw(prompt, heals=heals), options).result())

    done = service.submit(request, read_options({}, SUGGESTION_TOKENS)).result()
    attempts["geexmlx"] = whole = attempt(done)
    confident = whole if done.confidence >= CONFIDENCE_FLOOR else replace(whole, text="")
    return attempts | {f"geexmlx, confidence ≥ {CONFIDENCE_FLOOR}": confident}


def _scores(attempts: list[Attempt]) -> dict[str, Any]:
    def is_exact(attempt: Attempt) -> bool:
        return attempt.first_line == attempt.hole.truth

    shown = [attempt for attempt in attempts if attempt.text.strip()]
    checkable = [a for a in shown if parses(a.hole.file.text, a.hole.file.language)]
    sound = [parses(a.hole.filled_with(a.text), a.hole.file.language) for a in checkable]
    return {
        "cursors": len(attempts),
        "exact_line": fmean(map(is_exact, attempts)),
        "edit_similarity": fmean(
            Levenshtein.normalized_similarity(a.first_line, a.hole.truth) for a in attempts
        ),
        "shown": len(shown) / len(attempts),
        "exact_of_shown": fmean(map(is_exact, shown)) if shown else None,
        "parses": fmean(sound) if sound else None,
        "median_ms": round(1000 * median(attempt.seconds for attempt in attempts)),
    }


def parses(text: str, language: Language) -> bool:
    """The whole file, where fitting sees only an outline. Python is judged by its own parser."""
    if language.name != "Python":
        try:
            return has_grammar(language) and Parser(language, _PARSE_SECONDS).accepts(text)
        except TooSlowError:
            return False
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
