import errno
import functools
import json
import os
import pickle
import shutil
import zipfile
from collections import namedtuple

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import checkpoints, numpy_models
from support.checkpoints import edit_json, edit_tensors
from support.numpy_models import rms

import geexmlx
from geexmlx.convert import convert
from geexmlx.convert.quantize.rounding import Format, round_to_nearest
from geexmlx.library.install import open_model
from geexmlx.store.tensors import SafetensorsWriter

DENSE = "transformer.encoder.layers.1.self_attention.dense"
QKV = "transformer.encoder.layers.0.self_attention.query_key_value"
IDS = list(range(5, 45))


@pytest.fixture
def converted(converted):
    """With the default rounding, as these tests compare it with conversions of their own."""
    return functools.partial(converted, plain_rounding=False)


@pytest.fixture
def source(generated, tmp_path):
    return shutil.copytree(generated("codegeex2"), tmp_path / "source")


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


def write_adapter(folder, tensors, **config):
    folder.mkdir()
    (folder / "adapter_config.json").write_text(
        json.dumps({"peft_type": "LORA", "lora_alpha": 8} | config)
    )
    save_file(
        {f"base_model.model.{k}": v for k, v in tensors.items()},
        folder / "adapter_model.safetensors",
    )
    return folder


def low_rank(module, rows, columns, rank):
    random = np.random.default_rng(rank)
    shapes = {"A": (rank, columns), "B": (rows, rank)}
    return {
        f"{module}.lora_{side}.weight": 0.1 * random.standard_normal(s, np.float32)
        for side, s in shapes.items()
    }


@pytest.mark.parametrize(
    ("config", "scales"),
    [
        ({}, (8 / 4, 8 / 16)),
        ({"use_rslora": True}, (8 / 2, 8 / 4)),
        (
            {"rank_pattern": {"dense": 16}, "alpha_pattern": {r"layers\.1\..*dense": 32}},
            (8 / 4, 32 / 16),
        ),
    ],
)
def test_an_adapter_is_merged(source, tmp_path, config, scales):
    halves = low_rank(QKV, 512, 128, 4) | low_rank(DENSE, 128, 256, 16)
    convert(
        source, tmp_path / "model", bits=16, lora=write_adapter(tmp_path / "lora", halves, **config)
    )

    def merge(tensors):
        for module, scale in zip((QKV, DENSE), scales, strict=True):
            update = halves[f"{module}.lora_B.weight"] @ halves[f"{module}.lora_A.weight"]
            tensors[f"{module}.weight"] = tensors[f"{module}.weight"] + scale * update

    edit_tensors(source, merge)
    assert (
        rms(logits(tmp_path / "model") - numpy_models.checkpoint_logits(source, "codegeex2", IDS))
        < 0.01
    )


def test_an_adapter_may_grow_the_vocabulary_and_bring_its_tokenizer(generated, tmp_path):
    table = np.random.default_rng(0).standard_normal((700, 128), np.float32)
    adapter = write_adapter(
        tmp_path / "lora", {"model.embed_tokens.weight": table, "lm_head.weight": -table}
    )
    shutil.copy(generated("chatglm2") / "tokenizer.model", adapter)
    convert(generated("llama"), tmp_path / "model", bits=16, lora=adapter)
    assert np.allclose(
        numpy_models.dequantised(tmp_path / "model")[1]["lm_head.weight"], -table, atol=2e-3
    )
    with geexmlx.load(tmp_path / "model", backend="cpu") as model:
        assert model.tokenizer.codec.size == 700 == model.logits([699]).shape[1]


@pytest.mark.parametrize(
    ("tensors", "config", "message"),
    [
        (low_rank("model.layers.0.self_attn.q_proj", 128, 128, 4), {}, "another base"),
        (low_rank(DENSE, 128, 999, 4), {}, "another base"),
        (
            low_rank(DENSE, 128, 256, 4),
            {"base_model_name_or_path": "a/chatglm3"},
            "another base",
        ),
        (low_rank(DENSE, 128, 256, 4), {"use_dora": True}, "use_dora"),
        (low_rank(DENSE, 128, 256, 4), {"peft_type": "PREFIX_TUNING"}, "peft_type"),
        (low_rank(DENSE, 128, 256, 4), {"init_lora_weights": "pissa"}, "init_lora_weights"),
        ({f"{DENSE}.lora_A.weight": np.ones((4, 256), np.float32)}, {}, "do not fit"),
        ({"embed.lora_embedding_A": np.ones((4, 256), np.float32)}, {}, "cannot merge"),
    ],
)
def test_an_adapter_that_cannot_be_merged_is_refused(source, tmp_path, tensors, config, message):
    with pytest.raises(geexmlx.ModelError, match=message):
        convert(
            source, tmp_path / "model", lora=write_adapter(tmp_path / "lora", tensors, **config)
        )


