"""Which project each of the editor's documents belongs to."""

from pathlib import Path

from geexmlx.lsp.documents import EditorDocument
from geexmlx.workspace.privacy import Label, may_be_project, project_root


class ProjectRoots:
    """Finding a root takes the disk, so a key looks again only for the document being typed in."""

    def __init__(self) -> None:
        self._folders: list[Path] = []
        self._known: dict[str, Path | None] = {}  # by URI
        self._seen: set[Path] = set()

    def use_folders(self, folders: list[Path]) -> None:
        """The editor's workspace folders."""
        if folders != self._folders:
            self._folders = folders
            self.forget()

    def all_seen(self) -> set[Path]:
        return {*self._folders, *self._seen}

    def forget(self) -> None:
        self._known.clear()

    def current(self, document: EditorDocument) -> Path | None:
        """If its root has moved, as after `git init`, the others' may have too."""
        root = self._find(document)
        if self._known.get(document.uri, root) != root:
            self.forget()
        self._known[document.uri] = root
        return root

    def remembered(self, document: EditorDocument) -> Path | None:
        if document.uri not in self._known:
            self._known[document.uri] = self._find(document)
        return self._known[document.uri]

    def _find(self, document: EditorDocument) -> Path | None:
        """The innermost of the editor's folders that holds it, or else its Git work tree."""
        if isinstance(document.origin, Label) or "\0" in document.origin:
            return None
        path = Path(document.origin)
        holding = [each for each in self._folders if path.is_relative_to(each)]
        innermost = max(filter(may_be_project, holding), key=lambda f: len(f.parts), default=None)
        if root := innermost or project_root(path):
            self._seen.add(root)
        return root
