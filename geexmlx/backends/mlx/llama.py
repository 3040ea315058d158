"""The decoder of CodeGeeX2, ChatGLM2 and later, Llama and Qwen2."""

import math
from functools import partial

import mlx.core as mx

from geexmlx.backends.mlx.attention import Span, attend
from geexmlx.backends.mlx.weights import Weights
from geexmlx.store.config import ATTENTION, FINAL_NORM, LAYER_NORMS, MLP, Rope, in_layer


@partial(mx.compile, shapeless=True)
def swiglu(gate: mx.array, up: mx.array) -> mx.array:
    return gate * mx.sigmoid(gate) * up


def rope_periods(rope: Rope, head_dim: int) -> mx.array:
    """An infinite period leaves a pair as it is. Rotating fewer channels would cost a copy."""
    still = [math.inf] * ((head_dim - rope.dims) // 2)
    return mx.array([1 / frequency for frequency in rope.frequencies] + still, mx.float32)


class RopePositions:
    def __init__(self, span: Span, periods: mx.array, rope: Rope) -> None:
        self.span = span
        self.mask: mx.array | str | None = "causal" if span.count > 1 else None
        self._periods, self._traditional = periods, rope.traditional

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
    def __init__(self, weights: Weights, index: int) -> None:
        self.config = weights.folder.config
        self.index = index
        self.input_layernorm, self.post_attention_layernorm = (
            weights.vector(in_layer(index, f"{name}.weight")) for name in LAYER_NORMS
        )
        self.q_proj, self.k_proj, self.v_proj, self.o_proj = (
            weights.linear(in_layer(index, name)) for name in ATTENTION
        )
        self.gate_proj, self.up_proj, self.down_proj = (
            weights.linear(in_layer(index, name)) for name in MLP
        )

    def __call__(self, x: mx.array, rows: list[RopePositions]) -> mx.array:
        eps = self.config.rms_norm_eps
        normed = mx.fast.rms_norm(x, self.input_layernorm, eps)
        projected = self.q_proj(normed), self.k_proj(normed), self.v_proj(normed)
        x = x + self.o_proj(attend(self.index, rows, self.config.head_dim, projected))
        normed = mx.fast.rms_norm(x, self.post_attention_layernorm, eps)
        return x + self.down_proj(swiglu(self.gate_proj(normed), self.up_proj(normed)))


class Llama:
    def __init__(self, weights: Weights, layers: int) -> None:
        config = weights.folder.config
        self.rope = config.rope
        self.periods = rope_periods(config.rope, config.head_dim)
        self.blocks = [Block(weights, index) for index in range(layers)]
        self.norm = weights.vector(f"{FINAL_NORM}.weight")
        self.eps = config.rms_norm_eps

    def __call__(self, x: mx.array, spans: list[Span]) -> mx.array:
        """Embeddings [1, tokens, hidden] through the layers."""
        rows = [RopePositions(span, self.periods, self.rope) for span in spans]
        for block in self.blocks:
            x = block(x, rows)
        return x

    def final_norm(self, x: mx.array) -> mx.array:
        return mx.fast.rms_norm(x, self.norm, self.eps)
