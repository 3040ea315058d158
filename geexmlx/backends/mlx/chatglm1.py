"""The decoder of the original ChatGLM-6B."""

import math
from dataclasses import dataclass
from functools import partial

import mlx.core as mx

from geexmlx.backends.mlx.cache import KVCache
from geexmlx.backends.mlx.weights import Weights
from geexmlx.backends.protocol import chatglm1_prompt
from geexmlx.store.config import ATTENTION, DOWN, FINAL_NORM, LAYER_NORMS, UP, in_layer

RESIDUAL_SCALE = math.sqrt(2 * 28)  # whatever the number of layers


@partial(mx.compile, shapeless=True)
def gelu(x: mx.array) -> mx.array:
    """The tanh form, as a sigmoid."""
    return x * mx.sigmoid(1.595769122 * x * (1 + 0.044715 * x * x))


@dataclass(frozen=True)
class Positions:
    offset: int
    cos: mx.array
    """[length, 2, head_dim / 4], like `sin`: a stream for each half of a head."""
    sin: mx.array
    mask: mx.array | None

    def rotate(self, x: mx.array) -> mx.array:
        halves = x.reshape(*x.shape[:-1], 2, 2, -1)
        a, b = halves[..., 0, :], halves[..., 1, :]
        turned = mx.stack([a * self.cos - b * self.sin, a * self.sin + b * self.cos], axis=-2)
        return turned.reshape(x.shape).astype(x.dtype)


class LayerNorm:
    def __init__(self, weights: Weights, name: str) -> None:
        self.weight, self.bias = weights.vector(f"{name}.weight"), weights.vector(f"{name}.bias")
        self.eps = weights.folder.config.rms_norm_eps

    def __call__(self, x: mx.array) -> mx.array:
        return mx.fast.layer_norm(x, self.weight, self.bias, self.eps)


class Block:
    def __init__(self, weights: Weights, index: int) -> None:
        self.head_dim = weights.folder.config.head_dim
        self.input_layernorm, self.post_attention_layernorm = (
            LayerNorm(weights, in_layer(index, name)) for name in LAYER_NORMS
        )
        self.q_proj, self.k_proj, self.v_proj, self.o_proj, self.up_proj, self.down_proj = (
            weights.linear(in_layer(index, name)) for name in (*ATTENTION, UP, DOWN)
        )

    def __call__(self, x: mx.array, cache: KVCache, positions: Positions) -> mx.array:
        x = self.input_layernorm(x)  # each residual is the normalised input
        x = self.post_attention_layernorm(RESIDUAL_SCALE * x + self.attention(x, cache, positions))
        return RESIDUAL_SCALE * x + self.down_proj(gelu(self.up_proj(x)))

    def attention(self, x: mx.array, cache: KVCache, positions: Positions) -> mx.array:
        length = x.shape[1]
        queries, keys, values = (
            project(x).reshape(1, length, -1, self.head_dim).transpose(0, 2, 1, 3)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        keys, values = cache.update(positions.rotate(keys), values, positions.offset)
        attended = mx.fast.scaled_dot_product_attention(
            positions.rotate(queries), keys, values, scale=self.head_dim**-0.5, mask=positions.mask
        )
        return self.o_proj(attended.transpose(0, 2, 1, 3).reshape(1, length, -1))


class ChatGlm1:
    def __init__(self, weights: Weights, layers: int) -> None:
        self.blocks = [Block(weights, index) for index in range(layers)]
        self.final_norm = LayerNorm(weights, FINAL_NORM)
        self.frequencies = mx.array(weights.folder.config.rope.frequencies, mx.float32)
        self.markers = weights.folder.traits.suffix_ids

    def __call__(
        self, x: mx.array, caches: list[KVCache], offset: int, known: list[int]
    ) -> mx.array:
        """`known` is the sequence's tokens so far, which say where the prompt ends."""
        prompt_length, mask_position = chatglm1_prompt(known, self.markers)
        end = offset + x.shape[1]
        index = mx.arange(offset, end)
        answered = mx.maximum(index - prompt_length + 1, 0)
        streams = mx.stack([mx.where(answered > 0, mask_position, index), answered], axis=1)
        angles = streams[..., None] * self.frequencies
        visible = mx.arange(end) < mx.maximum(index + 1, prompt_length)[:, None]
        positions = Positions(
            offset, angles.cos(), angles.sin(), visible if len(index) > 1 else None
        )
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, cache, positions)
        return x
