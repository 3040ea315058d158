"""How good a candidate for a suggestion's first line is, and how likely the best is to be right.

`benchmarks/fit_guidance.py` fits the weights.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from geexmlx.backends.protocol import Choice

_SUFFIX_WEIGHT = 0.6
_LENGTH_WEIGHT = 0.1
_UNKNOWN_NAME_WEIGHT = -1.0
_CONFIDENCE_WEIGHTS = (0.0, 1.0, 0.0, 0.0, 0.0)
_LEAST_BRANCH_LOGPROB = math.log(0.02)
_USUAL_TOKENS = 12
_USED_NAME = re.compile(r"(?<=\.)[^\W\d]\w{2,}|\b[^\W\d]\w{2,}(?=\()")


@dataclass(frozen=True)
class Line:
    text: str
    """Fitted to the cursor. It is empty if it would break the code."""
    logprob: float
    tokens: int
    unknown_names: int = 0
    suffix_logprob: float = 0.0
    """Of the text after the cursor, with this line before it."""

    @property
    def score(self) -> float:
        return (
            self.logprob
            + _SUFFIX_WEIGHT * self.suffix_logprob
            + _LENGTH_WEIGHT * self.tokens
            + _UNKNOWN_NAME_WEIGHT * self.unknown_names
        )


def confidence_features(best: Line, others: Sequence[Line]) -> list[float]:
    own = math.exp(min(best.logprob, -1e-3))
    lines = (best, *others)
    share = 1 / sum(math.exp(min(50, line.score - best.score)) for line in lines)
    prior = 1 / sum(math.exp(min(50, line.logprob - best.logprob)) for line in lines)
    return [
        1,
        best.logprob - math.log1p(-own),
        math.log(share / prior),
        math.log(best.tokens or 1),
        min(best.unknown_names, 1),
    ]


def confidence(best: Line, others: Sequence[Line] = ()) -> float:
    """The chance that `best` is the line that the author would write."""
    pairs = zip(_CONFIDENCE_WEIGHTS, confidence_features(best, others), strict=True)
    return 1 / (1 + math.exp(min(50, -sum(weight * feature for weight, feature in pairs))))


def best_case(unfinished: Line) -> float:
    """The confidence in a line if the model turns out to be certain of the rest of it."""
    return confidence(replace(unfinished, tokens=max(unfinished.tokens, _USUAL_TOKENS)))


def branches(choices: Sequence[Choice]) -> list[list[Choice]]:
    """The starts of other lines, the likeliest first. Each leaves `choices` by a runner-up."""
    found, so_far = [], 0.0
    for position, choice in enumerate(choices):
        for token, logprob in choice.alternatives:
            if token != choice.token and logprob > _LEAST_BRANCH_LOGPROB:
                found.append((so_far + logprob, [*choices[:position], Choice(token, logprob)]))
        so_far += choice.logprob
    return [start for _, start in sorted(found, key=lambda pair: -pair[0])]


def unknown_names(typed: str, line: str, known: Sequence[str]) -> int:
    """How many of the members and functions that `line` uses are in none of the `known` texts."""
    used = (found for found in _USED_NAME.finditer(typed + line) if found.end() > len(typed))
    patterns = (re.compile(rf"{found[0]}\b") for found in used)
    return sum(not any(map(pattern.search, known)) for pattern in patterns)
