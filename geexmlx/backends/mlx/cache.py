"""The KV cache of one layer: grown in steps, written in place."""

import mlx.core as mx

STEP = 256


class KVCache:
    """The caller keeps the offset, so rolling back touches no array."""

    def __init__(self, kv_heads: int, head_dim: int, dtype: mx.Dtype) -> None:
        self.keys = mx.zeros((1, kv_heads, 0, head_dim), dtype)
        self.values = mx.zeros((1, kv_heads, 0, head_dim), dtype)

    def update(self, keys: mx.array, values: mx.array, offset: int) -> tuple[mx.array, mx.array]:
        """Stores new positions and returns all so far. Keeping the result would force a copy."""
        end = offset + keys.shape[2]
        if end > self.keys.shape[2]:
            self.keys, self.values = (
                _resized(old, offset, end) for old in (self.keys, self.values)
            )
        self.keys[:, :, offset:end] = keys
        self.values[:, :, offset:end] = values
        return self.keys[:, :, :end], self.values[:, :, :end]

    def copy_from(self, other: "KVCache", length: int) -> None:
        self.keys, self.values = (
            _resized(old, length, length + 1) for old in (other.keys, other.values)
        )


def _resized(old: mx.array, keep: int, needed: int) -> mx.array:
    batch, heads, _, dim = old.shape
    spare = mx.zeros((batch, heads, -(-needed // STEP) * STEP - keep, dim), old.dtype)
    return mx.concatenate([old[:, :, :keep], spare], axis=2) if keep else spare
