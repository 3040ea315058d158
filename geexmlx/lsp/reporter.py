"""Tells the editor what the server is doing: progress while loading, and the status command."""

import uuid
from typing import Any

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer

from geexmlx import __version__
from geexmlx.lsp.model_loader import ModelLoader

STATE_NOTIFICATION = "geex/state"


class Reporter:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._token = ""
        self._reported: tuple[str, int] | None = None

    def loading(self, loader: ModelLoader, task: str | None, percentage: int) -> None:
        previous, self._reported = self._reported, (task, percentage) if task else None
        if not (previous and task):
            self._server.protocol.notify(STATE_NOTIFICATION, _state(loader))
        window, progress = self._server.client_capabilities.window, self._server.work_done_progress
        if previous == self._reported or not (window and window.work_done_progress):
            return
        if previous is None:
            self._token = uuid.uuid4().hex
            progress.create(self._token)
            begin = lsp.WorkDoneProgressBegin("geex", message=task, percentage=percentage)
            progress.begin(self._token, begin)
        elif task:
            report = lsp.WorkDoneProgressReport(message=task, percentage=percentage)
            progress.report(self._token, report)
        else:
            progress.end(self._token, lsp.WorkDoneProgressEnd())

    def status(self, loader: ModelLoader, last: dict[str, Any] | None) -> dict[str, Any]:
        """The whole goes to the caller, and one line to the user."""
        state = _state(loader)
        summary = f"geex: {state['model']} is {state['state']}"
        summary += f" on {state['backend']}." if state["backend"] else f". {state['error'] or ''}"
        if last and last["text"]:
            summary += f" The last suggestion took {1000 * last['seconds']:.0f} ms."
        elif last:
            summary += f" No suggestion: {last['empty_reason'] or 'it was typed to its end'}."
        self._server.window_show_message(lsp.ShowMessageParams(lsp.MessageType.Info, summary))
        return {"version": __version__, **state, "last_request": last}


def _state(loader: ModelLoader) -> dict[str, Any]:
    model = loader.loaded
    return {
        "model": model.info.name if model else loader.settings.model,
        "backend": model.info.backend if model else None,
        "state": loader.state,
        "error": loader.failure,
    }
