"""From settings to a `Service`."""

from geexmlx.api.progress import Progress
from geexmlx.api.service import Service
from geexmlx.settings.values import Settings


def connect(settings: Settings, progress: Progress) -> Service:
    """Imports only the kind that is asked for: a client of a server needs no NumPy."""
    if settings.server:
        from geexmlx.service.remote import RemoteService

        return RemoteService(settings.server, settings.api_key)
    from geexmlx.service.local import LocalService

    return LocalService(settings, progress)
