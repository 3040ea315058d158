"""How to generate: the keyword arguments that every request takes, checked once."""

import math
import numbers
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypedDict

from geexmlx.errors import RequestError

SUGGESTION_TOKENS = 128
PROGRAM_TOKENS = 512
CHAT_TOKENS = 1024


class Cancellation(Protocol):
    """Such as `threading.Event`."""

    def is_set(self) -> bool: ...


class OptionKeywords(TypedDict, total=False):
    max_tokens: int | None
    temperature: float
    top_p: float | None
    top_k: int | None
    seed: int | None
    stop: str | Sequence[str] | None
    timeout: float | None
    cancel: Cancellation | None
    min_confidence: float


@dataclass(frozen=True)
class Options:
    max_tokens: float
    temperature: float
    top_p: float
    top_k: int
    seed: int
    stop: tuple[str, ...]
    timeout: float
    cancel: Cancellation | None
    min_confidence: float
    asked_at: float = field(default_factory=time.perf_counter, compare=False)
    """`timeout` and the timings count from here."""

    def to_json(self) -> dict[str, Any]:
        """What `read_options` makes the same options from, with the time that is left."""
        names = OptionKeywords.__annotations__.keys() - {"cancel", "max_tokens", "timeout"}
        left = max(0.0, self.asked_at + self.timeout - time.perf_counter())
        return {name: getattr(self, name) for name in names} | {
            "max_tokens": int(self.max_tokens) if math.isfinite(self.max_tokens) else None,
            "timeout": left if math.isfinite(left) else None,
        }


def read_options(given: OptionKeywords, max_tokens: int | None) -> Options:
    """`max_tokens` is the default for this kind of request. None fills the context."""
    for unknown in given.keys() - OptionKeywords.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown!r}")
    values: dict[str, Any] = {"max_tokens": max_tokens, **given}

    def number(name: str, default: float, high: float = math.inf, *, whole: bool = False) -> float:
        value = values.get(name)
        if value is None:
            return default
        is_number = isinstance(value, numbers.Integral if whole else numbers.Real)
        if isinstance(value, bool) or not is_number or not 0 <= value <= high:
            limits = "of 0 or more" if high == math.inf else f"from 0 to {high:g}"
            raise RequestError(
                f"{name} must be a {'whole ' * whole}number {limits}, not {value!r}."
            )
        return float(min(value, 1e18))

    seed, stop = given.get("seed"), given.get("stop") or ()
    if seed is not None and not isinstance(seed, numbers.Integral):
        raise RequestError(f"seed must be a whole number, not {seed!r}.")
    stops = tuple(stop) if isinstance(stop, list | tuple | set) else (stop,)
    if not all(isinstance(text, str) and text for text in stops):
        raise RequestError("stop must be a string or a list of strings, none of them empty.")
    return Options(
        max_tokens=number("max_tokens", math.inf, whole=True),
        temperature=number("temperature", 0, 100),
        top_p=max(number("top_p", 1, 1), 1e-9),
        top_k=int(min(number("top_k", 0, whole=True), 1 << 20)),
        seed=secrets.randbits(63) if seed is None else int(seed) % (1 << 64),
        stop=tuple(map(str, stops)),
        timeout=number("timeout", math.inf),
        cancel=given.get("cancel"),
        min_confidence=number("min_confidence", 0, 1),
    )
