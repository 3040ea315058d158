"""`load` and `Model`: the Python API, as a thin face on a `LocalService`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from geexmlx.api.options import (
    CHAT_TOKENS,
    PROGRAM_TOKENS,
    SUGGESTION_TOKENS,
    OptionKeywords,
    read_options,
)
from geexmlx.api.progress import Progress, silent
from geexmlx.api.requests import Chat, Raw, Write, require_text
from geexmlx.api.results import Completion, Edit, Stream
from geexmlx.errors import RequestError
from geexmlx.service.local import LocalService
from geexmlx.settings.values import DEFAULT_MODEL, DEFAULT_PROMPT_TOKENS, Settings, with_values
from geexmlx.tokenizer import Tokenizer

if TYPE_CHECKING:
    from geexmlx.workspace.reader import Context, DocumentReader

StrPath = str | os.PathLike[str]
Messages = Sequence[Mapping[str, Any]]


def load(
    model: StrPath = DEFAULT_MODEL,
    *,
    backend: str = "auto",
    threads: int | None = None,
    memory: int | str | None = None,
    gpu_memory: int | str | None = None,
    context_length: int | None = None,
    prompt_tokens: int = DEFAULT_PROMPT_TOKENS,
    drafting: bool = True,
    disk_cache: int | str | None = None,
    progress: Progress = silent,
) -> "Model":
    """Loads a catalogue name, a hub id, a GGUF file, a publisher's folder or a converted folder.

    Whatever must be downloaded or converted is done once, and reported to `progress`. `backend` is
    auto, metal, cuda, cuda:N, cpu or mlx-cpu. `memory` and `gpu_memory` are bytes or text such as
    "2GB". `prompt_tokens` is how much of a document and its context `complete` shows the model.
    `drafting` guesses tokens from the prompt for speed; on MLX it can change a near-tied choice.
    With a size as `disk_cache`, prompts are kept on disk for later processes.
    """
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise RequestError(f"model must be a name, a hub id or a folder, not {model!r}.")
    if isinstance(model, os.PathLike) and os.path.exists(model):  # it cannot be meant as a name
        model = os.path.abspath(model)
    arguments = {
        "model": os.fspath(model), "backend": backend, "threads": threads, "memory": memory,
        "gpu_memory": gpu_memory, "context_length": context_length, "prompt_tokens": prompt_tokens,
        "drafting": drafting, "disk_cache": disk_cache or 0,
    }  # fmt: skip
    settings = with_values(Settings(), arguments, "load")
    if not settings.disk_cache:
        return Model(LocalService(settings, progress))
    from geexmlx.service.tidying import tidying_meanwhile

    with tidying_meanwhile(settings):
        return Model(LocalService(settings, progress))


class Model:
    """Made by `load`. Any thread may call it; concurrent requests share each step.

    Requests take these options: `max_tokens`, `temperature` (0 is greedy), `top_p`, `top_k`,
    `seed`, `stop` (strings that end the text), `timeout` (seconds), `cancel` (a `threading.Event`)
    and `min_confidence` (a suggestion is cut back to what is that likely; other text is withheld).
    """

    def __init__(self, service: LocalService) -> None:
        self._service = service
        self._opened = ExitStack()

    # It is slow to import, and a program that only writes or chats has no need of it.
    @cached_property
    def _documents(self) -> "DocumentReader":
        from geexmlx.service.tidying import Tidier
        from geexmlx.workspace.reader import DocumentReader

        self._service.scheduler.require_running()  # or nothing would close these
        reader, tidier = DocumentReader(), Tidier()
        tidier.start(lambda root: Settings())
        self._opened.callback(tidier.wait)
        self._opened.callback(reader.close)
        return reader

    @property
    def name(self) -> str:
        return self._service.name

    @property
    def backend(self) -> str:
        """metal, cuda, cpu or mlx-cpu; with "+cpu" if the layers are split."""
        return self._service.plan.backend

    @property
    def context_length(self) -> int:
        return self._service.plan.context

    @property
    def tokenizer(self) -> Tokenizer:
        return self._service.tokenizer

    def complete(
        self,
        prefix: str,
        *,
        language: str | None = None,
        suffix: str = "",
        path: StrPath | None = None,
        context: "Context | None" = None,
        project: StrPath | None = None,
        raw: bool = False,
        **options: Unpack[OptionKeywords],
    ) -> Completion:
        """The text that belongs between `prefix` and `suffix`: a line, a statement or a block.

        `context` is other files, as paths or as a mapping from names to texts. `project` is a
        folder whose files inform the suggestion; its saved copy of `path` is never used. With
        `raw`, the bare model continues `prefix` and nothing is added, trimmed or checked.
        `max_tokens=0` only fills the cache.
        """
        return self.stream(
            prefix, language=language, suffix=suffix, path=path, context=context, project=project,
            raw=raw, **options,
        ).result()  # fmt: skip

    def stream(
        self,
        prefix: str,
        *,
        language: str | None = None,
        suffix: str = "",
        path: StrPath | None = None,
        context: "Context | None" = None,
        project: StrPath | None = None,
        raw: bool = False,
        **options: Unpack[OptionKeywords],
    ) -> Stream:
        """`complete`, piece by piece."""
        settings = read_options(options, SUGGESTION_TOKENS)
        if raw:
            require_text(prompt=prefix)
            return self._service.submit(Raw(prefix), settings)
        asked = self._documents.ask(prefix, suffix, language, path, context, project)
        return asked.vetted(self._service.submit(asked.request, settings), settings)

    def next_edit(
        self,
        text: str,
        *,
        cursor: int,
        history: Sequence[str],
        language: str | None = None,
        path: StrPath | None = None,
        project: StrPath | None = None,
        across_files: bool = False,
    ) -> Edit | None:
        """The edit that follows from the recent ones, wherever it is in `text`, or None.

        `history` is the document as it was before each recent edit, the oldest first. Offsets
        count characters. `project` is the folder that `path` is named from. With `across_files`,
        the edit may have a `path`, and its offsets then count in that file's saved text.
        """
        from geexmlx.editing.edit_query import edit_query
        from geexmlx.editing.next_edit import find_edit
        from geexmlx.text.textfile import read_text

        query = edit_query(
            self._documents, text, cursor, history, language, path, project, is_across=across_files
        )
        edit = find_edit(query, self._service)
        if edit and edit.path and (other := query.reach.path_of(edit.path)):
            text = read_text(other)
        return edit.placed_in(text) if edit else None

    def write(
        self, request: str, *, language: str | None = None, **options: Unpack[OptionKeywords]
    ) -> Completion:
        """Code for a request as people type it: words, comments, or comments and unfinished code.

        The text includes any lead-in that was added to the prompt, and never the request itself.
        """
        return self.stream_write(request, language=language, **options).result()

    def stream_write(
        self, request: str, *, language: str | None = None, **options: Unpack[OptionKeywords]
    ) -> Stream:
        """`write`, piece by piece."""
        settings = read_options(options, PROGRAM_TOKENS)
        return self._service.submit(Write(request, language), settings)

    def chat(
        self,
        messages: Messages,
        *,
        tools: Messages | None = None,
        **options: Unpack[OptionKeywords],
    ) -> Completion:
        """The assistant's next turn. Messages and tools are in OpenAI's shape."""
        return self.stream_chat(messages, tools=tools, **options).result()

    def stream_chat(
        self,
        messages: Messages,
        *,
        tools: Messages | None = None,
        **options: Unpack[OptionKeywords],
    ) -> Stream:
        """`chat`, piece by piece."""
        return self._service.submit(Chat(messages, tools), read_options(options, CHAT_TOKENS))

    def generate(
        self,
        token_ids: Iterable[int],
        *,
        max_tokens: int | None = 16,
        temperature: float = 0.0,
        top_p: float | None = None,
        top_k: int | None = None,
        seed: int | None = None,
    ) -> Iterator[int]:
        """The bare model's next ids, up to its end token. No tokens are added to `token_ids`."""
        options = OptionKeywords(temperature=temperature, top_p=top_p, top_k=top_k, seed=seed)
        return self._service.generate(token_ids, read_options(options, max_tokens))

    def logits(self, token_ids: Iterable[int]) -> NDArray[np.float32]:
        """[len(token_ids), vocabulary]: the scores of the token after each position."""
        return self._service.logits(token_ids)

    def close(self) -> None:
        """Gives the memory back and ends the model's threads. Closing twice does nothing."""
        self._service.close()
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
