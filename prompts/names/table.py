"""How each language names things. A row here and a file in `queries` add a language."""

from dataclasses import dataclass, field
from typing import Literal

from geexmlx.prompts.language.lookup import require_language
from geexmlx.prompts.language.table import Language

Modules = Literal["python", "java", "node", "go", "by name"]
"""How an import finds its files. The last looks through the project, and reads no library."""


@dataclass(frozen=True, eq=False)
class Naming:
    """One language's rules for declaring, importing and looking up names."""

    language: Language
    """The language whose grammar the query is for."""
    query: str
    modules: Modules = "by name"
    prelude: str = ""
    """The module whose names need no import."""
    endings: tuple[str, ...] = (";", "", " {}")
    """What a half-written statement may need before it parses."""
    this: str = "this"
    has_implicit_this: bool = False
    """A method sees its type's members as plain names."""
    has_narrowing: bool = False
    """A test such as `isinstance` lets a value be used as another type than its declared one."""
    has_open_types: bool = False
    """Any file may add members to any type."""
    has_open_globals: bool = False
    """The runtime has names that no file declares."""
    has_keyword_arguments: bool = False
    has_interfaces: bool = True
    """A type names the interfaces whose methods it must have."""
    usual_modules: tuple[str, ...] = ()
    """The standard modules whose names are imported singly. The first has priority."""
    universal: tuple[str, ...] = ()
    """The members of every value."""
    builtins: tuple[str, ...] = ()
    """Names that need no declaration, besides those of the prelude."""
    synonyms: dict[str, str] = field(default_factory=dict)
    """The type that each of these names stands for.

    Literals have the types `string`, `array` and `map`.
    """
    transparent: tuple[str, ...] = ()
    """Generic types that have just the members of their first argument."""


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_PYTHON = Naming(
    require_language("Python"), "python", "python", "builtins", ("", ": pass", " pass"), "self",
    has_narrowing=True, has_keyword_arguments=True,
    usual_modules=_words(
        "pathlib dataclasses collections collections.abc typing functools itertools contextlib "
        "enum abc decimal datetime"
    ),
    synonyms={
        "string": "str", "array": "list", "map": "dict", "LiteralString": "str", "List": "list",
        "Dict": "dict", "Set": "set", "FrozenSet": "frozenset", "Tuple": "tuple", "Type": "type",
        "DefaultDict": "dict", "object": "Any",
    },
    transparent=_words("Optional Annotated ClassVar Final Required NotRequired ReadOnly InitVar"),
)  # fmt: skip
_JAVA = Naming(
    require_language("Java"), "java", "java", "java.lang", has_implicit_this=True,
    universal=_words(
        "toString equals hashCode getClass notify notifyAll wait clone finalize "
        "new class this super"
    ),
    synonyms={"string": "String"},
)  # fmt: skip
_TYPESCRIPT = Naming(
    require_language("TypeScript"), "typescript", "node", "typescript/lib", ("", " {}"),
    has_narrowing=True, has_open_globals=True,
    universal=_words("toString valueOf constructor hasOwnProperty toLocaleString isPrototypeOf"),
    builtins=_words(
        "globalThis localStorage sessionStorage indexedDB customElements speechSynthesis jQuery "
        "visualViewport trustedTypes cookieStore "
        # A project may have its own of these, but importing one would hide the runtime's.
        "Request Response Headers File Blob FormData URL URLSearchParams Event EventTarget "
        "MessageEvent ErrorEvent CloseEvent WebSocket Worker ReadableStream WritableStream Buffer "
        "Node Element Document Window Storage fetch crypto performance process console window "
        "document navigator location history Error TypeError RangeError Object Array String "
        "Number Boolean Symbol Function Promise Map Set Date RegExp JSON Math Record Iterator"
    ),
    synonyms={
        "string": "String", "number": "Number", "boolean": "Boolean", "array": "Array",
        "unknown": "any", "object": "any",
    },
    transparent=_words("Readonly Partial Required NonNullable Omit Pick"),
)  # fmt: skip
_GO = Naming(
    require_language("Go"), "go", "go", "builtin", ("", " {}"), "", has_interfaces=False,
)  # fmt: skip
_CSHARP = Naming(
    require_language("C#"), "c_sharp", has_implicit_this=True, has_open_types=True,
    has_open_globals=True,
)  # fmt: skip

_NAMINGS = {
    "Python": _PYTHON,
    "Java": _JAVA,
    "TypeScript": _TYPESCRIPT,
    "JavaScript": _TYPESCRIPT,
    "Go": _GO,
    "C#": _CSHARP,
}


def naming_of(language: Language | None) -> Naming | None:
    return _NAMINGS.get(language.name) if language else None
