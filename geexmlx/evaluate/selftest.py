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
    Cache,
    Choice,
    Choose,
    Logits,
    Result,
    Row,
    Sampling,
    Want,
)
from geexmlx.convert import convert
from geexmlx.convert.synthetic import write_byte_tokenizer, write_random_checkpoint
from geexmlx.store.folder import ModelFolder, open_folder
from geexmlx.store.tensors import DTYPES, Floats, read_safetensors, to_half

TOLERANCE = 0.075
"""Of the logits' RMS error, as a share of their spread."""

_SIZES = {
    "num_hidden_layers": 2, "hidden_size": 512, "intermediate_size": 320, "vocab_size": 384,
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
_LARGE_SCORES = "large attention scores, bfloat16"
_MODELS = {
    "int4, float16": (_LIKE_CODEGEEX2, "F16", 4),
    "int4, bfloat16": (_LIKE_QWEN2, "BF16", 4),
    "int8, float16": (_LIKE_QWEN2 | {"model_type": "llama"}, "F16", 8),
    "unquantised, bfloat16": (_LIKE_QWEN2, "BF16", 16),
    _LARGE_SCORES: (_LIKE_CODEGEEX2 | {"hidden_size": 128, "head_dim": 64}, "BF16", 16),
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
            if name == _LARGE_SCORES:
                _raise_scores(source, head_dim=64)
            convert(source, destination, bits=bits, plain_rounding=True)
            folders[name] = open_folder(destination)
        yield folders


def _raise_scores(checkpoint: Path, head_dim: int) -> None:
    """Adds 512 to every attention score, as the large biases of trained models do.

    That changes no exact result, and ruins one whose scores were rounded to 16 bits. It is done in
    a head's last channel, which RoPE leaves alone.
    """
    for name, tensor in read_safetensors(checkpoint / "model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:
            rows = np.memmap(tensor.path, DTYPES[tensor.dtype], "r+", tensor.offset, tensor.shape)
            value = np.array([64 if name.endswith("bias") else 0], np.float32)
            rows[head_dim - 1 :: head_dim] = to_half(value, tensor.dtype)
            rows.flush()


def expected_logits(folder: ModelFolder) -> Floats:
    backend = CpuBackend(folder, 1, kernels="scalar")
    return _logits(backend.run([Row(backend.new_cache(), _TOKENS, Logits(len(_TOKENS)))])[0])


def error_of(open_backend: Callable[[], Backend], expected: Floats) -> float:
    """The worst error over chunks, small batches, several rows in a step, and token by token."""
    logits: dict[int, Floats] = {}
    choices: list[tuple[int, Choice]] = []  # each with the position that it follows

    def step(*rows: Row) -> None:
        ends = [row.cache.length + len(row.tokens) for row in rows]
        for row, end, result in zip(rows, ends, backend.run(rows), strict=True):
            positions = range(end - row.outputs, end)
            for position, output in zip(positions, _checked(result), strict=True):
                if isinstance(output, Choice):
                    choices.append((position, output))
                else:
                    logits[position] = output

    with closing(open_backend()) as backend:
        first = backend.new_cache()
        step(_next_row(first, 20, None))
        second, third = first.fork(10), first.fork(3)
        first.truncate(16)
        step(_next_row(second, 30, Logits(30)), _choosing_row(first, 4), _choosing_row(third, 7))
        for count in (4, 2, 1):
            step(_next_row(second, count, Logits(count)))
        second.truncate(40)
        for _ in range(3):
            step(*(_choosing_row(cache, 1) for cache in (first, second, third)))
        for _ in range(3):
            step(_choosing_row(first, 1))

    errors = [np.sqrt(np.mean((row - expected[at]) ** 2)) for at, row in logits.items()]
    logprobs = expected - np.logaddexp.reduce(expected, axis=1, keepdims=True)
    for at, choice in choices:  # single values stray further than a mean does
        errors.append((logprobs[at].max() - logprobs[at, choice.token]) / 4)
        errors.append(abs(choice.logprob - logprobs[at, choice.token]) / 4)
    return float(max(errors) / expected.std())


def _next_row(cache: Cache, count: int, want: Want | None) -> Row:
    return Row(cache, _TOKENS[cache.length : cache.length + count], want)


def _choosing_row(cache: Cache, count: int) -> Row:
    return _next_row(cache, count, Choose(Sampling(), [UNSTEERED] * count))


def _checked(result: Result) -> list[Choice] | Floats:
    if isinstance(result, Exception):
        raise result
    return result


def _logits(result: Result) -> Floats:
    return np.asarray(_checked(result), np.float32)
