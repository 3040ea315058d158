"""Holds a backend to the scalar C decoder, on small models that are generated on the spot."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from geexmlx.backends.cpu.backend import CpuBackend
from geexmlx.backends.protocol import (
    UNSTEERED,
    Backend,
    Choice,
    Choose,
    Logits,
    Result,
    Row,
    Sampling,
)
from geexmlx.convert import convert
from geexmlx.convert.synthetic import write_byte_tokenizer, write_random_checkpoint
from geexmlx.store.folder import ModelFolder, open_folder
from geexmlx.store.tensors import Floats

TOLERANCE = 0.075
"""Of the logits' RMS error, as a share of their spread."""

_SIZES = {
    "num_hidden_layers": 2, "hidden_size": 512, "intermediate_size": 704, "vocab_size": 384,
    "rms_norm_eps": 1e-5, "eos_token_id": 256,
}  # fmt: skip
_LIKE_CODEGEEX2 = {
    "model_type": "llama", "num_attention_heads": 16, "num_key_value_heads": 1, "head_dim": 128,
    "attention_bias": True, "rope_traditional": True, "rope_theta": 1e8,
    "rope_scaling": {"rope_type": "proportional", "partial_rotary_factor": 0.5},
}  # fmt: skip
_LIKE_QWEN2 = {
    "model_type": "qwen2", "num_attention_heads": 8, "num_key_value_heads": 2,
    "tie_word_embeddings": True,
}  # fmt: skip
_MODELS = {
    "int4, float16": (_LIKE_CODEGEEX2, "F16", 4),
    "int4, bfloat16": (_LIKE_QWEN2, "BF16", 4),
    "int8, float16": (_LIKE_QWEN2 | {"model_type": "llama"}, "F16", 8),
    "unquantised, bfloat16": (_LIKE_QWEN2, "BF16", 16),
}
_TOKENS = [(7 * index * index + 3) % 256 for index in range(48)]


@contextmanager
def generated_models() -> Iterator[dict[str, ModelFolder]]:
    with tempfile.TemporaryDirectory(prefix="geex-doctor-") as root:
        folders = {}
        for index, (name, (shape, dtype, bits)) in enumerate(_MODELS.items()):
            source, destination = Path(root, f"source{index}"), Path(root, f"model{index}")
            write_random_checkpoint(source, _SIZES | shape, str(shape["model_type"]), dtype, index)
            write_byte_tokenizer(source)
            convert(source, destination, bits=bits, plain_rounding=True)
            folders[name] = open_folder(destination)
        yield folders


def expected_logits(folder: ModelFolder) -> Floats:
    backend = CpuBackend(folder, 1, kernels="scalar")
    return _logits(backend.run([Row(backend.new_cache(), _TOKENS, Logits(len(_TOKENS)))])[0])


def error_of(open_backend: Callable[[], Backend], expected: Floats) -> float:
    """The worst error over chunks, small batches, two rows in a step, and token by token."""
    with closing(open_backend()) as backend:
        cache = backend.new_cache()
        backend.run([Row(cache, _TOKENS[:20])])
        twin = cache.fork(10)
        cache.truncate(16)
        choosing = Row(cache, _TOKENS[16:20], Choose(Sampling(), [UNSTEERED] * 4))
        first, *chosen = backend.run([Row(twin, _TOKENS[10:40], Logits(30)), choosing])
        logits = [first]
        for start, end in ((40, 44), (44, 46), (46, 47)):
            logits += backend.run([Row(twin, _TOKENS[start:end], Logits(end - start))])
        for token in _TOKENS[20:24]:
            chosen += backend.run([Row(cache, [token], Choose(Sampling()))])

    errors = np.concatenate([_logits(result) for result in logits]) - expected[10:47]
    tokens = [choice.token for result in chosen for choice in _checked(result)]
    rows = expected[16:24]
    regret = rows.max(axis=1) - rows[np.arange(len(rows)), tokens]
    worst = max(np.sqrt(np.mean(errors**2, axis=1)).max(), regret.max() / 4)
    return float(worst / expected.std())


def _checked(result: Result) -> list[Choice] | Floats:
    if isinstance(result, Exception):
        raise result
    return result


def _logits(result: Result) -> Floats:
    return np.asarray(_checked(result), np.float32)
