"""Local code completion with CodeGeeX2 and its relatives.

with geexmlx.load("smollm2-360m") as model:
    print(model.complete("def area(r):\\n    ", language="python").text)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from geexmlx.errors import BackendError, ContextError, GeexError, ModelError, RequestError

if TYPE_CHECKING:
    from geexmlx.api.results import Completion, Edit, Stream, Timings, ToolCall, Usage
    from geexmlx.model import Model, load

__version__ = "0.2.0"
__all__ = [
    "BackendError", "Completion", "ContextError", "Edit", "GeexError", "Model", "ModelError",
    "RequestError", "Stream", "Timings", "ToolCall", "Usage", "load",
]  # fmt: skip


def __getattr__(name: str) -> object:
    """Imports on first use, so that `geex --help` loads no backend."""
    if name not in __all__:
        raise AttributeError(f"module 'geexmlx' has no attribute {name!r}")
    home = "geexmlx.model" if name in ("Model", "load") else "geexmlx.api.results"
    return getattr(import_module(home), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
