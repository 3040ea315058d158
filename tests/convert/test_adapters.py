"""Adapters as their tools save them, and heads that are tied to the embedding."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import numpy_models
from support.checkpoints import edit_json, edit_tensors
from support.numpy_models import rms

import geexmlx
from geexmlx.convert import convert
from geexmlx.library.install import open_model

IDS = list(range(5, 45))
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
DENSE = "transformer.encoder.layers.1.self_attention.dense"
QKV = "transformer.encoder.layers.0.self_attention.query_key_value"


@pytest.fixture
def tied(generated, tmp_path):
    return shutil.copytree(generated("qwen2"), tmp_path / "tied")


def logits(folder):
    with geexmlx.load(folder, backend="cpu") as model:
        return model.logits(IDS)


def noise(*shape):
    return 0.1 * np.random.default_rng(shape).standard_normal(shape, np.float32)


def write_adapter(adapter, tensors, wrapper="base_model.model.", **config):
    adapter.mkdir()
    settings = {"peft_type": "LORA", "lora_alpha": 8} | config
    (adapter / "adapter_config.json").write_text(json.dumps(settings))
    save_file({wrapper + k: v for k, v in tensors.items()}, adapter / "adapter_model.safetensors")
    return adapter


def merged(source, tmp_path, tensors, *wrapper, **config):
    adapter = write_adapter(tmp_path / "lora", tensors, *wrapper, **config)
    convert(source, tmp_path / "model", bits=16, lora=adapter)
    return tmp_path / "model"


def expected_with(source, changed):
    """NumPy's logits for the tied `source`, with a head of its own and these tensors changed."""
    tensors = load_file(source / "model.safetensors")
    config = json.loads((source / "config.json").read_text()) | {"tie_word_embeddings": False}
    return numpy_models.llama(config, tensors | {HEAD: tensors[EMBEDDING]} | changed, IDS)


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("llama", None),
        ("codegeex2", ["self_attn.k_proj", "mlp.up_proj", "lm_head"]),
        ("qwen2", ["self_attn.q_proj", "model.embed_tokens"]),
    ],
)
def test_an_mlx_lm_adapter_gives_what_mlx_lm_gives(generated, converted, tmp_path, family, keys):
    mlx_lm, mx = pytest.importorskip("mlx_lm"), pytest.importorskip("mlx.core")
    from mlx.utils import tree_flatten
    from mlx_lm.tuner.utils import linear_to_lora_layers

    base, adapter = str(converted(family, 16)), tmp_path / "adapters"
    parameters = {"rank": 4, "scale": 3.0, "dropout": 0.0, "keys": keys}
    model, _ = mlx_lm.load(base)
    model.freeze()
    linear_to_lora_layers(model, 2, parameters)
    trained = {k: mx.array(noise(*v.shape)) for k, v in tree_flatten(model.trainable_parameters())}
    adapter.mkdir()
    mx.save_safetensors(str(adapter / "adapters.safetensors"), trained)
    config = {"fine_tune_type": "lora", "num_layers": 2, "lora_parameters": parameters}
    (adapter / "adapter_config.json").write_text(json.dumps(config))
    theirs, _ = mlx_lm.load(base, adapter_path=str(adapter))
    expected = np.array(theirs(mx.array([IDS]))[0].astype(mx.float32))

    convert(generated(family), tmp_path / "model", bits=16, lora=adapter)
    assert rms(logits(tmp_path / "model") - expected) < 0.02 * rms(logits(base) - expected)

    edit_json(adapter / "adapter_config.json", fine_tune_type="dora")
    with pytest.raises(geexmlx.ModelError, match=r"dora.*mlx_lm\.fuse"):
        convert(generated(family), tmp_path / "refused", lora=adapter)


@pytest.mark.parametrize("wrapper", ["", "base_model.model." * 2, "_orig_mod.base_model.model."])
def test_keys_may_be_wrapped_any_number_of_times(tied, tmp_path, wrapper):
    module, a, b = "model.layers.1.self_attn.o_proj", noise(4, 128), noise(128, 4)
    halves = {f"{module}.lora_A.weight": a, f"{module}.lora_B.weight": b}
    weight = load_file(tied / "model.safetensors")[f"{module}.weight"] + 2 * b @ a
    model = merged(tied, tmp_path, halves, wrapper)
    assert rms(logits(model) - expected_with(tied, {f"{module}.weight": weight})) < 0.01
    assert open_model(model).config.tie_word_embeddings


def test_lora_on_a_tied_head_leaves_the_embedding_alone(tied, tmp_path):
    a, b = noise(4, 128), noise(645, 4)
    head = load_file(tied / "model.safetensors")[EMBEDDING] + 2 * b @ a
    model = merged(tied, tmp_path, {"lm_head.lora_A.weight": a, "lm_head.lora_B.weight": b})
    assert rms(logits(model) - expected_with(tied, {HEAD: head})) < 0.01


@pytest.mark.parametrize("keeps_the_tie", [False, True])
@pytest.mark.parametrize("is_copied", [False, True])
def test_a_tied_embedding_that_was_trained(tied, tmp_path, is_copied, keeps_the_tie):
    a, b = noise(4, 645), noise(128, 4)
    embedding = load_file(tied / "model.safetensors")[EMBEDDING] + 2 * (b @ a).T
    halves = {"model.embed_tokens.lora_embedding_A": a, "model.embed_tokens.lora_embedding_B": b}
    model = merged(
        tied,
        tmp_path,
        {EMBEDDING: np.ascontiguousarray(embedding)} if is_copied else halves,
        modules_to_save=["embed_tokens"] if is_copied else None,
        ensure_weight_tying=keeps_the_tie,
    )
    changed = dict.fromkeys([EMBEDDING, HEAD] if keeps_the_tie else [EMBEDDING], embedding)
    assert rms(logits(model) - expected_with(tied, changed)) < 0.01


def test_a_tied_checkpoint_keeps_a_head_that_differs(tied, tmp_path, caplog):
    head = load_file(tied / "model.safetensors")[EMBEDDING].copy()
    head[-1] += 1
    edit_tensors(tied, lambda tensors: tensors.update({HEAD: head}))
    convert(tied, tmp_path / "model", bits=16)
    assert rms(logits(tmp_path / "model") - expected_with(tied, {HEAD: head})) < 0.01
    assert "Keeping both" in caplog.text


@pytest.mark.parametrize("take", [dict.get, dict.pop])
def test_a_tied_checkpoint_may_store_the_same_head(tied, converted, tmp_path, caplog, take):
    edit_tensors(tied, lambda tensors: tensors.update({HEAD: take(tensors, EMBEDDING)}))
    convert(tied, tmp_path / "model", bits=16)
    assert np.array_equal(logits(tmp_path / "model"), logits(converted("qwen2", 16)))
    assert open_model(tmp_path / "model").config.tie_word_embeddings and not caplog.text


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
