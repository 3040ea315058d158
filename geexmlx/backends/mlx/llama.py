"""The decoder of every family but the original ChatGLM-6B."""

import math

import mlx.core as mx

from geexmlx.backends.mlx.attention import Span, attend
from geexmlx.backends.mlx.mlp import load_mlp
from geexmlx.backends.mlx.weights import Weights
from geexmlx.store.config import (
    ATTENTION,
    FINAL_NORM,
    HEAD_NORMS,
    LAYER_NORMS,
    OUTPUT_NORMS,
    Config,
    Rope,
    in_layer,
)


def rope_periods(rope: Rope, head_dim: int) -> mx.array:
    """An infinite period leaves a pair as it is. Rotating fewer channels would cost a copy."""
    still = [math.inf] * ((head_dim - rope.dims) // 2)
    return mx.array([1 / frequency for frequency in rope.frequencies] + still, mx.float32)


class RopePositions:
    def __init__(self, span: Span, periods: mx.array, config: Config) -> None:
        self.span = span
        self.mask: mx.array | str | None = "causal" if span.count > 1 else None
        end, window = span.offset + span.count, config.sliding_window
        if window and end > window:
            behind = mx.arange(span.offset, end)[:, None] - mx.arange(end)
            self.mask = (behind >= 0) & (behind < window)
        self._periods, self._traditional = periods, config.rope.traditional

    def rotate(self, heads: mx.array) -> mx.array:
        return mx.fast.rope(
            heads,
            heads.shape[-1],
            traditional=self._traditional,
            base=None,
            scale=1.0,
            offset=self.span.offset,
            freqs=self._periods,
        )


class Block:
    def __init__(self, weights: Weights, index: int, slot: int) -> None:
        self.slot, self.head_dim = slot, weights.folder.config.head_dim
        self.attention_norm, self.mlp_norm = (weights.norm(in_layer(index, n)) for n in LAYER_NORMS)
        self.q_norm, self.k_norm = (weights.norm(in_layer(index, n)) for n in HEAD_NORMS)
        self.attention_out_norm, self.mlp_out_norm = (
            weights.norm(in_layer(index, name)) for name in OUTPUT_NORMS
        )
        self.q_proj, self.k_proj, self.v_proj, self.o_proj = (
            weights.linear(in_layer(index, name)) for name in ATTENTION
        )
        self.mlp = load_mlp(weights, index)

    def __call__(self, x: mx.array, rows: list[RopePositions]) -> mx.array:
        normed, heads = self.attention_norm(x), (*x.shape[:2], -1, self.head_dim)
        queries = self.q_norm(self.q_proj(normed).reshape(heads))
        keys = self.k_norm(self.k_proj(normed).reshape(heads))
        attended = attend(self.slot, rows, self.head_dim, (queries, keys, self.v_proj(normed)))
        x = x + self.attention_out_norm(self.o_proj(attended))
        return x + self.mlp_out_norm(self.mlp(self.mlp_norm(x)))


class Llama:
    def __init__(self, weights: Weights, layers: range) -> None:
        self.config = config = weights.folder.config
        self.periods = rope_periods(config.rope, config.head_dim)
        self.blocks = [Block(weights, index, slot) for slot, index in enumerate(layers)]
        self.final_norm = weights.norm(FINAL_NORM)

    def __call__(self, x: mx.array, spans: list[Span]) -> mx.array:
        """Embeddings [1, tokens, hidden] through the layers."""
        rows = [RopePositions(span, self.periods, self.config) for span in spans]
        for block in self.blocks:
            x = block(x, rows)
        return x
