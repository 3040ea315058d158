"""One document's recent versions, and the edits that its user did not want. In memory only."""

from collections import deque

from geexmlx.prompts.edit.proposal import Proposal
from geexmlx.prompts.edit.restraint import Signature, signature_of
from geexmlx.prompts.edit.steps import difference, with_version

MAX_CHARACTERS = 1 << 20
"""A longer document has no log."""

_MOST_DISMISSED = 100


class EditLog:
    """Its texts have LF line ends."""

    def __init__(self) -> None:
        self._versions: list[str] = []
        self._shown: Proposal | None = None
        self.dismissed: deque[Signature] = deque(maxlen=_MOST_DISMISSED)

    @property
    def history(self) -> tuple[str, ...]:
        """The document as it was before each recent step, the oldest first."""
        return tuple(self._versions[:-1])

    @property
    def is_kept(self) -> bool:
        """Not for a document that is private, and so was never recorded."""
        return bool(self._versions)

    def record(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            self._versions, self._shown = [], None
            return
        if self._versions and text != (last := self._versions[-1]):
            start, end, new_end = difference(last, text)
            if text in self._versions:  # what has been undone must not be offered again
                self.dismiss(Proposal(start, new_end, last[start:end], {}), text)
            elif self._shown and self._shown.applied_to(last) != text:
                step_start, _, step_end = difference(self._versions[-2:][0], last)
                if "\n" in last[min(end, step_end) : max(start, step_start)]:  # they have moved on
                    self.dismiss(self._shown, last)
            self._shown = None
        self._versions = with_version(self._versions, text)

    def note_shown(self, edit: Proposal) -> None:
        """Most editors never say that an edit was turned down, so the next change has to tell."""
        self._shown = edit

    def dismiss(self, edit: Proposal, text: str) -> None:
        self.dismissed.append(signature_of(edit, text))
