"""The cached sequences, from which a request takes the one that shares most with its prompt."""

from dataclasses import dataclass

from geexmlx.backends.protocol import Backend, Sequence

_MAX_SEQUENCES = 32
_WORTH_A_COPY = 16  # tokens saved


@dataclass(frozen=True)
class _Entry:
    sequence: Sequence
    prompt_length: int
    """The tokens after these were generated, and are seldom asked for again."""


class PrefixCache:
    def __init__(self, backend: Backend, limit: int, *, reusable: bool) -> None:
        """`limit` is in bytes. A prompt that is read in both directions is not `reusable`."""
        self._backend = backend
        self._limit = limit
        self._reusable = reusable
        self._idle: list[_Entry] = []  # least recently used first
        self._in_use: list[Sequence] = []

    def take(self, prompt: list[int]) -> Sequence:
        """A sequence that holds a prefix of `prompt`, for one request alone."""
        sequence = self._closest(prompt) or self._backend.new_sequence()
        self._in_use.append(sequence)
        return sequence

    def give_back(self, sequence: Sequence, prompt_length: int) -> None:
        self._in_use.remove(sequence)
        if self._reusable and sequence.tokens:
            self._idle.append(_Entry(sequence, min(prompt_length, len(sequence.tokens))))
            del self._idle[:-_MAX_SEQUENCES]

    def discard(self, sequence: Sequence) -> None:
        """Drops a sequence that failed, and the idle ones too in case memory was the cause."""
        self._in_use.remove(sequence)
        self._idle.clear()

    def make_room(self, extra: int = 0) -> None:
        held = (*self._in_use, *(entry.sequence for entry in self._idle))
        excess = sum(sequence.nbytes for sequence in held) + extra - self._limit
        while excess > 0 and self._idle:
            excess -= self._idle.pop(0).sequence.nbytes

    def clear(self) -> None:
        """Frees every cache, also those of streams that were abandoned."""
        self._idle.clear()
        for sequence in self._in_use:
            sequence.truncate(0)

    def _closest(self, prompt: list[int]) -> Sequence | None:
        lengths = [shared_length(entry.sequence.tokens, prompt) for entry in self._idle]
        shared, index = max(zip(lengths, range(len(lengths)), strict=True), default=(0, 0))
        if copy := self._copy_of_busy(prompt, at_least=shared + _WORTH_A_COPY):
            return copy
        if shared == 0:
            return None
        entry = self._idle[index]
        copy_bytes = entry.sequence.nbytes * shared // len(entry.sequence.tokens)
        # An edit of the same text takes the sequence over. Another file copies what they share.
        is_other_text = entry.prompt_length - shared > min(shared // 2, 512)
        if is_other_text and entry.sequence.nbytes + copy_bytes <= self._limit:
            self.make_room(copy_bytes)
            return entry.sequence.fork(shared)
        del self._idle[index]
        entry.sequence.truncate(shared)
        return entry.sequence

    def _copy_of_busy(self, prompt: list[int], at_least: int) -> Sequence | None:
        """A keystroke may arrive before the request that it replaces has let go."""
        lengths = [shared_length(sequence.tokens, prompt) for sequence in self._in_use]
        shared = max(lengths, default=0)
        if shared < at_least or not self._reusable:
            return None
        busy = self._in_use[lengths.index(shared)]
        self.make_room(busy.nbytes * shared // len(busy.tokens))
        return busy.fork(shared)


def shared_length(a: list[int], b: list[int]) -> int:
    """Bisects with slice comparisons, which run in C."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        if a[low:middle] == b[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low
