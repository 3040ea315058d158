"""The first layers on a GPU that cannot hold them all, and the rest on the CPU kernels."""

from typing import Self

from geexmlx.backends.cpu.backend import CpuBackend, CpuSequence
from geexmlx.backends.mlx.backend import MlxBackend, MlxSequence
from geexmlx.store.tensors import Floats


class SplitBackend:
    def __init__(self, back: CpuBackend, front: MlxBackend) -> None:
        self.prefill_chunk = back.prefill_chunk
        self._front, self._back = front, back

    def new_sequence(self) -> "SplitSequence":
        return SplitSequence(self._front.new_sequence(), self._back)

    def close(self) -> None:
        self._back.close()
        self._front.close()


class SplitSequence(CpuSequence):
    def __init__(self, front: MlxSequence, back: CpuBackend) -> None:
        super().__init__(back)
        self._front = front

    @property
    def nbytes(self) -> int:
        return self._front.nbytes + super().nbytes

    def truncate(self, length: int) -> None:
        self._front.truncate(length)
        super().truncate(length)

    def fork(self, length: int) -> Self:
        twin = super().fork(length)
        twin._front = self._front.fork(length)
        return twin

    def _earlier_layers(self, tokens: list[int]) -> Floats:
        return self._front.hidden(tokens)
