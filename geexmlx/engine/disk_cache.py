"""Prompts that outlive the process: whole pages of the KV cache, saved and restored.

A page's key is a hash of the backend's `cache_key` and of every token up to the page's end.
"""

import hashlib
import time
from array import array
from dataclasses import dataclass, field
from pathlib import Path

from geexmlx.backends.protocol import Backend, Cache
from geexmlx.engine.page_files import PageFiles

# A page is of no use without those before it, so each counts as a little older than they do.
_NANOSECONDS_A_PAGE = 1000


@dataclass
class StoredPrompt:
    """The keys of a prompt's whole pages, and how far saving them has come."""

    keys: list[str]
    saved: int = 0
    began: int = field(default_factory=time.time_ns)

    def used_at(self, page: int) -> int:
        return self.began - page * _NANOSECONDS_A_PAGE


class DiskCache:
    """For the model's thread, which only copies a page: another thread writes it."""

    def __init__(self, backend: Backend, folder: Path, cap: int) -> None:
        self._backend = backend
        self._page_tokens = backend.limits.page_tokens
        self._files = PageFiles(folder, cap)
        self._page_bytes = 0  # known after the first export

    def look_up(self, prompt: list[int]) -> StoredPrompt:
        """Those of its pages that are stored count as used now."""
        stored = StoredPrompt(keys := self._keys(prompt))
        if keys:
            self._files.touch([(key, stored.used_at(page)) for page, key in enumerate(keys)])
        return stored

    def stored_length(self, prompt: list[int], known: int) -> int:
        """How far stored pages go on from the first `known` tokens. Any thread may ask."""
        if known // self._page_tokens < len(prompt) // self._page_tokens:
            first = known // self._page_tokens
            for page, key in enumerate(self._keys(prompt)[first:], first):
                if not self._files.has(key):
                    break
                known = (page + 1) * self._page_tokens
        return known

    def can_extend(self, prompt: StoredPrompt, cache: Cache, limit: int) -> bool:
        """Whether the page in which `cache` ends is stored, and lies within `limit` tokens."""
        page = cache.length // self._page_tokens
        is_wanted = page < min(len(prompt.keys), limit // self._page_tokens)
        return is_wanted and self._files.has(prompt.keys[page])

    def restore(self, prompt: StoredPrompt, cache: Cache, limit: int) -> None:
        """Appends stored pages to a cache that ends where a page does."""
        for key in prompt.keys[cache.length // self._page_tokens : limit // self._page_tokens]:
            if (page := self._files.read(key)) is None:
                return
            self._backend.restore(cache, page)

    def is_behind(self, prompt: StoredPrompt, length: int) -> bool:
        """Whether a page within the first `length` tokens may have yet to be saved."""
        return prompt.saved < min(len(prompt.keys), length // self._page_tokens)

    def save_page(self, prompt: StoredPrompt, cache: Cache, length: int, *, wait: bool) -> None:
        """The first that is missing within `length` tokens. Unless `wait`, a busy disk skips it."""
        if self._files.is_busy and not wait:
            return
        while self.is_behind(prompt, min(length, cache.length)):
            page = prompt.saved
            prompt.saved += 1
            # Beyond the cap, a page could only push out the ones that it depends on.
            fits = self._files.can_hold(page + 1, self._page_bytes)
            if fits and not self._files.has(prompt.keys[page]):
                data = self._backend.export(cache, page)
                self._page_bytes = len(data)
                if self._files.can_hold(page + 1, len(data)):
                    self._files.write(prompt.keys[page], data, prompt.used_at(page))
                return

    def close(self) -> None:
        self._files.close()

    def _keys(self, prompt: list[int]) -> list[str]:
        keys, digest = [], hashlib.sha256(self._backend.cache_key.encode())
        for end in range(self._page_tokens, len(prompt) + 1, self._page_tokens):
            digest.update(array("i", prompt[end - self._page_tokens : end]))
            keys.append(digest.hexdigest())
        return keys
