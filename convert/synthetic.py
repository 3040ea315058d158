"""Checkpoints of random weights in a publisher's layout, for self-tests and benchmarks."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from geexmlx.convert.families.layouts import image_rows, locate_modules, translate_config
from geexmlx.convert.families.vocabulary import bpe_json
from geexmlx.store.config import OUT, parse_config
from geexmlx.store.fields import Fields
from geexmlx.store.tensors import SafetensorsWriter, to_half

_POOL = 1 << 22


def tensor_shapes(settings: Mapping[str, Any], family: str) -> dict[str, tuple[int, ...]]:
    """What the publisher would save for the `config.json` in `settings`."""
    fields = Fields(settings, "config.json")
    config = parse_config(Fields(translate_config(fields, family), fields.origin))
    origins = locate_modules(config, family, image_rows(fields))
    shapes: dict[str, tuple[int, ...]] = {}
    for name, (_, columns) in config.matrices():
        for module in origins[name].modules:
            shapes[f"{module}.weight"] = (origins[name].total_rows, columns)
    for name, _ in config.vectors():
        module, _, kind = name.rpartition(".")
        if not (name.endswith(f"{OUT}.bias") and "self_attention" in origins[module].module):
            shapes[f"{origins[module].module}.{kind}"] = (origins[module].total_rows,)
    return shapes


def write_random_checkpoint(
    folder: Path, settings: Mapping[str, Any], family: str, dtype: str, seed: int = 0
) -> None:
    """Weights and config. Scaled so that activations stay near 1 at any size and depth."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(settings))
    shapes = tensor_shapes(settings, family)
    random = np.random.default_rng(seed)
    with (folder / "model.safetensors").open("wb") as file:
        writer = SafetensorsWriter(file, {name: (dtype, shape) for name, shape in shapes.items()})
        for name, shape in shapes.items():
            size = math.prod(shape)
            values = random.standard_normal(min(size, _POOL), np.float32)
            if len(shape) == 2:
                values *= shape[1] ** -0.5
            else:
                values = 0.2 * values + name.endswith("weight")
            pool = to_half(values, dtype)
            for start in range(0, size, _POOL):  # drawing billions of numbers would take minutes
                writer.append(name, np.roll(pool, start // _POOL * 7919)[: size - start])


def write_byte_tokenizer(folder: Path) -> None:
    """A tokenizer of the 256 bytes and an end token."""
    ranks = {bytes([value]): value for value in range(256)}
    (folder / "tokenizer.json").write_bytes(bpe_json(ranks, {"<|endoftext|>": 256}))
