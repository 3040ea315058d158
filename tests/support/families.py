"""Tiny checkpoints whose logits were recorded from transformers, by data/families/record.py.

A fixture holds the config and the tensors' shapes as transformers saved them. The weights are drawn
again from their names, which keeps it small.
"""

import json
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

FOLDER = Path(__file__).parent.parent / "data" / "families"
NAMES = sorted(path.stem for path in FOLDER.glob("*.json"))
IDS = np.random.RandomState(0).randint(3, 600, 300).tolist()
POSITIONS = [*range(6), *range(20, 300, 31), 298, 299]


def draw(name, shape):
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if len(shape) == 1:
        return (0.3 * values + name.endswith("weight")).astype(np.float16)
    sharpness = 4 if name.endswith("mlp.gate.weight") else 1  # so that routers are seldom torn
    return (values * sharpness * shape[-1] ** -0.5).astype(np.float16)


def write_weights(folder, name):
    fixture = json.loads((FOLDER / f"{name}.json").read_text())
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(fixture["config"]))
    tensors = {key: draw(key, shape) for key, shape in fixture["shapes"].items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def expected_logits(name):
    """At POSITIONS of IDS."""
    return np.load(FOLDER / f"{name}.npy").astype(np.float32)
