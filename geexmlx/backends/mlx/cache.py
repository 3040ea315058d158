"""The KV cache on MLX: pages within a slab, which is a pair of arrays for each layer.

MLX's attention wants a row's keys in one piece. A cache that has a slab to itself keeps its pages
in order, so that piece is a slice, written in place. A fork shares the slab and its pages, and
attention joins the runs. Once sharing saves little, the cache moves to a slab of its own.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self

import mlx.core as mx
import numpy as np

PAGE_TOKENS = 64
_SLAB_STEP = 4  # pages
_MAX_OWN_PAGES = 8  # in a shared slab


@dataclass(frozen=True)
class Layout:
    layers: int
    kv_heads: int
    head_dim: int
    dtype: mx.Dtype
    running: Callable[[], AbstractContextManager[None]]
    """Selects the model's device."""

    @property
    def page_bytes(self) -> int:
        return 2 * self.layers * self.kv_heads * PAGE_TOKENS * self.head_dim * self.dtype.size

    def zeros(self, pages: int) -> mx.array:
        return mx.zeros((1, self.kv_heads, pages * PAGE_TOKENS, self.head_dim), self.dtype)


class Slab:
    def __init__(self, layout: Layout, arrays: list[mx.array], pages: int) -> None:
        self.arrays = arrays
        """Each layer's keys and then its values, as [1, kv_heads, slots, head_dim]."""
        self.owners = [0] * pages
        self.is_lost = False
        """Set when a step fails, since its arrays may then be half written."""
        self._layout = layout

    @property
    def nbytes(self) -> int:
        return len(self.owners) * self._layout.page_bytes

    def shortfall(self, count: int) -> int:
        """The pages that it must grow by to give out `count` more."""
        return _in_steps(max(0, count - self.owners.count(0)))

    def take_pages(self, count: int) -> list[int]:
        if extra := self.shortfall(count):
            spare = self._layout.zeros(extra)
            self.arrays = [mx.concatenate([array, spare], axis=2) for array in self.arrays]
            self.owners += [0] * extra
        pages = [page for page, owners in enumerate(self.owners) if not owners][:count]
        for page in pages:
            self.owners[page] = 1
        return pages

    def copy_page(self, source: int, target: int) -> None:
        # A slice would be a view, and an array that has a view cannot be written in place.
        slots = mx.arange(source * PAGE_TOKENS, (source + 1) * PAGE_TOKENS)
        copies = [mx.take(array, slots, axis=2) for array in self.arrays]
        mx.eval(copies)
        for array, copy in zip(self.arrays, copies, strict=True):
            array[:, :, target * PAGE_TOKENS : (target + 1) * PAGE_TOKENS] = copy


