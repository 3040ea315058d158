"""The project's n-grams: what followed the latest tokens elsewhere, as a guide to the next one.

Every place in the corpus that ends in the latest token votes for the token after it. Its vote is
larger the more it resembles the cursor's surroundings. `Evidence` sums the votes up for each token,
and a small fitted network turns that into a nudge.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources

import numpy as np
from numpy.typing import NDArray

from geexmlx.backends.protocol import Mask, Nudge
from geexmlx.engine.drafting import MAX_DRAFT, Guess
from geexmlx.store.tensors import Floats

Ints = NDArray[np.int32]

_COMPARED = 24  # tokens, one by one
_FADING = 0.88 ** np.arange(_COMPARED, dtype=np.float32)
_NEARBY = 48  # tokens, in any order
_MOST_PLACES = 400
MOST_TOKENS = 16
BLANK = 1
"""The key of every token that is only white space. The key 0 is for no token at all."""


@dataclass(frozen=True)
class Evidence:
    tokens: Ints
    features: Floats
    """[tokens, features]"""
    best_place: int
    matched: int


class NGrams:
    """A `Guide` for one request."""

    def __init__(self, keys: Ints, above: Ints, below: Ints, elsewhere: Sequence[Ints]) -> None:
        """`keys` is [vocabulary + 1], and gives tokens that differ only in spacing the same key."""
        gap = np.full(_NEARBY, -1, np.int32)
        parts = [gap, above, gap[:1], below]
        for tokens in elsewhere:
            parts += [gap[:1], tokens]
        self._key_of = keys
        self._tokens = np.concatenate([*parts, gap])
        self._keys = keys[self._tokens]
        self._cursor = _NEARBY + len(above)
        self._own_end = self._cursor + len(below)
        self._history: list[int] = self._keys[self._cursor - _COMPARED : self._cursor].tolist()
        self._counts = np.bincount(self._keys, minlength=len(keys) + 2)
        self._like_above = self._likeness(self._keys[self._cursor - _NEARBY : self._cursor], -1)
        self._like_below = self._likeness(keys[below[: _NEARBY // 2]], 1)
        self._last: tuple[list[int], Evidence | None] | None = None

    def nudges(self, written: list[int], allowed: Mask | None) -> dict[int, Nudge]:
        if (evidence := self.evidence(written, allowed)) is None:
            return {}
        biases, boosts = weigh(evidence.features, fitted_weights())
        rows = zip(evidence.tokens.tolist(), biases.tolist(), boosts.tolist(), strict=True)
        return {token: Nudge(1, bias, boost) for token, bias, boost in rows}

    def guess(self, written: list[int]) -> Guess | None:
        evidence = self.evidence(written, None)
        if evidence is None or evidence.matched < 2:
            return None
        following = self._tokens[evidence.best_place + 1 :][:MAX_DRAFT].tolist()
        return Guess(evidence.matched, following[: [*following, -1].index(-1)])

    def evidence(self, written: list[int], allowed: Mask | None) -> Evidence | None:
        if allowed is not None:
            return self._evidence(written, allowed)
        if self._last is None or self._last[0] != written:  # a draft and its first nudges share it
            self._last = written.copy(), self._evidence(written, None)
        return self._last[1]

    def _rarity(self, keys: Ints) -> Floats:
        """From 0 for a key that is everywhere to about 1."""
        rarity = np.log((len(self._keys) + 2000) / (self._counts[keys] + 1.0)) / 8
        return np.where(keys > 0, rarity, 0).astype(np.float32)

    def _likeness(self, keys: Ints, side: int) -> Floats:
        """For each place, how much of `keys` is within `_NEARBY` tokens on that side of it."""
        worth = np.zeros(len(self._counts), np.float32)
        worth[keys] = self._rarity(keys) ** 2
        sums = np.cumsum(worth[self._keys])
        nearby = side * (np.roll(sums, -side * _NEARBY) - sums) / (worth[keys].sum() + 1)
        return np.asarray(nearby.clip(0, 2), np.float32)

    def _places(self, history: Ints, allowed: Mask | None) -> NDArray[np.intp]:
        places = np.flatnonzero(self._keys[:-1] == history[0])
        following = self._tokens[places + 1]
        places = places[
            following >= 0 if allowed is None else allowed[following] & (following >= 0)
        ]
        if len(places) > _MOST_PLACES:
            promise = self._like_above[places] + self._like_below[places]
            promise += self._keys[places - 1] == history[1]
            places = np.sort(places[np.argpartition(-promise, _MOST_PLACES)[:_MOST_PLACES]])
        return places

    def _evidence(self, written: list[int], allowed: Mask | None) -> Evidence | None:
        latest = self._history + self._key_of[written[-_COMPARED:]].tolist()
        history = np.array(latest[: -_COMPARED - 1 : -1], np.int32)  # the newest first
        if not history[0] or not len(places := self._places(history, allowed)):
            return None
        is_same = self._keys[places[:, None] - np.arange(_COMPARED)] == history
        matched = np.cumprod(is_same, axis=1).sum(axis=1)
        rarity = self._rarity(history)
        weighted = np.cumsum(rarity)[matched - 1]
        loose = is_same @ (rarity * _FADING)
        above, below = self._like_above[places], self._like_below[places]
        closeness = np.where(places <= self._own_end, 100 / (100 + abs(places - self._cursor)), 0)
        strength = 1.5 * np.log1p(weighted) + 1.2 * loose + 1.5 * above + 1.5 * below + closeness
        votes = np.exp(strength - strength.max())

        tokens, owner = np.unique(self._tokens[places + 1], return_inverse=True)
        totals = np.bincount(owner, votes)
        best_first = np.argsort(-votes, kind="stable")
        best = best_first[np.unique(owner[best_first], return_index=True)[1]]
        is_above = places < self._cursor
        is_below = ~is_above & (places <= self._own_end)
        longest_unseen = np.zeros(len(tokens))
        np.maximum.at(longest_unseen, owner, np.where(is_above, 0, weighted))
        columns = (
            totals / totals.sum(),
            np.log(totals / totals.sum() + 1e-4) / 4,
            np.log(np.bincount(owner)) / 2,
            np.log1p(weighted[best]),
            np.log1p(longest_unseen),
            loose[best] / 2,
            above[best],
            below[best],
            closeness[best],
            np.bincount(owner, votes * is_above) / totals,
            np.bincount(owner, votes * is_below) / totals,
            self._rarity(self._key_of[tokens]),
            self._key_of[tokens] == BLANK,
            np.full(len(tokens), strength.max() / 6),
            np.full(len(tokens), np.log(len(tokens)) / 2),
            np.full(len(tokens), rarity[0]),
        )
        kept = np.argsort(-totals, kind="stable")[:MOST_TOKENS]
        leader = best[kept[0]]
        features = np.stack(columns, axis=1, dtype=np.float32)[kept]
        return Evidence(tokens[kept], features, int(places[leader]), int(matched[leader]))


def weigh(features: Floats, weights: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Each token's bias and boost. A bias counts for most where the model itself is in doubt."""
    first, first_offset, second, second_offset = weights
    outputs = np.tanh(features @ first + first_offset) @ second + second_offset
    return outputs[..., 0], np.exp(outputs[..., 1])


@cache
def fitted_weights() -> list[Floats]:
    """They come from `benchmarks/fit_guidance.py`."""
    text = resources.files(__package__).joinpath("ngram_weights.json").read_text()
    return [np.array(layer, np.float32) for layer in json.loads(text)]
