"""What can be asked of a model. A request is a frozen value, and a prompt depends on it alone."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, Self

from geexmlx.errors import RequestError

MAX_RATED = 8
MAX_SNIPPETS = 256
MAX_KNOWLEDGE_CHARACTERS = 600_000

PrefixStart = Literal["file", "excerpt", "unknown"]
"""Whether a prefix starts where its file does, or a fixed way above the cursor."""


@dataclass(frozen=True)
class Snippet:
    file: str
    text: str

    def __post_init__(self) -> None:
        require_text(file=self.file, text=self.text)


@dataclass(frozen=True)
class Hint(Snippet):
    lines_up: int
    """It belongs above the line that is this far above the cursor's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_counts(lines_up=self.lines_up)


@dataclass(frozen=True)
class Rename:
    old: str
    new: str

    def __post_init__(self) -> None:
        require_text(old=self.old, new=self.new)
        if not all(name.isidentifier() and len(name) < 200 for name in (self.old, self.new)):
            raise RequestError("A rename must be from one name to another.")


@dataclass(frozen=True)
class Knowledge:
    """What other code has to offer. The prompt shows as much of it as it has room for."""

    files: tuple[Snippet, ...] = ()
    """The other open files, to be shown whole or not at all."""
    definitions: tuple[Snippet, ...] = ()
    """Of what the document imports, in that order."""
    similar: tuple[Snippet, ...] = ()
    """Code like that above the cursor, the best first."""
    similar_lines_up: int = 0
    hint: Hint | None = None
    related: tuple[Snippet, ...] | None = None
    """Never shown, but its n-grams guide the model, with the document's. None uses no n-grams."""
    renames: tuple[Rename, ...] = ()
    """Those that the user is in the middle of."""

    def __post_init__(self) -> None:
        _require_counts(similar_lines_up=self.similar_lines_up)
        parts = (self.files, self.definitions, self.similar, self.related or ())
        snippets = [snippet for part in parts for snippet in part]
        size = sum(len(snippet.file) + len(snippet.text) for snippet in snippets)
        if len(snippets) + len(self.renames) > MAX_SNIPPETS or size > MAX_KNOWLEDGE_CHARACTERS:
            raise RequestError(
                f"A request may carry {MAX_SNIPPETS} snippets, of {MAX_KNOWLEDGE_CHARACTERS:,} "
                "characters in all. Send fewer."
            )

    @property
    def shown(self) -> tuple[Snippet, ...]:
        """All that the prompt may have."""
        return (*self.files, *self.definitions, *self.similar, *filter(None, [self.hint]))

    def to_json(self) -> dict[str, Any]:
        """`asdict` is slow enough to be felt at a keystroke."""
        content = dict(vars(self), hint=self.hint and vars(self.hint))
        for name, value in content.items():
            if isinstance(value, tuple):
                content[name] = [vars(snippet) for snippet in value]
        return content

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        values = dict(content)
        for name, value in values.items():
            if value is not None and name not in ("hint", "similar_lines_up"):
                kind = Rename if name == "renames" else Snippet
                values[name] = tuple(kind(**each) for each in value)
        if values.get("hint") is not None:
            values["hint"] = Hint(**values["hint"])
        return cls(**values)


@dataclass(frozen=True)
class Provenance:
    """Where a request's text came from. Its prompt stays on disk only while those files allow."""

    files: tuple[str, ...] = ()
    root: str | None = None
    """Of their project."""
    may_be_stored: bool = True


NOT_STORED = Provenance(may_be_stored=False)


@dataclass(frozen=True)
class _Asked:
    provenance: Provenance = field(default=Provenance(), kw_only=True, compare=False)
    """It has no effect on the answer, and `request_to_json` leaves it out."""


@dataclass(frozen=True)
class Suggest(_Asked):
    """The text that belongs at a cursor. `DocumentReader` makes one from a user's files."""

    prefix: str
    suffix: str
    """Both have LF line ends."""
    language: str | None
    name: str
    """Empty for a document that has none."""
    newline: str = "\n"
    """The line end that the answer is to have."""
    knowledge: Knowledge = field(default_factory=Knowledge)
    gap: int = 0
    """Characters left out of `prefix`, after its head and far from the cursor."""
    prefix_start: PrefixStart = "file"
    prompt_tokens: int | None = None
    """Asks for a smaller prompt than the service's own limit."""
    read_seconds: float | None = None
    """A prompt that would take longer to read is refused with `TooSlow`."""
    may_be_late: bool = False
    """With no whole line at the timeout, it goes on until it has one."""

    def __post_init__(self) -> None:
        require_text(prefix=self.prefix, suffix=self.suffix, name=self.name)
        require_text(language=self.language or "")
        _require_counts(gap=self.gap, prompt_tokens=self.prompt_tokens or 0)
        if not isinstance(self.read_seconds, int | float | None):
            raise RequestError("read_seconds must be a number.")
        if self.newline not in ("\n", "\r\n"):
            raise RequestError("newline must be LF or CRLF.")


@dataclass(frozen=True)
class Write(_Asked):
    """Code for a request as people type it."""

    text: str
    language: str | None = None
    material: tuple[Snippet, ...] = ()
    """Texts that it is about. The last matters most."""

    def __post_init__(self) -> None:
        require_text(request=self.text, language=self.language or "")
        Knowledge(files=self.material)  # which checks the sizes


@dataclass(frozen=True)
class Chat(_Asked):
    """The assistant's next turn. Messages and tools are in OpenAI's shape."""

    messages: Sequence[Mapping[str, Any]]
    tools: Sequence[Mapping[str, Any]] | None = None
    must_call: bool = False
    """The turn is a call of one of the tools, with arguments that fit its schema."""


@dataclass(frozen=True)
class Raw(_Asked):
    """What the bare model writes after a text, or after token ids to which nothing is added."""

    prompt: str | tuple[int, ...]
    has_markers: bool = False
    """The model's infill and file markers in the text are control tokens."""
    heals: bool = False


@dataclass(frozen=True)
class Rate(_Asked):
    """How likely the bare model finds each text after `prompt`. The `logprobs` have the answer."""

    prompt: str
    texts: tuple[str, ...]

    def __post_init__(self) -> None:
        if not isinstance(self.texts, tuple) or not 0 < len(self.texts) <= MAX_RATED:
            raise RequestError(f"texts must be a list of 1 to {MAX_RATED} texts.")
        for text in self.texts:
            require_text(prompt=self.prompt, texts=text)


Request = Suggest | Write | Chat | Raw | Rate

_KINDS: dict[str, type[Request]] = {
    "suggest": Suggest,
    "write": Write,
    "chat": Chat,
    "raw": Raw,
    "rate": Rate,
}


def request_to_json(request: Request) -> dict[str, Any]:
    content = {each.name: getattr(request, each.name) for each in fields(request) if each.compare}
    if isinstance(request, Suggest):
        content["knowledge"] = request.knowledge.to_json()
    if isinstance(request, Write):
        content["material"] = list(map(asdict, request.material))
    return {"kind": type(request).__name__.lower(), **content}


def request_from_json(content: Mapping[str, Any]) -> Request:
    values = dict(content)
    try:
        kind = _KINDS[values.pop("kind")]
        if "knowledge" in values:
            values["knowledge"] = Knowledge.from_json(values["knowledge"])
        if "material" in values:
            values["material"] = tuple(Snippet(**snippet) for snippet in values["material"])
        for name in ("prompt", "texts"):
            if isinstance(values.get(name), list):
                values[name] = tuple(values[name])
        return kind(**values, provenance=Provenance())
    except RequestError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError):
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
