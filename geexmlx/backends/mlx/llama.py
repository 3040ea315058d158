"""The decoder of every family but the original ChatGLM-6B."""

import math
from collections.abc import Callable

import mlx.core as mx

from geexmlx.backends.mlx.attention import Span, attend, merge_heads, split_heads
from geexmlx.backends.mlx.mlp import load_mlp
from geexmlx.backends.mlx.precision import Mask, PreciseAttention
from geexmlx.backends.mlx.weights import Weights
from geexmlx.store.config import (
    FINAL_NORM,
    HEAD_NORMS,
    LAYER_NORMS,
    OUT,
    OUTPUT_NORMS,
    Config,
    Rope,
    in_layer,
)

Block = tuple[
    Callable[[mx.array], tuple[mx.array, mx.array]], Callable[[mx.array, mx.array], mx.array]
]


def rope_periods(rope: Rope, head_dim: int) -> mx.array:
    """An infinite period leaves a pair as it is. Rotating fewer channels would cost a copy."""
    still = [math.inf] * ((head_dim - rope.dims) // 2)
    return mx.array([1 / frequency for frequency in rope.frequencies] + still, mx.float32)


class RopePositions:
    def __init__(self, span: Span, periods: mx.array, config: Config) -> None:
        self.span = span
        self.mask: Mask = "causal" if span.count > 1 else None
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


class BeforeAttention:
    def __init__(self, weights: Weights, index: int) -> None:
        config = weights.folder.config
        self.head_dim, self.eps = config.head_dim, config.rms_norm_eps
        self.norm = weights.norm(in_layer(index, LAYER_NORMS[0]))
        self.project = weights.queries_keys_values(index)
        self.head_gains = None
        q_gain, k_gain = (weights.norm(in_layer(index, name)).weight for name in HEAD_NORMS)
        if q_gain is not None and k_gain is not None:
            gains = [q_gain] * config.num_attention_heads + [k_gain] * config.num_key_value_heads
            self.head_gains = mx.stack(gains)[:, None]
            mx.eval(self.head_gains)

    def __call__(self, x: mx.array) -> tuple[mx.array, mx.array]:
        """The heads of the queries and keys together, and those of the values."""
        turning, values = (split_heads(y, self.head_dim) for y in self.project(self.norm(x)))
        if self.head_gains is not None:
            turning = self.head_gains * mx.fast.rms_norm(turning, None, self.eps)
        return turning, values


class AfterAttention:
    def __init__(self, weights: Weights, index: int) -> None:
        self.o_proj = weights.linear(in_layer(index, OUT))
        self.mlp_norm = weights.norm(in_layer(index, LAYER_NORMS[1]))
        self.mlp = load_mlp(weights, index)
        self.attention_out_norm, self.mlp_out_norm = (
            weights.norm(in_layer(index, name)) for name in OUTPUT_NORMS
        )

    def __call__(self, x: mx.array, attended: mx.array) -> mx.array:
        x = x + self.attention_out_norm(self.o_proj(merge_heads(attended)))
        return x + self.mlp_out_norm(self.mlp(self.mlp_norm(x)))


class Llama:
    """MLX compiles a function for fixed shapes, and attention's change with every token. So what
    lies before and after attention is compiled, for the few sizes that short steps have."""

    def __init__(self, weights: Weights, layers: range) -> None:
        self.config = config = weights.folder.config
        self.periods = rope_periods(config.rope, config.head_dim)
        self.attention = PreciseAttention()
        self.blocks: list[Block] = [
            (BeforeAttention(weights, index), AfterAttention(weights, index)) for index in layers
        ]
        self.compiled_tokens = weights.tuning.compiled_tokens
        self.compiled = [(mx.compile(before), mx.compile(after)) for before, after in self.blocks]
        self.final_norm = weights.norm(FINAL_NORM)

    def __call__(self, x: mx.array, spans: list[Span]) -> mx.array:
        """Embeddings [1, tokens, hidden] through the layers."""
        rows = [RopePositions(span, self.periods, self.config) for span in spans]
        blocks = self.compiled if x.shape[1] <= self.compiled_tokens else self.blocks
        for slot, (before, after) in enumerate(blocks):
            turning, values = before(x)
            x = after(x, attend(slot, rows, turning, values, self.attention))
        return x
