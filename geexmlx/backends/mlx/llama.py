"""The decoder of CodeGeeX2, ChatGLM2 and later, Llama and Qwen2."""

import math
from functools import partial

import mlx.core as mx

from geexmlx.backends.mlx.cache import KVCache
from geexmlx.backends.mlx.weights import Weights
from geexmlx.store.config import ATTENTION, FINAL_NORM, LAYER_NORMS, MLP, Rope, in_layer


@partial(mx.compile, shapeless=True)
def swiglu(gate: mx.array, up: mx.array) -> mx.array:
    return gate * mx.sigmoid(gate) * up


def rope_periods(rope: Rope, head_dim: int) -> mx.array:
    """An infinite period leaves a pair as it is. Rotating fewer channels would cost a copy."""
    still = [math.inf] * ((head_dim - rope.dims) // 2)
    return mx.array([1 / frequency for frequency in rope.frequencies] + still, mx.float32)


class Block:
    def __init__(self, weights: Weights, index: int, periods: mx.array) -> None:
        self.config = weights.folder.config
        self.periods = periods
        self.input_layernorm, self.post_attention_layernorm = (
            weights.vector(in_layer(index, f"{name}.weight")) for name in LAYER_NORMS
        )
        self.q_proj, self.k_proj, self.v_proj, self.o_proj = (
            weights.linear(in_layer(index, name)) for name in ATTENTION
        )
        self.gate_proj, self.up_proj, self.down_proj = (
            weights.linear(in_layer(index, name)) for name in MLP
        )

    def __call__(self, x: mx.array, cache: KVCache, offset: int) -> mx.array:
        eps = self.config.rms_norm_eps
        x = x + self.attention(mx.fast.rms_norm(x, self.input_layernorm, eps), cache, offset)
        normed = mx.fast.rms_norm(x, self.post_attention_layernorm, eps)
        return x + self.down_proj(swiglu(self.gate_proj(normed), self.up_proj(normed)))

    def attention(self, x: mx.array, cache: KVCache, offset: int) -> mx.array:
        length, head_dim = x.shape[1], self.config.head_dim
        queries, keys, values = (
            project(x).reshape(1, length, -1, head_dim).transpose(0, 2, 1, 3)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        keys, values = cache.update(self.rotate(keys, offset), values, offset)
        attended = mx.fast.scaled_dot_product_attention(
            self.rotate(queries, offset),
            keys,
            values,
            scale=head_dim**-0.5,
            mask="causal" if length > 1 else None,
        )
        return self.o_proj(attended.transpose(0, 2, 1, 3).reshape(1, length, -1))

    def rotate(self, x: mx.array, offset: int) -> mx.array:
        return mx.fast.rope(
            x,
            self.config.head_dim,
            traditional=self.config.rope.traditional,
            base=None,
            scale=1.0,
            offset=offset,
            freqs=self.periods,
        )


class Llama:
    def __init__(self, weights: Weights, layers: int) -> None:
        config = weights.folder.config
        periods = rope_periods(config.rope, config.head_dim)
        self.blocks = [Block(weights, index, periods) for index in range(layers)]
        self.norm = weights.vector(f"{FINAL_NORM}.weight")
        self.eps = config.rms_norm_eps

    def __call__(
        self, x: mx.array, caches: list[KVCache], offset: int, known: list[int]
    ) -> mx.array:
        """Embeddings [1, length, hidden] through the layers. Only ChatGLM-6B looks at `known`."""
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, cache, offset)
        return x

    def final_norm(self, x: mx.array) -> mx.array:
        return mx.fast.rms_norm(x, self.norm, self.eps)
