"""What the routes of one server share."""

from dataclasses import dataclass, field

from starlette.requests import Request

from geexmlx.api.service import Handle, Service
from geexmlx.prompts.cursor.excerpts import ExcerptSpotter
from geexmlx.server.admission import Admission
from geexmlx.server.metrics import Metrics
from geexmlx.service.documents import DocumentReader


@dataclass(frozen=True)
class State:
    service: Service
    documents: DocumentReader = field(default_factory=DocumentReader)
    excerpts: ExcerptSpotter = field(default_factory=ExcerptSpotter)
    admission: Admission = field(default_factory=Admission)
    metrics: Metrics = field(default_factory=Metrics)
    steerable: dict[tuple[str, str], Handle] = field(default_factory=dict)
    """The requests under way that their senders gave an id, by sender and id."""


def state_of(request: Request) -> State:
    state: State = request.app.state.shared
    return state


def client_of(request: Request, user: str | None = None) -> str:
    names = filter(None, (request.headers.get("x-geex-client"), user))
    name = " ".join(names) or request.headers.get("user-agent")
    return f"{request.client.host if request.client else ''} {name}"


def is_from_curl(request: Request) -> bool:
    return request.headers.get("user-agent", "").startswith("curl/")
