"""Gathers a request's `Knowledge` from the document, the other open files and the project."""

import sqlite3
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path

from geexmlx.api.requests import Knowledge, Snippet
from geexmlx.prompts.context.pieces import last_lines
from geexmlx.prompts.context.similar import QUERY_LINES, anchor_of
from geexmlx.prompts.credentials.hiding import CUT_REACH, hide_after_cut, hide_credentials
from geexmlx.prompts.cursor.window import import_statements
from geexmlx.prompts.language.lookup import language_of_file
from geexmlx.prompts.language.table import Language
from geexmlx.workspace import knowledge
from geexmlx.workspace.index import Index, Origin, family_of
from geexmlx.workspace.indexing import Stamper
from geexmlx.workspace.privacy import Exclusions
from geexmlx.workspace.project import Project
from geexmlx.workspace.search import Search, Source, SourceView

_MOST_PROJECTS = 8
_IDLE_SECONDS = 1  # with no request, after which the indexes on disk are closed
_WHOLE_CHARACTERS = 16_000  # no usual prompt has room for other files that are longer together
_OWN_REACH = 1 << 16
_OWN_STEP = 1 << 10
_LINES_KEPT_CLEAR = 2  # a model that has just read comments is apt to write more of them

Texts = dict[str, tuple[str, Language | None]]


@dataclass(frozen=True)
class Document:
    name: str
    language: Language | None
    prefix: str
    suffix: str
    others: Mapping[str, str]
    """The other open files, by name."""
    root: Path | None = None
    saved_as: tuple[str, ...] = ()
    """The names within `root` that may be its own."""


class _InMemory:
    """An index of whichever texts it was last given."""

    def __init__(self, *, outlines: bool) -> None:
        self.source = Source(Index())
        self._outlines = outlines
        self._texts: Texts = {}

    def hold(self, texts: Texts) -> None:
        index = self.source.index
        for name in self._texts.keys() - texts.keys():
            index.remove(name)
        for name, (text, language) in texts.items():
            if self._texts.get(name) != (text, language):
                index.put(Origin(name, "", ""), language, text, outlines=self._outlines)
        index.commit()
        self._texts = texts
        self.source.catch_up()


class Surveyor:
    """Any thread may call it."""

    def __init__(self, exclusions: Exclusions, patience: float) -> None:
        """`patience` is how many seconds a request may wait for an index that is out of date."""
        self._exclusions, self._patience = exclusions, patience
        self._projects: dict[Path, Project] = {}
        self._projects_lock = threading.Lock()
        self._lock = threading.Lock()
        self._open, self._own = _InMemory(outlines=True), _InMemory(outlines=False)
        self._saved: Source | None = None
        self._recent: dict[str, tuple[Hashable, list[Origin], tuple[Snippet, ...]]] = {}
        self._used_at = 0.0
        self._is_watching_for_idle = False

    def project(self, root: Path) -> Project:
        with self._projects_lock:
            project = self._projects.pop(root, None)  # the last used goes last
            self._projects[root] = project or Project(root, self._exclusions)
            return self._projects[root]

    def survey(self, document: Document) -> Knowledge:
        with self._lock:
            self._close_projects(keep=_MOST_PROJECTS)
            self._open.hold(_open_texts(document))
            self._own.hold(_own_texts(document))
            if document.root is None:
                return self._gather(document, None)
            project = self.project(document.root)
            self._used_at = time.monotonic()
            if not self._is_watching_for_idle:
                self._is_watching_for_idle = True
                threading.Thread(target=self._close_indexes_when_idle, daemon=True).start()
            try:
                saved = self._saved_files(project, document)
                found = self._gather(document, saved)
                if saved and saved.is_out_of_date:
                    project.refresh()
                    if self._patience and project.wait(self._patience):
                        return self._gather(document, self._saved_files(project, document))
                return found
            except sqlite3.DatabaseError as error:
                if not isinstance(error, sqlite3.OperationalError):  # which would pass by itself
                    project.discard()
                return self._gather(document, None)

    def forget(self) -> None:
        """Lets go of all the users' text, and stops indexing."""
        with self._lock:
            self._close_projects(keep=0)
            self._open, self._own = _InMemory(outlines=True), _InMemory(outlines=False)
            self._saved = None
            self._recent.clear()

    def _close_indexes_when_idle(self) -> None:
        while True:
            time.sleep(_IDLE_SECONDS)
            with self._lock, self._projects_lock:
                if time.monotonic() - self._used_at >= _IDLE_SECONDS:
                    for project in self._projects.values():
                        project.close_reader()
                    self._is_watching_for_idle = False
                    return

    def _close_projects(self, keep: int) -> None:
        while len(self._projects) > keep:
            with self._projects_lock:
                oldest = self._projects.pop(next(iter(self._projects)))
            oldest.close()

    def _saved_files(self, project: Project, document: Document) -> "_SavedFiles | None":
        if (index := project.index(self._patience)) is None:
            return None
        if self._saved is None or self._saved.index is not index:
            self._saved = Source(index)
        self._saved.catch_up()
        open_names = (*document.saved_as, *document.others)
        return _SavedFiles(self._saved, project.root, open_names, self._exclusions)

    def _gather(self, document: Document, saved: "_SavedFiles | None") -> Knowledge:
        name, prefix, suffix = document.name, document.prefix, document.suffix
        views = [
            SourceView(self._own.source, lambda _: name),
            SourceView(self._open.source, _its_name),
        ]
        if saved:
            views.append(saved.view)
        search = Search(views, family_of(document.language), name)
        state = (name, *((view.source, view.source.version, view.hidden) for view in views))

        def steady(
            part: str, text: Hashable, find: Callable[[], tuple[Snippet, ...]]
        ) -> tuple[Snippet, ...]:
            """Most keystrokes leave `text` as it was, and then the last result stands."""
            key, origins, found = self._recent.get(part, (None, [], ()))
            if key != (state, text) or (saved and not all(map(saved.name_of, origins))):
                found = find()
                origins = saved.origins_of(found) if saved else []
                self._recent[part] = (state, text), origins, found
            return found

        anchor = anchor_of(prefix)
        lines = last_lines(prefix[max(0, anchor - 2000) : anchor], QUERY_LINES)
        imports = import_statements(prefix)
        return Knowledge(
            files=_whole_files(document.others),
            definitions=steady(
                "definitions", imports, lambda: knowledge.imported_definitions(search, imports)
            ),
            similar=steady("similar", tuple(lines), lambda: knowledge.similar_code(search, lines)),
            similar_lines_up=prefix.count("\n", anchor) + _LINES_KEPT_CLEAR,
            hint=knowledge.hint_at(search, name, prefix, suffix),
            related=knowledge.related_code(search, prefix, suffix),
        )


