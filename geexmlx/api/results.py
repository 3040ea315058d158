"""What a request gives back."""

from collections.abc import Generator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from geexmlx.errors import GeexError

FinishReason = Literal["stop", "length", "repetition", "time", "cancelled"]


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int
    cached_tokens: int
    """Of the prompt's tokens, those that were not computed again."""
    completion_tokens: int


@dataclass(frozen=True)
class Timings:
    prompt_seconds: float
    """From the call to the first token."""
    generation_seconds: float


@dataclass(frozen=True)
class Completion:
    text: str
    """Only what is new: prefix + text + suffix is the finished document."""
    finish_reason: FinishReason
    prompt: str
    """The text that the model saw."""
    usage: Usage
    confidence: float
    """From 0 to 1: the geometric mean of the probabilities of the text's tokens."""
    empty_reason: str | None
    """Why `text` is empty, if it is."""
    tool_calls: tuple[ToolCall, ...]
    timings: Timings = field(compare=False)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        nested: dict[str, Any] = {
            "usage": Usage(**content["usage"]),
            "timings": Timings(**content["timings"]),
            "tool_calls": tuple(ToolCall(**call) for call in content["tool_calls"]),
        }
        return cls(**{name: content[name] for name in cls.__dataclass_fields__} | nested)


class Stream:
    """An iterator over text that can no longer be retracted. The pieces join to the final text."""

    def __init__(self, pieces: Generator[str, None, Completion]) -> None:
        self._pieces = pieces
        self._completion: Completion | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        try:
            return next(self._pieces)
        except StopIteration as end:
            self._completion = self._completion or end.value
            raise StopIteration from None

    def result(self) -> Completion:
        """Generates whatever is left, and returns the whole."""
        for _ in self:
            pass
        if self._completion is None:
            raise GeexError("The stream was closed before its end, so it has no result.")
        return self._completion

    def close(self) -> None:
        """Stops generating. What was computed stays cached."""
        self._pieces.close()
