from mmap import mmap
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

PAGE_TOKENS: int
MAX_THREADS: int

# The temperature, top-k, top-p, and a uniform draw and a mask for each row of logits.
Picking: TypeAlias = tuple[float, int, float, NDArray[np.float64], list[NDArray[np.bool_] | None]]

def kernel_names() -> list[str]: ...
def read_through(buffer: NDArray[np.uint8], threads: int) -> int: ...

@final
class Decoder:
    def __new__(
        cls, config: tuple[float, ...], weights: tuple[Any, ...], kernels: str, threads: int, /
    ) -> Decoder:
        """The tuples follow `Config` and `Weights` in native/decoder.h."""

    def page_bytes(self) -> int: ...
    def forward(
        self,
        tokens: NDArray[np.int32],
        hidden: NDArray[np.float32] | None,
        pages: list[mmap],
        offset: int,
        chatglm1_prompt: tuple[int, int],
        outputs: int,
        logits: NDArray[np.float32],
        picking: Picking | None,
        /,
    ) -> list[tuple[int, float]]:
        """Fills `logits` for the last `outputs` tokens, and picks a (token, logprob) from each."""
