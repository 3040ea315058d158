"""One decoder layer in float32 NumPy, so that calibration can watch what each matrix is given."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from geexmlx.store.config import DOWN, GATE, LAYER_NORMS, OUT, UP, Config, K, Q, Rope, V
from geexmlx.store.tensors import Floats

SHARED_INPUTS = ((Q, K, V), (OUT,), (GATE, UP), (DOWN,))

Watcher = Callable[[str, Floats], None]
"""Called with the first matrix of each of SHARED_INPUTS, and its input [tokens, in]."""


@dataclass(frozen=True)
class FloatLayer:
    config: Config
    matrices: dict[str, Floats]
    vectors: dict[str, Floats]
    """Both by their names within the layer."""

    def __call__(self, x: Floats, watch: Watcher = lambda name, inputs: None) -> Floats:
        """`x` is [windows, length, hidden]."""
        windows, length, hidden = x.shape
        x = x.reshape(-1, hidden)
        first_norm, second_norm = (self.vectors[f"{name}.weight"] for name in LAYER_NORMS)

        watch(Q, normed := rms_norm(x, first_norm, self.config))
        q, k, v = (self._linear(name, normed).reshape(windows, length, -1) for name in (Q, K, V))
        watch(OUT, attended := np.concatenate(list(map(self._attend, q, k, v))))
        x = x + self._linear(OUT, attended)

        watch(GATE, normed := rms_norm(x, second_norm, self.config))
        gated = self._linear(GATE, normed)
        gated /= 1 + np.exp(-gated)
        gated *= self._linear(UP, normed)
        watch(DOWN, gated)
        return (x + self._linear(DOWN, gated)).reshape(windows, length, hidden)

    def _linear(self, name: str, x: Floats) -> Floats:
        y = x @ self.matrices[name].T
        if name in self.config.biased:
            y += self.vectors[f"{name}.bias"]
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


def rms_norm(x: Floats, weight: Floats, config: Config) -> Floats:
    normed: Floats = x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + config.rms_norm_eps)
    return normed * weight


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
