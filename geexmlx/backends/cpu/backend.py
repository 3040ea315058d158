"""Sequences on the C decoder. Each step is one call, sampling included."""

import copy
import mmap
import os
from typing import Self

import numpy as np

from geexmlx.backends.cpu import _native
from geexmlx.backends.cpu.weights import build_decoder
from geexmlx.backends.protocol import Choice, Mask, Sampling, chatglm1_prompt, checked_choices
from geexmlx.errors import BackendError
from geexmlx.store.folder import ModelFolder
from geexmlx.store.tensors import Floats

PREFILL_CHUNK = 64


def choose_kernels(asked: str | None = None) -> str:
    """The fastest kernels that run here, unless `asked` or GEEX_KERNELS names others."""
    usable = _native.kernel_names()
    name = asked or os.environ.get("GEEX_KERNELS") or usable[0]
    if name not in usable:
        raise BackendError(f"GEEX_KERNELS is {name!r}; this processor runs {', '.join(usable)}.")
    return name


class CpuBackend:
    prefill_chunk = PREFILL_CHUNK

    def __init__(
        self,
        folder: ModelFolder,
        threads: int,
        *,
        first_layer: int = 0,
        resident_layers: int | None = None,
        kernels: str | None = None,
    ) -> None:
        """Runs the layers from `first_layer` on. Those past `resident_layers` are streamed."""
        layers = range(first_layer, folder.config.num_hidden_layers)
        resident = len(layers) if resident_layers is None else resident_layers
        self.folder = folder
        self.decoder = build_decoder(folder, layers, resident, choose_kernels(kernels), threads)
        self.page_bytes = max(1, self.decoder.page_bytes())

    def new_page(self) -> mmap.mmap:
        """Mapped, so that it goes straight back to the system when dropped."""
        try:
            return mmap.mmap(-1, self.page_bytes, flags=mmap.MAP_PRIVATE)
        except OSError:
            raise MemoryError from None

    def new_sequence(self) -> "CpuSequence":
        return CpuSequence(self)

    def close(self) -> None:
        del self.decoder


class CpuSequence:
    def __init__(self, backend: CpuBackend) -> None:
        self.tokens: list[int] = []
        self._backend = backend
        self._pages: list[mmap.mmap] = []

    @property
    def nbytes(self) -> int:
        return len(self._pages) * self._backend.page_bytes

    def prefill(self, tokens: list[int]) -> None:
        self._forward(tokens, 0)

    def decode(self, token: int, sampling: Sampling) -> Choice:
        return self.verify([token], sampling, [None])[0]

    def verify(
        self, tokens: list[int], sampling: Sampling, masks: list[Mask | None]
    ) -> list[Choice]:
        end = len(self.tokens) + len(tokens)
        draws = np.array([sampling.draw(at + 1) for at in range(end - len(masks), end)])
        picking = (sampling.temperature, sampling.top_k, sampling.top_p, draws, masks)
        return checked_choices(self._forward(tokens, len(masks), picking)[1])

    def logits(self, tokens: list[int]) -> Floats:
        return self._forward(tokens, len(tokens))[0]

    def truncate(self, length: int) -> None:
        del self.tokens[length:]
        del self._pages[_pages_for(length) :]

    def fork(self, length: int) -> Self:
        twin = copy.copy(self)
        twin.tokens, twin._pages = self.tokens[:length], []
        for page in self._pages[: _pages_for(length)]:
            twin._pages.append(self._backend.new_page())
            twin._pages[-1].write(page)
        return twin

    def _earlier_layers(self, tokens: list[int]) -> Floats | None:
        """The output of the layers that run elsewhere, if any do."""
        return None

    def _forward(
        self, tokens: list[int], outputs: int, picking: "_native.Picking | None" = None
    ) -> tuple[Floats, list[tuple[int, float]]]:
        folder, offset = self._backend.folder, len(self.tokens)
        while len(self._pages) < _pages_for(offset + len(tokens)):
            self._pages.append(self._backend.new_page())
        prompt = (0, 0)
        if not folder.config.architecture.is_causal:
            prompt = chatglm1_prompt(self.tokens + tokens, folder.traits.suffix_ids)
        logits = np.empty((outputs, folder.config.vocab_size), np.float32)
        ids, hidden = np.array(tokens, np.int32), self._earlier_layers(tokens)
        picks = self._backend.decoder.forward(
            ids, hidden, self._pages, offset, prompt, outputs, logits, picking
        )
        self.tokens += tokens
        return logits, picks


def _pages_for(length: int) -> int:
    return -(-length // _native.PAGE_TOKENS)
