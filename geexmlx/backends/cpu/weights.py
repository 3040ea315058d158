"""Hands a model folder to the C decoder as views of the mapped file. No matrix is copied."""

import mmap
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from geexmlx.backends.cpu import _native
from geexmlx.store.config import ATTENTION, EMBEDDING, FINAL_NORM, LAYER_NORMS, MLP, in_layer
from geexmlx.store.folder import ModelFolder
from geexmlx.store.tensors import Floats, Tensor


def build_decoder(
    folder: ModelFolder, layers: range, resident: int, kernels: str, threads: int
) -> _native.Decoder:
    config = folder.config

    @cache
    def mapped(path: Path) -> memoryview:
        with path.open("rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))

    def view(tensor: Tensor | None) -> memoryview | None:
        if tensor is None:
            return None
        return mapped(tensor.path)[tensor.offset : tensor.offset + tensor.nbytes]

    def vector(name: str) -> Floats | None:
        return folder.vectors[name].floats() if name in folder.vectors else None

    def norm(name: str) -> tuple[Floats | None, ...]:
        return vector(f"{name}.weight"), vector(f"{name}.bias")

    def linear(name: str) -> tuple[Any, ...] | None:
        if (m := folder.matrices.get(name)) is None:
            return None
        views = view(m.weight), view(m.scales), view(m.biases)
        return *views, vector(f"{name}.bias"), m.bits, m.group_size, m.dtype == "BF16"

    def layer(index: int) -> tuple[Any, ...]:
        norms = (norm(in_layer(index, name)) for name in LAYER_NORMS)
        return *norms, *(linear(in_layer(index, name)) for name in ATTENTION + MLP)

    sizes = (
        len(layers), config.hidden_size, config.intermediate_size, config.num_attention_heads,
        config.num_key_value_heads, config.head_dim, config.vocab_size, config.rope.dims,
        config.rope.traditional, config.architecture.decoder == "chatglm1",
        config.tie_word_embeddings, resident, config.rms_norm_eps,
    )  # fmt: skip
    weights = (
        np.array(config.rope.frequencies, np.float32),
        linear(EMBEDDING),
        [layer(index) for index in layers],
        norm(FINAL_NORM),
        linear(config.head),
    )
    return _native.Decoder(sizes, weights, kernels, threads)
