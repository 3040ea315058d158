"""What can be asked of a model. A request is a frozen value, and a prompt depends on it alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from geexmlx.errors import RequestError


@dataclass(frozen=True)
class Snippet:
    """A piece of another file, which the prompt shows if it has room."""

    file: str
    place: int
    """Snippets are shown in this order, whatever their rank."""
    text: str
    is_relevant: bool
    """If not, it is shown only where all the other files fit whole."""

    def __post_init__(self) -> None:
        require_text(file=self.file, text=self.text)
        _require_counts(place=self.place)


@dataclass(frozen=True)
class Suggest:
    """The text that belongs at a cursor. `DocumentReader` makes one from a user's files."""

    prefix: str
    suffix: str
    """Both have LF line ends."""
    language: str | None
    name: str
    newline: str = "\n"
    """The line end that the answer is to have."""
    snippets: tuple[Snippet, ...] = ()
    """The best first."""
    context_size: int = 0
    """The characters in the files that the snippets were chosen from."""
    gap: int = 0
    """Characters left out of `prefix`, after its head and far from the cursor."""

    def __post_init__(self) -> None:
        require_text(prefix=self.prefix, suffix=self.suffix, name=self.name)
        require_text(language=self.language or "")
        _require_counts(context_size=self.context_size, gap=self.gap)
        if self.newline not in ("\n", "\r\n"):
            raise RequestError("newline must be LF or CRLF.")


@dataclass(frozen=True)
class Write:
    """Code for a request as people type it."""

    text: str
    language: str | None = None

    def __post_init__(self) -> None:
        require_text(request=self.text, language=self.language or "")


@dataclass(frozen=True)
class Chat:
    """The assistant's next turn. Messages and tools are in OpenAI's shape."""

    messages: Sequence[Mapping[str, Any]]
    tools: Sequence[Mapping[str, Any]] | None = None
    must_call: bool = False
    """The turn is a call of one of the tools, with arguments that fit its schema."""


@dataclass(frozen=True)
class Raw:
    """What the bare model writes after a text, or after token ids to which nothing is added."""

    prompt: str | tuple[int, ...]
    has_markers: bool = False
    """The model's infill and file markers in the text are control tokens."""
    heals: bool = False


Request = Suggest | Write | Chat | Raw

_KINDS: dict[str, type[Request]] = {"suggest": Suggest, "write": Write, "chat": Chat, "raw": Raw}


def request_to_json(request: Request) -> dict[str, Any]:
    content = {field.name: getattr(request, field.name) for field in fields(request)}
    if isinstance(request, Suggest):
        content["snippets"] = [vars(snippet) for snippet in request.snippets]
    return {"kind": type(request).__name__.lower(), **content}


def request_from_json(content: Mapping[str, Any]) -> Request:
    values = dict(content)
    try:
        kind = _KINDS[values.pop("kind")]
        if "snippets" in values:
            values["snippets"] = tuple(Snippet(**snippet) for snippet in values["snippets"])
        if isinstance(values.get("prompt"), list):
            values["prompt"] = tuple(values["prompt"])
        return kind(**values)
    except (KeyError, TypeError):
        raise RequestError(
            f"The request is not a well-formed {', '.join(_KINDS)} request. "
            "Give the client and the server the same version of geexmlx."
        ) from None


def require_text(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str):
            raise RequestError(f"{name} must be text, not {type(value).__name__}.")


def _require_counts(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, int) or value < 0:
            raise RequestError(f"{name} must be a whole number of 0 or more.")
