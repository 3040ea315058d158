"""The publishers' own outputs and the evaluation data, which live outside the repository."""

import json
from pathlib import Path

import pytest
from safetensors.numpy import load_file

SHARED = Path(__file__).resolve().parents[3] / "shared"


def shared(*parts):
    path = SHARED.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"the reference data in ../shared/{parts[0]} is absent")
    return path


def checkpoint(name):
    return shared("reference", "checkpoints", name)


def expected(name):
    return load_file(checkpoint(name) / "expected.safetensors")


def read_json(*parts):
    return json.loads(shared("reference", *parts).read_text(encoding="utf-8"))
