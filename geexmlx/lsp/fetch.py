"""One request to the model, as the event loop sees it."""

import asyncio

from geexmlx.api.options import OptionKeywords, read_options
from geexmlx.api.results import Completion
from geexmlx.api.service import Handle, Priority, Service
from geexmlx.errors import GeexError
from geexmlx.lsp.model_loader import ModelLoader
from geexmlx.lsp.suggestion_cache import Query
from geexmlx.service.documents import DocumentReader

CANCELLED = "the request was cancelled"


class Fetch:
    """It can be cancelled or promoted at any moment, even before the model has loaded."""

    def __init__(
        self,
        query: Query,
        options: OptionKeywords,
        priority: Priority,
        loader: ModelLoader,
        documents: DocumentReader,
        replaces: "Fetch | None",
    ) -> None:
        self.query, self.options, self.priority = query, options, priority
        self.is_cancelled = False
        self._documents = documents
        self._handle: Handle | None = None
        replaced = replaces._handle if replaces else None
        self.outcome = asyncio.ensure_future(self._run(loader, replaced))
        """The completion, a failure, or the reason why the model was never asked."""

    def cancel(self) -> None:
        self.is_cancelled = True
        if self._handle:
            self._handle.cancel()

    def promote(self) -> None:
        self.priority = Priority.KEYSTROKE
        if self._handle:
            self._handle.promote(self.priority)

    async def _run(
        self, loader: ModelLoader, replaces: Handle | None
    ) -> Completion | GeexError | str:
        if self.is_cancelled:
            return CANCELLED
        if (model := await loader.model()) is None:
            return loader.failure or CANCELLED
        if self.is_cancelled:
            return CANCELLED
        try:
            priority = self.priority
            self._handle = await asyncio.to_thread(self._submit, model.service, priority, replaces)
            if self.is_cancelled:
                self.cancel()
            elif self.priority != priority:
                self.promote()
            return await asyncio.to_thread(self._handle.result)
        except GeexError as error:
            return error

    def _submit(self, service: Service, priority: Priority, replaces: Handle | None) -> Handle:
        options, query = read_options(self.options, None), self.query
        request = self._documents.suggest(
            query.prefix, query.suffix, query.language, query.path, query.context, query.project
        )
        return service.submit(request, options, priority=priority, replaces=replaces)
