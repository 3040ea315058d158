"""Pages of the KV cache as files: private, checked, within a cap, and written by their own thread.

A file is a digest and then the page. Any number of processes may share the folder, and any of them
may delete any file at any moment. A file's modification time is when it was last used.
"""

import hashlib
import logging
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from geexmlx.engine.model_thread import ModelThread

log = logging.getLogger(__name__)

_DIGEST_BYTES = 32
_PARTIAL = ".partial"
_ABANDONED_SECONDS = 60  # a partial file of this age has lost its writer
_SURVEYS_A_CAP = 32  # the folder is listed again after writing this share of the cap


class PageFiles:
    def __init__(self, folder: Path, cap: int) -> None:
        """`cap` is in bytes."""
        self._cap = cap
        self._folder = folder
        self._thread = ModelThread("geexmlx-pages")
        self._writing: Future[None] | None = None
        self._room = 0  # bytes that may be written before the next survey
        self._has_warned = False

    def can_hold(self, pages: int, page_bytes: int) -> bool:
        return pages * (_DIGEST_BYTES + page_bytes) <= self._cap

    def has(self, key: str) -> bool:
        return os.path.exists(self._folder / key)

    def read(self, key: str) -> memoryview | None:
        """None for a page that is missing, cut short, damaged or stored under another's name."""
        with suppress(OSError):
            content = memoryview((self._folder / key).read_bytes())
            if content[:_DIGEST_BYTES] == _digest(key, content[_DIGEST_BYTES:]):
                return content[_DIGEST_BYTES:]
            os.unlink(self._folder / key)  # so that it is written again
        return None

    @property
    def is_busy(self) -> bool:
        return self._writing is not None and not self._writing.done()

    def write(self, key: str, page: bytes, used_at: int) -> None:
        """Waits for the page before, so that only one at a time is held in memory."""
        if self._writing:
            self._writing.result()
        self._writing = self._thread.submit(lambda: self._write(key, page, used_at))

    def touch(self, uses: Sequence[tuple[str, int]]) -> None:
        """Each use is a key and a time in nanoseconds."""

        def touch_all() -> None:
            for key, used_at in uses:
                with suppress(OSError):
                    os.utime(self._folder / key, ns=(used_at, used_at))

        self._thread.submit(touch_all)

    def close(self) -> None:
        """Returns once everything is written."""
        self._thread.stop(lambda: None)

    def _write(self, key: str, page: bytes, used_at: int) -> None:
        try:
            for folder in (self._folder.parent, self._folder):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            self._make_room(_DIGEST_BYTES + len(page))
            descriptor, partial = tempfile.mkstemp(_PARTIAL, dir=self._folder)  # mode 0600
            try:
                with open(descriptor, "wb") as file:
                    file.write(_digest(key, page))
                    file.write(page)
                os.replace(partial, self._folder / key)  # the digest makes `fsync` needless
            except OSError:
                Path(partial).unlink(missing_ok=True)
                raise
            os.utime(self._folder / key, ns=(used_at, used_at))
        except FileNotFoundError:
            pass  # the cache was cleared meanwhile
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning(
                    "Prompts cannot be kept in %s (%s), which costs only speed. "
                    "Make room there, or set disk_cache to 0.",
                    self._folder,
                    error.strerror,
                )

    def _make_room(self, size: int) -> None:
        if size > self._room:
            self._room = max(size, self._cap // _SURVEYS_A_CAP)
            self._shrink_to(self._cap - self._room)
        self._room -= size

    def _shrink_to(self, limit: int) -> None:
        """The pages that were used longest ago go first."""
        files = []
        for entry in os.scandir(self._folder):
            with suppress(OSError):
                state = entry.stat(follow_symlinks=False)
                is_old = time.time() - state.st_mtime > _ABANDONED_SECONDS
                if entry.name.endswith(_PARTIAL) and is_old:
                    os.unlink(entry.path)
                else:
                    files.append((state.st_mtime_ns, state.st_size, entry.path))
        excess = sum(size for _, size, _ in files) - limit
        for _, size, path in sorted(files):
            if excess <= 0:
                break
            with suppress(OSError):
                os.unlink(path)
            excess -= size


def _digest(key: str, page: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(page)
    return digest.digest()
