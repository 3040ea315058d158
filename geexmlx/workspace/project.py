"""A project's index on disk, kept current by a thread of its own."""

import logging
import os
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from geexmlx.text.sizes import size_text
from geexmlx.workspace import indexing
from geexmlx.workspace.chore import Chore
from geexmlx.workspace.index import Index
from geexmlx.workspace.index_files import delete_index, index_path, scrub_when_due
from geexmlx.workspace.privacy import Exclusions
from geexmlx.workspace.stamps import Stamp, stamp_of

log = logging.getLogger(__name__)

_FEW_FILES = 40  # more than these are read by a process
_RESCAN_SECONDS = 2
_RESCAN_SHARE = 50  # a large project spends at most one part in this many on looking for changes
_LOCK_POLL_SECONDS = 0.2
_USE_NOTED_SECONDS = 3600


class Project:
    def __init__(self, root: Path, exclusions: Exclusions) -> None:
        """`root` must be a real path."""
        self.root = root
        self.revision = 0
        """It grows with each update that changes something."""
        self._exclusions = exclusions
        self._path = index_path(root)
        self._reader: Index | None = None
        self._read_inode = 0
        self._updating = Chore(self._try_to_update, "geex-index")
        self._is_closed = False
        self._process: subprocess.Popen[bytes] | None = None
        self._scan_seconds: float | None = None
        self._next_scan = 0.0
        self._timer: threading.Timer | None = None
        self._watched: dict[str, Stamp] = {}
        self._notices: set[str] = set()
        self._had: tuple[bytes | None, set[int]] = None, set()
        """An index's serial, and a hash of each file that has been in it as the file is now."""

    def refresh(self) -> None:
        """Looks for changes in the background."""
        if not self._is_closed:
            self._updating.ask_for()

    def wait(self, seconds: float | None) -> bool:
        """Whether the index became current in time."""
        return self._updating.wait(seconds)

    def index(self, patience: float) -> Index | None:
        """As it is now. `patience` is spent only on first use, or on a recent file's change."""
        if not self._updating.is_running:
            if patience and (not self._next_scan or self._has_changed()):
                self.refresh()
                self.wait(patience)
            elif time.monotonic() > self._next_scan:
                self.refresh()
        try:
            inode = self._path.stat().st_ino  # it changes if the index is cleared and made again
            if inode != self._read_inode:
                self.close_reader()
                self._reader, self._read_inode = Index(self._path), inode
        except (OSError, sqlite3.Error):
            self.close_reader()
        return self._reader

    def discard(self) -> None:
        """For an index that has turned out to be damaged."""
        self.close_reader()
        delete_index(self._path)
        self.refresh()

    def close(self) -> None:
        """What has been indexed so far stays for next time."""
        self._is_closed = True
        if self._timer:
            self._timer.cancel()
        if process := self._process:
            process.terminate()
        self.wait(1)
        self.close_reader()

    def close_reader(self) -> None:
        """Until the next `index`. A deleted file stays on the disk for as long as it is open."""
        if self._reader:
            self._reader.close()
        self._reader, self._read_inode = None, 0

    def _has_changed(self) -> bool:
        return any(stamp_of(path) != stamp for path, stamp in self._watched.items())

    def _try_to_update(self) -> None:
        if self._is_closed:
            return
        try:
            self._update()
        except (OSError, sqlite3.OperationalError) as error:
            self._notify(f"Cannot keep an index of {self.root} in {self._path.parent}: {error}.")
        except sqlite3.DatabaseError:
            delete_index(self._path)
            notice = f"The index of {self.root} was damaged, so it is being made again."
            if not self._path.exists() and self._notify(notice):
                self.refresh()
        pause = max(_RESCAN_SECONDS, _RESCAN_SHARE * (self._scan_seconds or 0))
        self._next_scan = time.monotonic() + pause

    def _update(self) -> None:
        from filelock import FileLock, Timeout

        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(self._path.with_suffix(".lock"), timeout=_LOCK_POLL_SECONDS)
        while not self._is_closed:
            with suppress(Timeout), lock, closing(Index(self._path)) as index:
                self._path.chmod(0o600)
                self._note_use(index)
                self._bring_up_to_date(index)
                return

    def _note_use(self, index: Index) -> None:
        if index.note("root") is None:
            index.set_note("serial", os.urandom(8))
            index.set_note("root", os.fsencode(self.root))
        if time.time() - float(index.note("used") or 0) > _USE_NOTED_SECONDS:
            index.set_note("used", b"%d" % time.time())

    def _bring_up_to_date(self, index: Index) -> None:
        began = time.monotonic()
        changes = indexing.find_changes(index, self.root, self._exclusions)
        self._scan_seconds, self._watched = time.monotonic() - began, changes.likeliest_next
        if changes.is_over_limit:
            self._notify(
                f"{self.root} has over {indexing.MAX_FILES:,} source files or "
                f"{size_text(indexing.MAX_BYTES)} of code, and the rest is not indexed. "
                "List what matters least in .geexignore, or open a smaller folder."
            )
        # What was taken out though it has not changed is excluded by another editor. It stays out.
        serial = index.note("serial")
        had = self._had[1] if self._had[0] == serial else set()
        withheld = had.intersection(map(hash, changes.to_read))
        changes.to_read = [origin for origin in changes.to_read if hash(origin) not in withheld]
        if len(changes.to_read) <= _FEW_FILES or not self._apply_in_process(changes):
            indexing.apply_changes(index, self.root, changes, self._is_still_wanted)
        self._had = serial, withheld.union(map(hash, index.origins().values()))
        if changes.to_read or changes.gone or changes.under_new_rules:
            self.revision += 1
        if seconds := scrub_when_due(index, self._path, is_urgent=bool(changes.gone)):
            self._refresh_after(seconds)

    def _refresh_after(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = threading.Timer(seconds, self._refresh_if_kept)
        self._timer.daemon = True
        self._timer.start()

    def _refresh_if_kept(self) -> None:
        if self._is_still_wanted():
            self.refresh()

    def _is_still_wanted(self) -> bool:
        return not self._is_closed and self._path.exists()

    def _apply_in_process(self, changes: indexing.Changes) -> bool:
        """False if this Python cannot run one."""
        try:
            with indexing.start_process(self._path, self.root, changes) as self._process:
                if self._is_closed:
                    self._process.terminate()
                return self._process.wait() <= 0
        except OSError:
            return False

    def _notify(self, notice: str) -> bool:
        """Once only. Whether this was the time."""
        is_new = notice not in self._notices
        if is_new:
            self._notices.add(notice)
            log.warning("%s", notice)
        return is_new
