"""Sequences on an MLX device. Everything here runs on the one thread that owns the model."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self, cast

import mlx.core as mx
import numpy as np

from geexmlx.backends.devices import Device
from geexmlx.backends.mlx.cache import KVCache
from geexmlx.backends.mlx.chatglm1 import ChatGlm1
from geexmlx.backends.mlx.llama import Llama
from geexmlx.backends.mlx.sampling import choose
from geexmlx.backends.mlx.weights import Weights, read_embedding_rows
from geexmlx.backends.plan import BUFFER_CACHE_BYTES, gpu_prefill_chunk
from geexmlx.backends.protocol import Choice, Mask, Sampling, checked_choices
from geexmlx.errors import BackendError
from geexmlx.store.config import EMBEDDING
from geexmlx.store.folder import ModelFolder
from geexmlx.store.tensors import Floats

_OUT_OF_MEMORY = re.compile(
    r"out ?of ?memory|insufficient memory|(?:unable|attempting) to allocate|alloc(?:ation)?_failed"
    r"|resource limit",
    re.IGNORECASE,
)
_DECODERS: dict[str, type[Llama | ChatGlm1]] = {"llama": Llama, "chatglm1": ChatGlm1}
_DEFAULT_DEVICE = threading.RLock()  # `mx.stream` changes it for the whole process


class MlxBackend:
    def __init__(self, folder: ModelFolder, device: Device, layers: int | None = None) -> None:
        """With `layers`, it holds that many and neither the embedding nor the head."""
        self.folder = folder
        self.layers = folder.config.num_hidden_layers if layers is None else layers
        self.prefill_chunk = gpu_prefill_chunk(device)
        self._device = device
        self._stream: mx.Stream | None = None
        try:
            with self.running():
                self._load(is_whole=layers is None)
        except BaseException:
            self.close()
            raise

    def _load(self, *, is_whole: bool) -> None:
        config, is_metal = self.folder.config, self._device.backend == "metal"
        mx.set_cache_limit(BUFFER_CACHE_BYTES)  # by default, freed buffers may fill the memory
        if is_metal:
            mx.set_wired_limit(self._device.memory)  # or macOS may page the weights out when idle
        weights = Weights(self.folder, pad_mlp=is_metal)
        self.dtype = weights.dtype
        self.model = _DECODERS[config.architecture.decoder](weights, self.layers)
        if is_whole:
            self.embedding = weights.linear(EMBEDDING)
            self.head = weights.linear(config.head)

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            if self._stream is None:
                kind = mx.cpu if self._device.backend == "mlx-cpu" else mx.gpu
                self._stream = mx.new_stream(mx.Device(kind, self._device.index))
            with _DEFAULT_DEVICE, mx.stream(self._stream):
                yield
        except (RuntimeError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            if _OUT_OF_MEMORY.search(cause):
                raise MemoryError(cause) from None
            raise BackendError(
                f"{self._device.backend} failed: {cause}. Run `geex doctor`, or use --backend cpu."
            ) from None

    def new_sequence(self) -> "MlxSequence":
        return MlxSequence(self)

    def close(self) -> None:
        with suppress(RuntimeError):  # a failed step has been reported already
            mx.synchronize(self._stream)
        for name in ("model", "embedding", "head"):
            vars(self).pop(name, None)
        mx.clear_cache()
        mx.clear_streams()  # without this, the thread's exit can abort the process


@dataclass(frozen=True)
class _Step:
    """A pass that the device has been given, and the host has not yet read."""

    tokens: mx.array
    results: mx.array
    """[rows, 2] float32: each token and its log-probability, so that one read fetches both."""


class MlxSequence:
    def __init__(self, backend: MlxBackend) -> None:
        self.tokens: list[int] = []
        self._backend = backend
        self.caches = self._empty_caches()
        # The step after the last decode, with its input token and sampling. Its keys lie just past
        # `tokens`, where any other step overwrites them.
        self._ahead: tuple[int, Sampling, _Step] | None = None

    @property
    def nbytes(self) -> int:
        return sum(cache.keys.nbytes + cache.values.nbytes for cache in self.caches)

    def prefill(self, tokens: list[int]) -> None:
        with self._backend.running():
            self._append(tokens)  # its result is dropped, so the last layer stops at its keys
            mx.eval(self._cache_arrays())

    def decode(self, token: int, sampling: Sampling) -> Choice:
        with self._backend.running():
            step = self._take_ahead(token, sampling) or self._start([token], sampling, [None])
            position = len(self.tokens)
            hidden = self._layers(self._backend.embedding.rows(step.tokens[None]), position)
            following = self._queue(hidden, sampling, [None], position + 1)
            choice = _read(step)[0]  # the device is already on the next token
        self._ahead = (choice.token, sampling, following)
        return choice

    def verify(
        self, tokens: list[int], sampling: Sampling, masks: list[Mask | None]
    ) -> list[Choice]:
        with self._backend.running():
            steps = []
            unmasked_first = len(masks) == len(tokens) and masks[0] is None
            if unmasked_first and (ahead := self._take_ahead(tokens[0], sampling)):
                steps, tokens, masks = [ahead], tokens[1:], masks[1:]
            if tokens:
                steps.append(self._start(tokens, sampling, masks))
            return [choice for step in steps for choice in _read(step)]

    def logits(self, tokens: list[int]) -> Floats:
        with self._backend.running():
            return np.array(self._project(self._append(tokens)).astype(mx.float32))

    def hidden(self, tokens: list[int]) -> Floats:
        """Appends `tokens`, and returns the last layer's output for the CPU to go on from."""
        backend, offset = self._backend, len(self.tokens)
        with backend.running():
            self.tokens += tokens
            x = read_embedding_rows(backend.folder.matrices[EMBEDDING], tokens, backend.dtype)
            return np.array(self._layers(x, offset)[0].astype(mx.float32))

    def truncate(self, length: int) -> None:
        if length < len(self.tokens):
            del self.tokens[length:]
            self._ahead = None
        if length == 0:
            self.caches = self._empty_caches()

    def fork(self, length: int) -> Self:
        twin = type(self)(self._backend)
        twin.tokens = self.tokens[:length]
        with self._backend.running():
            for cache, original in zip(twin.caches, self.caches, strict=True):
                cache.copy_from(original, length)
            mx.eval(twin._cache_arrays())  # a lazy copy would pin the original's buffers
        return twin

    def _empty_caches(self) -> list[KVCache]:
        backend, config = self._backend, self._backend.folder.config
        with backend.running():
            shape = config.num_key_value_heads, config.head_dim
            return [KVCache(*shape, backend.dtype) for _ in range(backend.layers)]

    def _cache_arrays(self) -> list[mx.array]:
        return [array for cache in self.caches for array in (cache.keys, cache.values)]

    def _take_ahead(self, token: int, sampling: Sampling) -> _Step | None:
        ahead, self._ahead = self._ahead, None
        if ahead is None or ahead[:2] != (token, sampling):
            return None
        self.tokens.append(token)
        return ahead[2]

    def _start(self, tokens: list[int], sampling: Sampling, masks: list[Mask | None]) -> _Step:
        hidden = self._append(tokens)[:, -len(masks) :]
        return self._queue(hidden, sampling, masks, len(self.tokens) - len(masks) + 1)

    def _append(self, tokens: list[int]) -> mx.array:
        offset, self._ahead = len(self.tokens), None
        self.tokens += tokens
        return self._layers(self._backend.embedding.rows(mx.array([tokens])), offset)

    def _layers(self, x: mx.array, offset: int) -> mx.array:
        return self._backend.model(x, self.caches, offset, self.tokens)

    def _project(self, hidden: mx.array) -> mx.array:
        return self._backend.head(self._backend.model.final_norm(hidden))[0]

    def _queue(
        self, hidden: mx.array, sampling: Sampling, masks: list[Mask | None], position: int
    ) -> _Step:
        tokens, logprobs = choose(self._project(hidden), sampling, masks, position)
        step = _Step(tokens, mx.stack([tokens.astype(mx.float32), logprobs], axis=1))
        mx.async_eval(step.tokens, step.results)  # type: ignore[no-untyped-call]
        return step


def _read(step: _Step) -> list[Choice]:
    """The one place where generation waits for the device."""
    return checked_choices(cast(list[tuple[float, float]], step.results.tolist()))
