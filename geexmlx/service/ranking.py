"""How good a candidate for a suggestion's first line is, and how likely the best is to be right.

The weights were fitted to which candidates were right, as docs/quality.md describes.
"""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

from geexmlx.backends.protocol import Choice

_SUFFIX_WEIGHT = 0.65
_UNKNOWN_NAME_WEIGHT = -1.1
_CONFIDENCE_WEIGHTS = (1.93, 0.93, 0.99, -0.69)
_LEAST_BRANCH_LOGPROB = math.log(0.02)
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
        unknown = _UNKNOWN_NAME_WEIGHT * self.unknown_names
        return self.logprob + _SUFFIX_WEIGHT * self.suffix_logprob + unknown


def confidence(best: Line, others: Sequence[Line] = ()) -> float:
    """The chance that `best` is the line that the author would write. It falls as a line grows."""
    lines = (best, *others)
    log_odds = best.logprob - math.log1p(-math.exp(min(best.logprob, -1e-3)))
    rivalry_before = sum(math.exp(min(50, line.logprob - best.logprob)) for line in lines)
    rivalry_after = sum(math.exp(min(50, line.score - best.score)) for line in lines)
    features = (1, log_odds, math.log(rivalry_before / rivalry_after), math.log(best.tokens or 1))
    evidence = sum(map(operator.mul, _CONFIDENCE_WEIGHTS, features))
    return 1 / (1 + math.exp(min(50, -evidence)))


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
