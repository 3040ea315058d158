"""Attention with large scores, under each GPU's rules for what it fuses."""

import numpy as np
import pytest

mx = pytest.importorskip("mlx.core", reason="MLX is not installed")

from geexmlx.backends.mlx.precision import PreciseAttention  # noqa: E402

HEADS, KV_HEADS, HEAD_DIM, EARLIER = 32, 2, 128, 20
FUSES = {  # by the number of queries, and whether the mask is an array; as in MLX 0.32's source
    "metal": lambda count, is_array: count > 8 or count * HEADS // KV_HEADS <= 32,
    "cuda": lambda count, is_array: count < 4 and not is_array,
}


def imitate(monkeypatch, device):
    """Returns a list that gains the size of each fused call. An unfused one keeps its type."""
    real, fused = mx.fast.scaled_dot_product_attention, []

    def attention(q, k, v, *, scale, mask, force_fused=False):
        if not FUSES[device](q.shape[2], isinstance(mask, mx.array)):
            if force_fused:
                raise ValueError("no fused kernel is available")
            return real(q, k, v, scale=scale, mask=mask)
        fused.append(q.shape[2])
        wide = (x.astype(mx.float32) for x in (q, k, v))
        return real(*wide, scale=scale, mask=mask).astype(q.dtype)

    monkeypatch.setattr(mx.fast, "scaled_dot_product_attention", attention)
    return fused


def heads_with_large_scores(count):
    """One channel adds about 360 to every score, which changes no exact result."""
    random, keys = np.random.default_rng(count), EARLIER + count
    shapes = ((HEADS, count), (KV_HEADS, keys), (KV_HEADS, keys))
    q, k, v = (random.standard_normal((1, *shape, HEAD_DIM), np.float32) for shape in shapes)
    q[..., 0] = k[..., 0] = 64
    return [mx.array(x).astype(mx.bfloat16) for x in (q, k, v)]


def error_of(output, heads, visible):
    q, k, v, output = (np.array(x.astype(mx.float32), float) for x in (*heads, output))
    k, v = (x.repeat(HEADS // KV_HEADS, axis=1) for x in (k, v))
    scores = np.where(visible, q @ k.swapaxes(2, 3) / HEAD_DIM**0.5, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    exact = weights / weights.sum(-1, keepdims=True) @ v
    return (output - exact).std() / exact.std()


@pytest.mark.parametrize("device", [*FUSES, "this one"])
@pytest.mark.parametrize("window", [None, 9])
@pytest.mark.parametrize("count", [1, 3, 4, 7, 9, 131])
def test_large_scores_are_not_rounded(monkeypatch, device, window, count):
    if device in FUSES:
        imitate(monkeypatch, device)
    heads = heads_with_large_scores(count)
    behind = np.arange(EARLIER, EARLIER + count)[:, None] - np.arange(EARLIER + count)
    visible = (behind >= 0) & (behind < (window or np.inf))
    parts = PreciseAttention()(*heads, mx.array(visible) if window else "causal")
    output = mx.concatenate(parts, axis=2)
    assert output.dtype == mx.bfloat16 and error_of(output, heads, visible) < 0.01


def test_mlx_alone_would_round_them():
    heads, visible = heads_with_large_scores(4), np.tri(4, EARLIER + 4, EARLIER, dtype=bool)
    output = mx.fast.scaled_dot_product_attention(
        *heads, scale=HEAD_DIM**-0.5, mask="causal", stream=mx.cpu
    )
    assert error_of(output, heads, visible) > 0.2


@pytest.mark.parametrize(
    ("device", "count", "slices"),
    [("metal", 7, [2, 2, 2, 1]), ("metal", 9, [9]), ("cuda", 7, [3, 3, 1]), ("cuda", 9, [])],
)
def test_a_draft_stays_in_fused_kernels(monkeypatch, device, count, slices):
    fused, attention = imitate(monkeypatch, device), PreciseAttention()
    for _ in range(2):  # the first call also finds the size
        fused.clear()
        attention(*heads_with_large_scores(count), "causal")
    assert fused == slices
