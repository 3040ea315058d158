"""Choosing tokens inside the graph, so that the host need not wait for the logits."""

from typing import Any, cast

import mlx.core as mx
import numpy as np

from geexmlx.backends.protocol import Mask, Sampling


def choose(
    logits: mx.array, sampling: Sampling, masks: list[Mask | None], position: int
) -> tuple[mx.array, mx.array]:
    """The tokens [rows] for positions from `position`, and their log-probabilities."""
    logits = logits.astype(mx.float32)
    if any(mask is not None for mask in masks):
        allowed = [np.ones(logits.shape[1], bool) if mask is None else mask for mask in masks]
        logits = mx.where(mx.array(cast(Any, np.stack(allowed))), logits, -mx.inf)

    if sampling.temperature > 1e-6:
        draws = mx.array([[sampling.draw(position + row)] for row in range(len(masks))])
        tokens = _sample(logits, sampling, draws)
    else:
        tokens = mx.argmax(logits, axis=-1, keepdims=True)
    logprobs = mx.take_along_axis(logits, tokens, -1) - mx.logsumexp(logits, -1, keepdims=True)
    return tokens.reshape(-1), logprobs.reshape(-1)


def _sample(logits: mx.array, sampling: Sampling, draws: mx.array) -> mx.array:
    """The same steps as the C sampler's, so that one seed means the same on every backend."""
    order = None
    if sampling.top_k or sampling.top_p < 1:
        order = mx.argsort(-logits, axis=-1)[:, : sampling.top_k or None]
        logits = mx.take_along_axis(logits, order, -1)
    weights = mx.softmax(logits / sampling.temperature, axis=-1)
    if sampling.top_p < 1:
        weights = mx.where(mx.cumsum(weights, -1, inclusive=False) < sampling.top_p, weights, 0)

    # A parallel sum is not quite monotonic, so a token of no weight is ruled out explicitly.
    reached = mx.where(weights > 0, mx.cumsum(weights, -1), 0)
    past_draw = reached >= draws * reached.max(axis=-1, keepdims=True)
    count = weights.shape[1]
    index = mx.where(past_draw, mx.arange(count), count - 1).min(axis=-1, keepdims=True)
    return index.astype(mx.uint32) if order is None else mx.take_along_axis(order, index, -1)
