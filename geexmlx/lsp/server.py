"""The protocol's requests and notifications, in terms of documents and suggestions."""

import fnmatch
import re
import uuid
from functools import partial
from typing import Any

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer

from geexmlx import __version__
from geexmlx.errors import GeexError
from geexmlx.lsp.documents import Document, Documents, width
from geexmlx.lsp.keeper import Keeper, log
from geexmlx.lsp.protocol import Protocol
from geexmlx.lsp.suggester import Query, Suggester
from geexmlx.prompts.languages import language_named
from geexmlx.sources import is_private
from geexmlx.store.settings import Settings, with_values
from geexmlx.textfile import with_lf

STATUS_COMMAND = "geex.status"
STATE_NOTIFICATION = "geex/state"


class Server(LanguageServer):
    def __init__(self, settings: Settings) -> None:
        super().__init__("geexmlx", __version__, protocol_cls=Protocol)
        self._initial_settings = settings
        self._documents = Documents()
        self._keeper = Keeper(settings, self._report_loading)
        self._suggester = Suggester(self._keeper)
        self._progress: tuple[str, str, int] | None = None
        self._handle(lsp.INITIALIZE, self._initialize)
        self._handle(lsp.INITIALIZED, lambda params: self._load_if_enabled())
        self._handle(lsp.WORKSPACE_DID_CHANGE_CONFIGURATION, self._change_configuration)
        self._handle(lsp.TEXT_DOCUMENT_DID_OPEN, self._open)
        self._handle(lsp.TEXT_DOCUMENT_DID_CHANGE, self._change)
        self._handle(
            lsp.TEXT_DOCUMENT_DID_CLOSE, lambda p: self._documents.close(p.text_document.uri)
        )
        self._handle(
            lsp.TEXT_DOCUMENT_INLINE_COMPLETION, self._inline, lsp.InlineCompletionOptions()
        )
        self.command(STATUS_COMMAND)(lambda *arguments: self._status())

    def _handle(self, method: str, handler: Any, options: object = None) -> None:
        self.feature(method, options)(
            partial(handler)
        )  # pygls marks handlers, which a method refuses

    def release(self) -> None:
        self._suggester.stop()
        self._keeper.unload()

    def _initialize(self, params: lsp.InitializeParams) -> None:
        self._configure(params.initialization_options)
        self._initial_settings = self._keeper.settings
        documents = params.capabilities.text_document
        if not (documents and documents.inline_completion):  # with both, a suggestion shows twice
            options = lsp.CompletionOptions(trigger_characters=[".", "(", " "])
            self._handle(lsp.TEXT_DOCUMENT_COMPLETION, self._fallback, options)

    def _change_configuration(self, params: lsp.DidChangeConfigurationParams) -> None:
        self._configure(params.settings)
        self._load_if_enabled()

    def _configure(self, values: object) -> None:
        """Settings may be under `geex`, beside other servers' sections, or on their own."""
        if isinstance(values, dict) and "geex" in values:
            values = values["geex"]
        if not isinstance(values, dict):
            return
        own = {
            key: value for key, value in values.items() if not (isinstance(value, dict) and value)
        }
        try:
            settings = with_values(self._initial_settings, own, "editor settings")
        except GeexError as error:
            log.error("%s", error)
            return
        if settings != self._keeper.settings:
            self._suggester.supersede()
            self._suggester.stop()
            self._suggester.forget()
            self._keeper.configure(settings)

    def _load_if_enabled(self) -> None:
        if self._keeper.settings.enabled:
            self._keeper.start()

    def _open(self, params: lsp.DidOpenTextDocumentParams) -> None:
        item, encoding = params.text_document, self.workspace.position_encoding
        name = getattr(encoding, "value", encoding) or "utf-16"
        self._documents.add(document := Document(item.uri, item.language_id, item.text, name))
        if not self._why_off(document):
            # The cursor is not known yet. Any place in the first window shares this prefix.
            start = min(len(document.text), 3 * self._keeper.settings.prompt_tokens)
            self._suggester.warm(
                self._query(document, document.text[:start], document.text[start:])
            )

    def _change(self, params: lsp.DidChangeTextDocumentParams) -> None:
        self._suggester.supersede()
        if document := self._documents.use(params.text_document.uri):
            for change in params.content_changes:
                document.apply(change)

    async def _inline(self, params: lsp.InlineCompletionParams) -> lsp.InlineCompletionList | None:
        selected = params.context.selected_completion_info
        span = selected.range if selected else lsp.Range(params.position, params.position)
        chosen = selected.text if selected else ""  # complete as if the popup's entry were typed
        invoked = params.context.trigger_kind == lsp.InlineCompletionTriggerKind.Invoked
        text = await self._suggest(params.text_document.uri, span, chosen, invoked)
        if text is None:
            return None  # unlike an empty list, this leaves the ghost text that is showing
        return lsp.InlineCompletionList(
            [lsp.InlineCompletionItem(chosen + text, range=span)] if text else []
        )

    async def _fallback(self, params: lsp.CompletionParams) -> lsp.CompletionList:
        """A popup filters by the word at the cursor, so the item includes that word."""
        uri, position = params.text_document.uri, params.position
        document = self._documents.use(uri)
        before = document.text[: document.offset(position)][-200:] if document else ""
        word = re.split(r"\W", before)[-1]
        column = max(
            0, position.character - width(word, document.encoding if document else "utf-16")
        )
        invoked = (
            not params.context or params.context.trigger_kind == lsp.CompletionTriggerKind.Invoked
        )
        text = await self._suggest(uri, lsp.Range(position, position), "", invoked)
        if not text:
            return lsp.CompletionList(is_incomplete=True, items=[])
        first, _, more = (word + text).strip().partition("\n")
        item = lsp.CompletionItem(
            label=first + " …" * bool(more),
            detail="geex",
            documentation=word + text,
            filter_text=word + text.partition("\n")[0] or first,
            insert_text_mode=lsp.InsertTextMode.AsIs,
            text_edit=lsp.TextEdit(
                lsp.Range(lsp.Position(position.line, column), position), word + text
            ),
        )
        return lsp.CompletionList(is_incomplete=True, items=[item])

    async def _suggest(self, uri: str, span: lsp.Range, chosen: str, invoked: bool) -> str | None:
        document = self._documents.use(uri)
        if document is None or (reason := self._why_off(document)):
            self._suggester.decline(reason if document and reason else "the document is not open")
            return ""
        prefix = document.text[: document.offset(span.start)] + chosen
        query = self._query(document, prefix, document.text[document.offset(span.end) :])
        return await self._suggester.suggest(query, invoked=invoked)

    def _query(self, document: Document, prefix: str, suffix: str) -> Query:
        """Editors turn LF into the file's line end themselves, and would double a CR."""
        others = self._documents.others(document) if self._keeper.settings.project_context else []
        context = tuple(
            (other.path, other.text) for other in others if not self._is_switched_off(other)
        )
        language = document.language.name if document.language else None
        return Query(document.path, language, with_lf(prefix), with_lf(suffix), context)

    def _why_off(self, document: Document) -> str | None:
        if not self._keeper.settings.enabled:
            return "suggestions are switched off"
        if self._is_switched_off(document):
            return "suggestions are switched off for this language or file"
        return "the file is secret or ignored" if is_private(document.path) else None

    def _is_switched_off(self, document: Document) -> bool:
        settings, language = self._keeper.settings, document.language
        for name in settings.disabled_languages:
            if name.lower() == document.language_id.lower() or (
                language and language_named(name) is language
            ):
                return True
        path = f"/{document.path.lstrip('/')}"
        patterns = (glob.removeprefix("**/").lstrip("/") for glob in settings.disabled_globs)
        return any(fnmatch.fnmatchcase(path, f"*/{pattern}") for pattern in patterns)

    def _state(self) -> dict[str, Any]:
        keeper, model = self._keeper, self._keeper.loaded
        return {
            "model": model.name if model else keeper.settings.model,
            "backend": model.backend if model else None,
            "state": keeper.state,
            "error": keeper.failure,
        }

    def _status(self) -> dict[str, Any]:
        """The whole goes to the caller, and one line to the user."""
        state, last = self._state(), self._suggester.last
        summary = f"geex: {state['model']} is {state['state']}"
        summary += f" on {state['backend']}." if state["backend"] else f". {state['error'] or ''}"
        if last and last["text"]:
            summary += f" The last suggestion took {1000 * last['seconds']:.0f} ms."
        elif last:
            summary += f" No suggestion: {last['empty_reason'] or 'it was typed to its end'}."
        status = {"version": __version__, **state, "last_request": last}
        self.window_show_message(lsp.ShowMessageParams(lsp.MessageType.Info, summary))
        return status

    def _report_loading(self, task: str | None, percentage: int) -> None:
        previous, window = self._progress, self.client_capabilities.window
        if previous and previous[1:] == (task, percentage):
            return
        token = previous[0] if previous else uuid.uuid4().hex
        self._progress = (token, task, percentage) if task else None
        if not (previous and task):
            self.protocol.notify(STATE_NOTIFICATION, self._state())
        if not (window and window.work_done_progress):
            return
        if not previous and task:
            self.work_done_progress.create(token)
            self.work_done_progress.begin(
                token, lsp.WorkDoneProgressBegin("geex", message=task, percentage=0)
            )
        elif task:
            self.work_done_progress.report(
                token, lsp.WorkDoneProgressReport(message=task, percentage=percentage)
            )
        elif previous:
            self.work_done_progress.end(token, lsp.WorkDoneProgressEnd())
