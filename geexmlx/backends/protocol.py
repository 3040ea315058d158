"""What the engine asks of a backend."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from geexmlx.errors import BackendError

Mask = NDArray[np.bool_]
"""[vocabulary]: the tokens that may be chosen."""


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int = 0

    def draw(self, position: int) -> float:
        """The random number, in (0, 1), for the token at `position`.

        It depends on nothing else, so drafting, rollback and other requests cannot change a sample.
        """
        digest = hashlib.blake2b(b"%d %d" % (self.seed, position), digest_size=6).digest()
        return (int.from_bytes(digest) + 0.5) / (1 << 48)


class Choice(NamedTuple):
    token: int
    logprob: float
    """Among the allowed tokens, at temperature 1."""


class Sequence(Protocol):
    """Tokens and their KV cache. After an exception, a sequence must be dropped."""

    tokens: list[int]

    @property
    def nbytes(self) -> int: ...

    def prefill(self, tokens: list[int]) -> None:
        """Appends `tokens`, and computes nothing but their cache."""

    def decode(self, token: int, sampling: Sampling) -> Choice:
        """Appends `token` and chooses the next. It may start on that one before it returns."""

    def verify(
        self, tokens: list[int], sampling: Sampling, masks: list[Mask | None]
    ) -> list[Choice]:
        """Appends `tokens` in one pass, and chooses what follows each of the last `len(masks)`."""

    def logits(self, tokens: list[int]) -> NDArray[np.float32]:
        """Appends `tokens` and returns [len(tokens), vocabulary]."""

    def truncate(self, length: int) -> None: ...

    def fork(self, length: int) -> Self:
        """A copy of the first `length` tokens."""


class Backend(Protocol):
    prefill_chunk: int
    """Tokens to a pass: enough for full speed, and few enough to be cancelled soon."""

    def new_sequence(self) -> Sequence: ...

    def close(self) -> None: ...


def non_finite_logits() -> BackendError:
    return BackendError(
        "The model produced non-finite logits: its weights are damaged, or overflow 16 bits. "
        "Run `geex models verify`; if that passes, try --backend cpu."
    )


def checked_choices(pairs: Iterable[tuple[float, float]]) -> list[Choice]:
    choices = []
    for token, logprob in pairs:
        if not math.isfinite(logprob):
            raise non_finite_logits()
        choices.append(Choice(int(token), logprob))
    return choices


def chatglm1_prompt(tokens: list[int], markers: tuple[int, ...]) -> tuple[int, int]:
    """The length of ChatGLM-6B's bidirectional prompt, and the position of its `[gMASK]`."""
    mask, start = markers
    length = tokens.index(start) if start in tokens else len(tokens)
    return length, tokens.index(mask) if mask in tokens[:length] else max(length - 1, 0)