@pytest.mark.parametrize("family", ["codegeex2", "qwen2"])
def test_calibration_lowers_the_loss_and_reports_it(generated, converted, tmp_path, caplog, family):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "sample.py").write_text(checkpoints.CORPUS)
    with caplog.at_level("INFO", "geexmlx"):
        convert(generated(family), tmp_path / "model", calibrate=tmp_path / "code")
    with geexmlx.load(converted(family, 16), backend="cpu") as model:
        ids = model.tokenizer.encode(checkpoints.CORPUS)[500:756]

    def divergence(folder):
        p, q = (
            numpy_models.llama(*numpy_models.dequantised(f), ids)
            for f in (converted(family, 16), folder)
        )
        p, q = (x - np.log(np.exp(x).sum(-1, keepdims=True)) for x in (p, q))
        return (np.exp(p) * (p - q)).sum(-1).mean()

    _, reported, reported_plain = caplog.records[-1].args
    convert(generated(family), tmp_path / "plain", plain_rounding=True)
    assert divergence(tmp_path / "model") < 0.6 * divergence(tmp_path / "plain")
    assert reported == pytest.approx(divergence(tmp_path / "model"), rel=0.35)
    assert reported_plain == pytest.approx(divergence(tmp_path / "plain"), rel=0.35)


def cut(path):
    os.truncate(path, path.stat().st_size - 3000)


def sharded(suffix, damage):
    def apply(folder):
        checkpoints.shard(folder, suffix)
        damage(next(folder.glob(f"*00002-of*.{suffix}")))

    return apply


def config_with(**changes):
    return lambda folder: edit_json(folder / "config.json", **changes)


POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
FAULTS = {
    "00002-of-00002.bin is missing": sharded("bin", os.remove),
    "00002-of-00002.safetensors is missing": sharded("safetensors", os.remove),
    "00002.bin is damaged: it is cut short": sharded("bin", cut),
    "00002.safetensors is damaged: it is cut short": sharded("safetensors", cut),
    "bin is a Git LFS pointer": sharded("bin", lambda path: path.write_text(POINTER)),
    "tokenizer.model is a Git LFS pointer": lambda f: (f / "tokenizer.model").write_text(POINTER),
    "tokenizer.model is missing": lambda folder: (folder / "tokenizer.model").unlink(),
    r"has shape \[512, 128\], and the config implies \[384, 128\]": config_with(
        multi_query_group_num=1
    ),
    "'mamba' is not supported": config_with(model_type="mamba"),
    "`add_bias_linear` is true": config_with(add_bias_linear=True),
    "`pre_seq_len` is 128": config_with(pre_seq_len=128),
    "`hidden_size` is": config_with(hidden_size="big"),
    "more than the 1 layers": config_with(num_layers=1),
    "has no tensor": config_with(num_layers=3),
    "not valid JSON": lambda folder: (folder / "config.json").write_text("{"),
    "non-finite": lambda folder: edit_tensors(
        folder, lambda t: t[f"{DENSE}.weight"].__setitem__(5, np.inf)
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_gives_one_clear_message_and_leaves_nothing(source, tmp_path, message):
    FAULTS[message](source)
    with pytest.raises(geexmlx.ModelError, match=message) as caught:
        convert(source, tmp_path / "model")
    assert "\n" not in str(caught.value)
    assert os.listdir(tmp_path) == ["source"]


def test_a_disk_that_is_full_or_fills_up(source, tmp_path, monkeypatch):
    def no_space(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(SafetensorsWriter, "append", no_space)
    with pytest.raises(geexmlx.ModelError, match=r"No space left.*Free some disk space"):
        convert(source, tmp_path / "model")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(1000))
    with pytest.raises(geexmlx.ModelError, match="Not enough disk space"):
        convert(source, tmp_path / "model")
    assert os.listdir(tmp_path) == ["source"]


def test_an_existing_folder_is_never_overwritten(source):
    before = sorted(os.listdir(source))
    with pytest.raises(geexmlx.ModelError, match="already exists"):
        convert(source, source)
    assert sorted(os.listdir(source)) == before


def test_a_link_is_followed_and_the_current_folder_is_refused(source, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("empty")
    with monkeypatch.context() as inside, pytest.raises(geexmlx.ModelError, match="current folder"):
        inside.chdir(tmp_path / "empty")
        convert(source, ".")
    convert(source, tmp_path / "link")
    assert (tmp_path / "empty" / "config.json").exists()


def test_a_family_whose_tokenizer_differs_is_refused(generated, tmp_path):
    with pytest.raises(geexmlx.ModelError, match="Drop --family"):
        convert(generated("glm4"), tmp_path / "model", family="chatglm3")


def test_a_pickle_runs_nothing(source, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (source / "model.safetensors").unlink()
    with zipfile.ZipFile(source / "pytorch_model.bin", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({"x": MakesAFolder()}, 2))
    with pytest.raises(geexmlx.ModelError, match="runs no code"):
        convert(source, tmp_path / "model")
    assert not (tmp_path / "ran").exists()
