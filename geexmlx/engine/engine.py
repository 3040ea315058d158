"""What the requests to one model share. Only the model's thread may touch it."""

import numpy as np
from numpy.typing import NDArray

from geexmlx.backends.protocol import Backend, non_finite_logits
from geexmlx.engine.drafting import Drafter
from geexmlx.engine.healing import Healer
from geexmlx.engine.prefix_cache import PrefixCache
from geexmlx.store.config import Config
from geexmlx.tokenizer import Tokenizer


class Engine:
    def __init__(
        self, backend: Backend, config: Config, tokenizer: Tokenizer, cache_bytes: int
    ) -> None:
        self.backend = backend
        self.vocab_size = config.vocab_size
        self.cache = PrefixCache(backend, cache_bytes, reusable=config.architecture.is_causal)
        self.healer = Healer(tokenizer, config.vocab_size)
        self.drafter: Drafter | None = Drafter()
        # A prompt that is read in both directions cannot be prefilled in pieces.
        self.chunk = (
            config.max_position_embeddings
            if not config.architecture.is_causal
            else backend.prefill_chunk
        )

    def logits(self, tokens: list[int]) -> NDArray[np.float32]:
        sequence = self.backend.new_sequence()
        logits = np.empty((len(tokens), self.vocab_size), np.float32)
        for start in range(0, len(tokens), self.chunk):
            self.cache.make_room(sequence.nbytes)
            logits[start : start + self.chunk] = sequence.logits(tokens[start : start + self.chunk])
        if not np.isfinite(logits).all():
            raise non_finite_logits()
        return logits
