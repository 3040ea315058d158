"""One decoder layer in float32 NumPy, so that rounding can watch what each matrix is given."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from geexmlx.convert.readers.weights import SourceWeights
from geexmlx.store.config import (
    DOWN,
    EMBEDDING,
    GATE,
    LAYER_NORMS,
    OUT,
    UP,
    K,
    Q,
    Rope,
    V,
    in_layer,
)
from geexmlx.store.tensors import Floats

Tokens = NDArray[np.int64]
"""[windows, length]"""
Multiply = Callable[[str, Floats], Floats]
"""Given a matrix's name and its input [tokens, in], returns the product [tokens, out]."""


def embed(source: SourceWeights, tokens: Tokens) -> Floats:
    ids, places = np.unique(tokens, return_inverse=True)
    rows = np.concatenate([source.rows(EMBEDDING, token, token + 1) for token in ids.tolist()])
    return rows[places.reshape(tokens.shape)]


def normalise(source: SourceWeights, name: str, x: Floats) -> Floats:
    mean_square = np.mean(x * x, axis=-1, keepdims=True)
    normed: Floats = x / np.sqrt(mean_square + source.config.rms_norm_eps)
    return normed * source.vector(f"{name}.weight")


class FloatLayer:
    def __init__(self, source: SourceWeights, index: int, multiply: Multiply) -> None:
        self.config = source.config
        self._source = source
        self._stem = in_layer(index, "")
        self._multiply = multiply

    def __call__(self, x: Floats) -> Floats:
        """`x` is [windows, length, hidden]."""
        windows, length, hidden = x.shape
        x = x.reshape(-1, hidden)
        normed = self._norm(LAYER_NORMS[0], x)
        q, k, v = (self._linear(name, normed).reshape(windows, length, -1) for name in (Q, K, V))
        x = x + self._linear(OUT, np.concatenate(list(map(self._attend, q, k, v))))

        normed = self._norm(LAYER_NORMS[1], x)
        gated = self._linear(GATE, normed)
        gated /= 1 + np.exp(-gated)
        gated *= self._linear(UP, normed)
        return (x + self._linear(DOWN, gated)).reshape(windows, length, hidden)

    def _norm(self, name: str, x: Floats) -> Floats:
        return normalise(self._source, self._stem + name, x)

    def _linear(self, name: str, x: Floats) -> Floats:
        y = self._multiply(self._stem + name, x)
        if name in self.config.biased:
            y += self._source.vector(f"{self._stem}{name}.bias")
        return y

    def _attend(self, q: Floats, k: Floats, v: Floats) -> Floats:
        length, config = len(q), self.config
        split = (length, config.num_key_value_heads, -1, config.head_dim)
        q, k, v = (x.reshape(split).transpose(1, 2, 0, 3) for x in (q, k, v))
        q = _rotate(q, config.rope) * np.float32(config.head_dim**-0.5)
        scores = q @ _rotate(k, config.rope).swapaxes(-1, -2)
        scores += np.triu(np.full((length, length), -np.inf, np.float32), 1)
        scores -= scores.max(axis=-1, keepdims=True)
        np.exp(scores, out=scores)
        attended: Floats = scores @ v / scores.sum(axis=-1, keepdims=True)
        return attended.transpose(2, 0, 1, 3).reshape(length, -1)


def _rotate(x: Floats, rope: Rope) -> Floats:
    angles = np.outer(np.arange(x.shape[-2]), rope.frequencies)
    cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    pairs = np.arange(rope.dims // 2)
    channels = (2 * pairs, 2 * pairs + 1) if rope.traditional else (pairs, pairs + len(pairs))
    first, second = ((..., index) for index in channels)
    turned = x.copy()
    turned[first] = x[first] * cos - x[second] * sin
    turned[second] = x[first] * sin + x[second] * cos
    return turned
