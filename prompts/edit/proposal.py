"""An edit that may follow, with the evidence for it."""

import json
import math
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources

from geexmlx.prompts.edit.lines import line_end, line_start

Features = dict[str, float]

_NEEDED_CHANCE = 0.8  # for an edit without which the code no longer works


@dataclass(frozen=True)
class Proposal:
    start: int
    end: int
    text: str
    features: Features = field(compare=False)

    def applied_to(self, document: str) -> str:
        return document[: self.start] + self.text + document[self.end :]

    def noting(self, features: Features) -> "Proposal":
        return replace(self, features=self.features | features)

    @property
    def chance(self) -> float:
        """That it is exactly the edit that the user wants."""
        if self.features.get("is_needed"):
            return _NEEDED_CHANCE
        weights = _weights()
        evidence = sum(weights.get(name, 0) * value for name, value in self.features.items())
        return 1 / (1 + math.exp(-evidence - weights["constant"]))

    def as_lines(self, document: str) -> "Proposal":
        """As the fewest whole lines, so that equal edits are equal values."""
        start = line_start(document, self.start)
        end = line_end(document, self.end)
        old = document[start:end].splitlines(keepends=True)
        written = document[start : self.start] + self.text + document[self.end : end]
        new = written.splitlines(keepends=True)
        while old and new and old[0] == new[0]:
            start += len(old.pop(0))
            new.pop(0)
        while old and new and old[-1] == new[-1]:
            end -= len(old.pop())
            new.pop()
        return Proposal(start, end, "".join(new), self.features)


@cache
def _weights() -> Features:
    """They come from `benchmarks/fit_edits.py`."""
    return dict(json.loads(resources.files(__package__).joinpath("weights.json").read_text()))
