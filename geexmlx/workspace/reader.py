"""Makes requests for a program or a command, which names its files anew at each call.

Nobody tells it of changes, so it looks at the disk each time. An editor has a `Workspace` instead.
"""

import logging
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path, PurePath

from geexmlx.api.options import Options
from geexmlx.api.requests import Suggest, require_text
from geexmlx.api.results import Completion
from geexmlx.api.service import Handle
from geexmlx.errors import GeexError, RequestError
from geexmlx.prompts.language.lookup import language_of_document
from geexmlx.prompts.language.table import Language
from geexmlx.text.line_ends import newline_near
from geexmlx.text.textfile import read_text, with_lf
from geexmlx.workspace.index import Origin
from geexmlx.workspace.indexing import Stamper
from geexmlx.workspace.names import names_within, require_project
from geexmlx.workspace.privacy import Exclusions, StrPath, is_on_disk, is_private
from geexmlx.workspace.project import Project, Projects
from geexmlx.workspace.reach import Reach
from geexmlx.workspace.request_maker import CursorInFile, RequestMaker
from geexmlx.workspace.snapshot import MAX_CONTEXT_FILES, File, Other, Snapshot

log = logging.getLogger(__name__)

Context = Mapping[str, str] | Iterable[StrPath | tuple[StrPath, str]]
"""Other files: paths to read, or names with their texts."""

_PATIENCE = 2.0
_IDLE_SECONDS = 1  # with no request, after which a project's index is closed
_CONTEXT_SHAPE = "context must be paths, or a mapping from names to texts."


@dataclass(frozen=True)
class Asked:
    """A request, with the means to vet its answer."""

    request: Suggest
    document: str
    """The document's text as the caller gave it, with its own line ends."""
    vet: Callable[[Completion, int], Completion]

    def vetted(self, handle: Handle, options: Options) -> Handle:
        """Wraps the answer's handle, to cut names that do not exist and to add imports."""
        if options.max_tokens == 0:  # not even a name that is certain is wanted
            return handle
        return Handle(self._pieces(handle, options.stop), handle.control)

    def _pieces(self, handle: Handle, stops: Sequence[str]) -> Generator[str, None, Completion]:
        written, shown = "", ""
        with closing(handle):
            for piece in handle:
                written += piece
                so_far = Completion.of(written)
                if shown + piece == written and self.finished(so_far, shown).text == written:
                    shown = written
                    yield piece
            done = handle.result()
            if done.finish_reason == "cancelled" and shown != written:
                done = replace(done, text=shown)  # the rest was held back as unsound
            done = _before_stop(self.finished(done, shown), stops)
        if rest := done.text[len(shown) :]:
            yield rest
        return done

    def finished(self, done: Completion, shown: str = "") -> Completion:
        """Vets an answer, and gives it the document's own line ends. `shown` is never cut."""
        newline, document = self.request.newline, self.document
        sound = self.vet(replace(done, text=with_lf(done.text)), len(with_lf(shown)))
        text = done.text if sound.text == with_lf(done.text) else sound.text.replace("\n", newline)
        return replace(
            sound, text=text, edits=tuple(each.placed_in(document) for each in sound.edits)
        )


def _before_stop(done: Completion, stops: Sequence[str]) -> Completion:
    """Ends a text at its first stop string. Vetting may have put in a name that has one."""
    stop = min((it for it in stops if it in done.text), key=done.text.find, default=None)
    if stop is None:
        return done
    text = done.text.partition(stop)[0]
    reason = None if text else "a stop string came before any text"
    return replace(done, text=text, finish_reason="stop", stop_string=stop, empty_reason=reason)


