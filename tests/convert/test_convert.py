"""Each kind of checkpoint gives the model that it holds."""

import functools
import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import checkpoints, numpy_models
from support.checkpoints import edit_json, edit_tensors
from support.numpy_models import rms

import geexmlx
from geexmlx.convert import convert
from geexmlx.convert.quantize.rounding import Format, round_to_nearest
from geexmlx.library.install import open_model

DENSE = "transformer.encoder.layers.1.self_attention.dense"
QKV = "transformer.encoder.layers.0.self_attention.query_key_value"
IDS = list(range(5, 45))


@pytest.fixture
def converted(converted):
    """With the default rounding, as these tests compare it with conversions of their own."""
    return functools.partial(converted, plain_rounding=False)


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def logits(folder, ids=IDS):
    with geexmlx.load(folder, backend="cpu") as model:
        return model.logits(ids)


@pytest.mark.parametrize(
    ("suffix", "change"),
    [
        ("safetensors", lambda t: t),
        ("bin", lambda t: t),
        ("bin", lambda t: t.astype(np.float32)),
        ("bin", np.asfortranarray),
    ],
)
@pytest.mark.parametrize("has_index", [True, False])
def test_every_container_gives_the_same_model(
    source, converted, tmp_path, suffix, change, has_index
):
    checkpoints.shard(source, suffix, change)
    if not has_index:
        next(source.glob("*.index.json")).unlink()
    convert(source, tmp_path / "model")
    assert weights(tmp_path / "model") == weights(converted("codegeex2"))


def test_a_single_pickle_of_a_later_protocol(source, converted, tmp_path):
    checkpoints.save_pickled(
        source / "pytorch_model.bin", load_file(source / "model.safetensors"), 4
    )
    (source / "model.safetensors").unlink()
    convert(source, tmp_path / "model")
    assert weights(tmp_path / "model") == weights(converted("codegeex2"))


@pytest.mark.parametrize("bits", [4, 8])
def test_rounding_is_mlxs(bits):
    mx = pytest.importorskip("mlx.core")
    values = np.random.default_rng(0).standard_normal((64, 256), np.float32)
    values[0], values[1] = 0, 0.25
    ours = round_to_nearest(values, Format(bits, 64, "F16")).values()
    theirs = np.array(mx.dequantize(*mx.quantize(mx.array(values), 64, bits), 64, bits))
    assert rms(ours - values) == pytest.approx(rms(theirs - values), rel=0.02)
    assert np.array_equal(ours[:2], values[:2]) or np.abs(ours[:2] - values[:2]).max() < 1e-3


@pytest.mark.parametrize("family", checkpoints.FAMILIES)
def test_the_folder_records_its_format_and_family(converted, family):
    own = json.loads((converted(family) / "config.json").read_text())["geexmlx"]
    assert (own["format"], own["family"]) == (1, family)
    assert own["stop_ids"]


def test_progress_runs_from_nothing_to_all(source, tmp_path):
    seen = []
    convert(
        source, tmp_path / "model", progress=lambda task, done, total: seen.append(done / total)
    )
    assert seen == sorted(seen) and (seen[0], seen[-1]) == (0, 1) and len(seen) > 10


def test_a_fine_tune_that_hides_its_family_needs_the_flag(generated, tmp_path):
    source = shutil.copytree(generated("chatglm3"), tmp_path / "tuned")
    edit_json(source / "config.json", rope_ratio=7)
    with pytest.raises(geexmlx.ModelError, match="--family"):
        convert(source, tmp_path / "model")
    convert(source, tmp_path / "model", family="chatglm3", bits=16)
    assert (
        rms(logits(tmp_path / "model") - numpy_models.checkpoint_logits(source, "chatglm3", IDS))
        < 0.01
    )


def test_old_chatglm1_loses_its_image_rows(generated, converted, tmp_path):
    source, name = (
        shutil.copytree(generated("chatglm1"), tmp_path / "old"),
        "transformer.word_embeddings.weight",
    )
    edit_tensors(
        source,
        lambda t: t.update({name: np.pad(t[name], ((20_000, 0), (0, 0)), constant_values=1)}),
    )
    edit_json(source / "config.json", vocab_size=20_900, bos_token_id=20_404, eos_token_id=20_405)
    convert(source, tmp_path / "model")
    assert weights(tmp_path / "model") == weights(converted("chatglm1"))
    assert open_model(tmp_path / "model").traits.stop_ids == (405,)


@pytest.mark.parametrize("bits", [4, 8])
def test_the_publishers_integers_convert_exactly(source, tmp_path, bits):
    exact = {}

    def quantise(tensors):
        for name in [n for n, t in tensors.items() if ".layers." in n and t.ndim == 2]:
            scale = np.abs(tensors[name]).max(axis=1) / (2 ** (bits - 1) - 1)
            codes = np.rint(tensors[name] / scale[:, None]).astype(np.int8)
            exact[name] = codes * scale[:, None].astype(float)
            tensors[name] = codes if bits == 8 else codes[:, 0::2] << 4 | codes[:, 1::2] & 15
            tensors[f"{name}_scale"] = scale

    edit_tensors(source, quantise)
    edit_json(source / "config.json", quantization_bit=bits)
    convert(source, tmp_path / "model")
    config, ours = numpy_models.dequantised(tmp_path / "model")
    assert config["quantization"]["bits"] == bits
    assert np.array_equal(ours["model.layers.1.self_attn.o_proj.weight"], exact[f"{DENSE}.weight"])
    assert np.array_equal(
        ours["model.layers.0.self_attn.v_proj.weight"], exact[f"{QKV}.weight"][-128:]
    )