class MlxCache:
    def __init__(self, layout: Layout) -> None:
        self.slab = Slab(layout, [], 0)
        self.prompt = (0, 0)
        """ChatGLM-6B's `chatglm1_prompt`, fixed by the first row."""
        self.ahead: tuple[int, mx.array] | None = None
        """The token last chosen, and the logits after it, which the device is already computing.

        That token's keys lie just past `length`, where any other row overwrites them.
        """
        self._layout = layout
        self._length = 0
        self._pages: list[int] = []

    @property
    def length(self) -> int:
        return 0 if self.slab.is_lost else self._length

    @property
    def page_bytes(self) -> int:
        return self._layout.page_bytes

    def advance(self, count: int) -> None:
        self._length += count
        self.ahead = None

    def allocations(self) -> list[Slab]:
        return [self.slab]

    def slots(self, start: int, end: int) -> list[slice]:
        """Where the positions from `start` to `end` lie in the slab, as few runs as may be."""
        runs: list[slice] = []
        for index in range(start // PAGE_TOKENS, _pages_for(end)):
            shift = (self._pages[index] - index) * PAGE_TOKENS
            first = shift + max(start, index * PAGE_TOKENS)
            if runs and runs[-1].stop == first:
                first = runs.pop().start
            runs.append(slice(first, shift + min(end, (index + 1) * PAGE_TOKENS)))
        return runs

    def growth(self, length: int) -> int:
        if self._runs_on(length):
            return 0
        if self._is_worth_sharing(length):
            return self.slab.shortfall(self._pages_wanted(length)) * self._layout.page_bytes
        pages = _in_steps(_pages_for(length))
        if sum(self.slab.owners) == len(self._pages):  # no other cache keeps the old slab
            pages -= len(self.slab.owners)
        return max(0, pages) * self._layout.page_bytes

    def reserve(self, length: int) -> None:
        if self.slab.is_lost:
            self.release()
        if self._runs_on(length):
            for page in range(len(self._pages), _pages_for(length)):
                self.slab.owners[page] = 1
                self._pages.append(page)
            return
        with self._layout.running():
            if self._is_worth_sharing(length):
                self._take_own_pages(length)
            else:
                self._move_out(length)

    def truncate(self, length: int) -> None:
        self._length, self.ahead = min(self.length, length), None
        while len(self._pages) > _pages_for(self._length):
            self.slab.owners[self._pages.pop()] -= 1
        if not self._pages:
            self.slab = Slab(self._layout, [], 0)

    def fork(self, length: int) -> Self:
        twin = type(self)(self._layout)
        twin.slab, twin.prompt, twin._length = self.slab, self.prompt, length
        twin._pages = self._pages[: _pages_for(length)]
        for page in twin._pages:
            self.slab.owners[page] += 1
        return twin

    def release(self) -> None:
        self.truncate(0)

    def export(self, page: int) -> bytes:
        first = self._pages[page] * PAGE_TOKENS
        with self._layout.running():
            slots = mx.arange(first, first + PAGE_TOKENS)
            copy = mx.stack([mx.take(array, slots, axis=2) for array in self.slab.arrays])
            return np.array(copy.view(mx.uint8)).tobytes()  # NumPy has no bfloat16

    def restore(self, data: bytes | memoryview) -> None:
        layout = self._layout
        self.reserve(self._length + PAGE_TOKENS)
        (run,) = self.slots(self._length, self._length + PAGE_TOKENS)
        with layout.running():
            page = mx.array(np.frombuffer(data, np.uint8)).view(layout.dtype)
            page = page.reshape(-1, 1, layout.kv_heads, PAGE_TOKENS, layout.head_dim)
            for index, array in enumerate(self.slab.arrays):
                array[:, :, run] = page[index]
            mx.eval(self.slab.arrays)
        self.advance(PAGE_TOKENS)

    def _runs_on(self, length: int) -> bool:
        """Whether its pages are the slab's first, in order, and can stay so up to `length`."""
        have, need = len(self._pages), _pages_for(length)
        return (
            need <= len(self.slab.owners)
            and not any(self.slab.owners[have:need])
            and not self._writes_to_shared_page(length)
            and self._pages == list(range(have))
        )

    def _writes_to_shared_page(self, length: int) -> bool:
        if length <= self._length or self._length % PAGE_TOKENS == 0:
            return False
        return self.slab.owners[self._pages[self._length // PAGE_TOKENS]] > 1

    def _pages_wanted(self, length: int) -> int:
        return max(0, _pages_for(length) - len(self._pages)) + self._writes_to_shared_page(length)

    def _is_worth_sharing(self, length: int) -> bool:
        shared = sum(self.slab.owners[page] > 1 for page in self._pages)
        shared -= self._writes_to_shared_page(length)
        own = max(len(self._pages), _pages_for(length)) - shared
        return own <= min(shared, _MAX_OWN_PAGES)

    def _take_own_pages(self, length: int) -> None:
        must_copy = self._writes_to_shared_page(length)
        pages = self.slab.take_pages(self._pages_wanted(length))
        if must_copy:
            index, copy = self._length // PAGE_TOKENS, pages.pop(0)
            self.slab.copy_page(self._pages[index], copy)
            self.slab.owners[self._pages[index]] -= 1
            self._pages[index] = copy
        self._pages += pages

    def _move_out(self, length: int) -> None:
        layout, have = self._layout, len(self._pages)
        count = max(have, _pages_for(length))
        size = _in_steps(count)
        runs = self.slots(0, have * PAGE_TOKENS)
        if runs:
            spare = layout.zeros(size - have)
            arrays = [
                mx.concatenate([*(array[:, :, run] for run in runs), spare], axis=2)
                for array in self.slab.arrays
            ]
        else:
            arrays = [layout.zeros(size) for _ in range(2 * layout.layers)]
        for page in self._pages:
            self.slab.owners[page] -= 1
        self.slab = Slab(layout, arrays, size)
        self._pages = self.slab.take_pages(count)
        if runs:  # a copy that was left lazy would pin the old slab's buffers
            mx.async_eval(arrays)  # type: ignore[no-untyped-call]


def _pages_for(length: int) -> int:
    return -(-length // PAGE_TOKENS)


def _in_steps(pages: int) -> int:
    return -(-pages // _SLAB_STEP) * _SLAB_STEP
