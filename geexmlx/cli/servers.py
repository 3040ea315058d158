"""`geex lsp` and `geex serve`"""

from contextlib import closing
from dataclasses import replace
from typing import Annotated

import typer

from geexmlx.cli.options import open_local_service, with_settings
from geexmlx.errors import GeexError
from geexmlx.settings.values import SavedReference, Settings, is_set


@with_settings("server", "api_key", or_error=True)
def lsp(
    settings: Settings | GeexError,
    context: typer.Context,
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,  # some editors add it
) -> None:
    """Serve suggestions to an editor, by the Language Server Protocol on standard input."""
    from geexmlx.lsp.first_use import connect_if_chosen
    from geexmlx.lsp.transport import serve_stdio

    if isinstance(settings, GeexError):
        raise typer.Exit(serve_stdio(settings))
    if not (context.params["model"] or is_set("model")):
        raise typer.Exit(serve_stdio(settings, connect_if_chosen))
    # An editor runs this command in whichever project it has open.
    raise typer.Exit(serve_stdio(replace(settings, model=SavedReference(settings.model))))


@with_settings("api_key")
def serve(
    settings: Settings,
    host: Annotated[
        str, typer.Option(help="Any but a loopback one needs --api-key.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8012,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="Another name by which clients reach this server.")
    ] = None,
) -> None:
    """Serve the APIs of OpenAI, llama.cpp and Ollama, and a page to try the model."""
    from geexmlx.server.app import build_app, listen, run
    from geexmlx.server.guard import Access

    access = Access.for_address(host, settings.api_key, allow_host or [])
    with listen(host, port) as listener, closing(open_local_service(settings)) as service:
        run(build_app(service, access), listener, f"{service.name} ({service.plan})")