class DocumentReader:
    """Turns a caller's text and paths into requests.

    Each front end has its own, since it remembers the text of recent files.
    """

    def __init__(self, exclusions: Exclusions | None = None, patience: float = _PATIENCE) -> None:
        """Takes as `patience` the seconds that a request may wait for an index or a library."""
        self._exclusions, self._patience = exclusions or Exclusions(), patience
        self._projects = Projects(self._exclusions)
        self._maker = RequestMaker(self._exclusions)
        self._other = lru_cache(maxsize=MAX_CONTEXT_FILES)(Other.seen_from)  # most come again
        self._idle: threading.Timer | None = None

    def ask(
        self,
        prefix: str,
        suffix: str = "",
        language: str | None = None,
        path: StrPath | None = None,
        context: Context | None = None,
        project: StrPath | None = None,
        history: Sequence[str] = (),
    ) -> Asked:
        """Makes the request for a cursor. Private files are left out, and paths become names."""
        require_text(prefix=prefix, suffix=suffix, language=language or "")
        newline, document = newline_near(prefix, suffix), prefix + suffix
        prefix, suffix = with_lf(prefix), with_lf(suffix)
        found = language_of_document(prefix, language, path)
        file, saved = self._located(path, found, project)
        root = saved.root if saved else None
        others = (self._other(found, *each) for each in _usable(context, path, root))
        cursor = CursorInFile(Snapshot(file, tuple(others), saved), prefix, suffix, history)
        if saved:
            cursor, request = self._from_current_files(saved, cursor)
        else:
            request = self._maker.make(cursor, self._patience)

        def vet(done: Completion, kept: int) -> Completion:
            self._keep_open(saved)
            return self._maker.vet(cursor, done, kept, self._patience)

        return Asked(replace(request, newline=newline), document, vet)

    def reach(
        self,
        prefix: str,
        suffix: str,
        language: str | None,
        path: StrPath | None,
        project: StrPath | None,
    ) -> Reach:
        """Returns what a search for next edits may see. The texts must have LF line ends."""
        found = language_of_document(prefix + suffix, language, path)
        file, saved = self._located(path, found, project)
        if saved:
            saved.refresh()  # the caller may have saved the last edit a moment ago
            saved.wait(self._patience)
        cursor = CursorInFile(Snapshot(file, (), saved), prefix, suffix)
        return Reach(self._maker, cursor, partial(self._keep_open, saved))

    def project(self, folder: StrPath) -> Project:
        return self._projects.at(require_project(folder))

    def close(self) -> None:
        """Lets go of all the user's text, and stops indexing."""
        self._maker.close()
        self._projects.close()
        self._maker = RequestMaker(self._exclusions)
        self._other.cache_clear()

    def _located(
        self, path: StrPath | None, language: Language | None, project: StrPath | None
    ) -> tuple[File, Project | None]:
        saved = None if project is None else self.project(project)
        root = saved.root if saved else None
        return File(language=language) if path is None else File.at(path, language, root), saved

    def _from_current_files(
        self, project: Project, cursor: CursorInFile
    ) -> tuple[CursorInFile, Suggest]:
        """Makes the request from those saved files that are still as they were indexed.

        One that has changed is left out, unless it can be read again in time.
        """
        outdated: list[Origin] = []

        def make() -> tuple[CursorInFile, Suggest]:
            stamper = Stamper(project.root)

            def is_current(origin: Origin) -> bool:
                if stamper.origin(origin.name)[0] != origin:
                    outdated.append(origin)
                return origin not in outdated

            project.renew_reader()
            checked = replace(cursor, snapshot=replace(cursor.snapshot, is_current=is_current))
            return checked, self._maker.make(checked, self._patience)

        project.catch_up(self._patience)
        made = make()
        if outdated or project.doubted:
            project.refresh()
            if project.wait(self._patience):
                made = make()
        self._close_indexes_when_idle()
        return made

    def _keep_open(self, project: Project | None) -> None:
        if project:
            self._close_indexes_when_idle()
            project.renew_reader()

    def _close_indexes_when_idle(self) -> None:
        if self._idle:
            self._idle.cancel()
        self._idle = timer = threading.Timer(_IDLE_SECONDS, self._projects.close_readers)
        timer.daemon = True
        timer.start()


def _usable(
    context: Context | None, current: StrPath | None, root: Path | None
) -> Iterator[tuple[File, str]]:
    """Yields the files of `context` that may inform the `current` one, with their texts."""
    for name, text in _items_of(context):
        places = [name, *(root / each for each in names_within(root, name)[:1] if root)]
        if any(map(is_private, places)) or (current is not None and _is_same(name, current)):
            continue
        if (text := _read(Path(name)) if text is None else text) is not None:
            yield File.at(name, None, root), text


def _items_of(context: Context | None) -> Iterator[tuple[StrPath, str | None]]:
    if isinstance(context, str | os.PathLike):
        context = [context]
    if not isinstance(context, Iterable | None):
        raise RequestError(_CONTEXT_SHAPE)
    for item in context.items() if isinstance(context, Mapping) else context or ():
        name, text = item if isinstance(item, tuple | list) and len(item) == 2 else (item, None)
        if not isinstance(name, str | os.PathLike) or not isinstance(text, str | None):
            raise RequestError(_CONTEXT_SHAPE)
        yield name, text


def _is_same(one: StrPath, other: StrPath) -> bool:
    if not (is_on_disk(one) and is_on_disk(other)):
        return PurePath(one) == PurePath(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _read(path: Path) -> str | None:
    """Reads a file of the context, or warns and returns None if it is not text.

    A wrong name is the caller's mistake, and raises an error.
    """
    try:
        return read_text(path)
    except GeexError as error:
        if not os.path.isfile(path):
            raise
        log.warning("%s It is left out of the context.", error)
        return None