class _SavedFiles:
    """A project's index for one request. A file that has changed since it was read is left out."""

    def __init__(
        self, source: Source, root: Path, open_names: tuple[str, ...], exclusions: Exclusions
    ) -> None:
        self._root, self._exclusions = root, exclusions
        self.view = SourceView(source, self.name_of, frozenset(source.index.ids_of(open_names)))
        self.is_out_of_date = False
        self._stamper = Stamper(root)
        self._checked: dict[str, Origin] = {}
        self._excluded: set[str] = set()

    def name_of(self, origin: Origin) -> str | None:
        if origin.name not in self._checked:
            self._checked[origin.name] = self._stamper.origin(origin.name)[0]
            # Another editor, with fewer exclusions, may have put the file in.
            path = f"{self._root}/{origin.name}"
            if self._exclusions.cover(path, self._root, language_of_file(origin.name)):
                self._excluded.add(origin.name)
        if origin.name in self._excluded or self._checked[origin.name] != origin:
            self.is_out_of_date = True
            return None
        return origin.name

    def origins_of(self, snippets: tuple[Snippet, ...]) -> list[Origin]:
        return [self._checked[each.file] for each in snippets if each.file in self._checked]


def _its_name(origin: Origin) -> str:
    return origin.name


def _open_texts(document: Document) -> Texts:
    others = sorted(document.others.items())
    return {name: (text, language_of_file(name) or document.language) for name, text in others}


def _own_texts(document: Document) -> Texts:
    """The document away from the cursor, cut where typing seldom moves the cuts."""
    prefix, suffix = document.prefix, document.suffix
    end = max(0, len(prefix) // _OWN_STEP - 1) * _OWN_STEP
    start, language = max(0, end - _OWN_REACH), document.language
    above = prefix[start:end].rpartition("\n")[0]
    line, _, below = suffix[: 2 * _OWN_REACH].partition("\n")
    above = hide_after_cut(prefix[max(0, start - CUT_REACH) : start], above, language)
    below = hide_after_cut(f"{prefix[-CUT_REACH:]}{line}\n", below[:_OWN_REACH], language)
    return {"above": (above, language), "below": (below, language)}


def _whole_files(others: Mapping[str, str]) -> tuple[Snippet, ...]:
    if sum(map(len, others.values())) > _WHOLE_CHARACTERS:
        return ()
    return tuple(
        Snippet(name, hide_credentials(text, language_of_file(name)).strip("\n"))
        for name, text in sorted(others.items())
        if text.strip()
    )
