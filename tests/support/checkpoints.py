"""Small checkpoints of random weights in each publisher's layout, with tokenizers trained here."""

import base64
import inspect
import io
import json
import pickle
import sys
import textwrap
import types
import zipfile
from collections import OrderedDict
from functools import cache
from unittest import mock

import numpy as np
import sentencepiece
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from geexmlx.convert.synthetic import write_random_checkpoint
from support import families

FAMILIES = ("codegeex2", "chatglm2", "chatglm3", "glm4", "codegeex4", "chatglm1", "llama", "qwen2")
CORPUS = inspect.getsource(textwrap) + "冒泡排序，返回列表。\n" * 5
ROLES = ["<|system|>", "<|user|>", "<|assistant|>", "<|observation|>"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
GLM4_TEMPLATE = (
    "[gMASK]<sop>{% for m in messages %}"
    "{% if m.tools %}<|system|>\n{{ m.tools | tojson }}{% endif %}"
    "{% if m.content %}<|{{ m.role }}|>{{ m.metadata }}\n{{ m.content }}{% endif %}{% endfor %}"
    "<|assistant|>"
)

_GLM = {
    "model_type": "chatglm", "num_layers": 2, "hidden_size": 128, "ffn_hidden_size": 256,
    "num_attention_heads": 4, "multi_query_group_num": 2, "kv_channels": 64, "seq_length": 4096,
    "padded_vocab_size": 900, "layernorm_epsilon": 1e-5, "eos_token_id": 2,
}  # fmt: skip
_LLAMA = {
    "model_type": "llama", "num_hidden_layers": 3, "hidden_size": 128, "intermediate_size": 384,
    "num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": 645, "rms_norm_eps": 1e-6,
    "max_position_embeddings": 4096, "eos_token_id": 0,
}  # fmt: skip
CONFIGS = {
    "codegeex2": _GLM | {"rotary_percent": 0.5},
    "chatglm2": _GLM | {"rope_ratio": 16},
    "chatglm3": _GLM | {"rope_ratio": 50},
    "glm4": _GLM | {"rope_ratio": 500, "eos_token_id": 260},
    "codegeex4": _GLM | {"rope_ratio": 500, "eos_token_id": 260},
    "chatglm1": {
        "model_type": "chatglm", "num_layers": 2, "hidden_size": 128, "inner_hidden_size": 256,
        "num_attention_heads": 2, "vocab_size": 900, "layernorm_epsilon": 1e-5,
        "max_sequence_length": 2048, "position_encoding_2d": True,
    },
    "llama": _LLAMA,
    "qwen2": _LLAMA | {"model_type": "qwen2", "tie_word_embeddings": True, "rope_theta": 1e6},
}  # fmt: skip


def write(folder, family, **config):
    if family in families.NAMES:
        edit_json(families.write_weights(folder, family) / "config.json", **config)
        (folder / "tokenizer.json").write_text(_bpe("llama"))
        return folder
    write_random_checkpoint(folder, CONFIGS[family] | config, family, "F16")
    if family in ("llama", "qwen2"):
        (folder / "tokenizer.json").write_text(_bpe(family))
        _dump(
            folder / "tokenizer_config.json", {"chat_template": CHATML} if family == "qwen2" else {}
        )
    elif family in ("glm4", "codegeex4"):
        _write_ranks(folder, family)
    else:
        name = "ice_text.model" if family == "chatglm1" else "tokenizer.model"
        (folder / name).write_bytes(_pieces(family != "codegeex2", family == "chatglm1"))
    return folder


@cache
def _pieces(adds_space, is_first_release):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS.splitlines()),
        model_writer=model,
        model_type="bpe",
        vocab_size=400 if is_first_release else 700,
        byte_fallback=not is_first_release,
        user_defined_symbols=["<n>"] * is_first_release,
        add_dummy_prefix=adds_space,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    return model.getvalue()


@cache
def _bpe(family):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=600,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([CORPUS], trainer)
    if family == "qwen2":  # not "special", as in the real file
        markers = ("fim_prefix", "fim_middle", "fim_suffix", "fim_pad", "repo_name", "file_sep")
        tokenizer.add_tokens([f"<|{name}|>" for name in markers])
    return tokenizer.to_str()


def _write_ranks(folder, family):
    tokens = [bytes([value]) for value in range(256)] + [b"  ", b"in", b"    ", b" in"]
    lines = (f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(tokens))
    (folder / "tokenizer.model").write_text("".join(lines))
    names = ["<|endoftext|>", "[gMASK]", "<sop>", *ROLES]
    names += ["<|code_prefix|>", "<|code_middle|>", "<|code_suffix|>"] * (family == "codegeex4")
    added = {token: {"content": name} for token, name in enumerate(names, len(tokens))}
    template = {"chat_template": GLM4_TEMPLATE} if family == "glm4" else {}
    _dump(folder / "tokenizer_config.json", {"added_tokens_decoder": added, **template})


def _dump(path, content):
    path.write_text(json.dumps(content))


def edit_json(path, **changes):
    _dump(path, json.loads(path.read_text()) | changes)


def edit_tensors(folder, change):
    tensors = load_file(folder / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "model.safetensors")


def save_pickled(path, tensors, protocol=2):
    """What `torch.save` writes, made by Python's own pickler against a stand-in for torch."""
    torch, utils = types.ModuleType("torch"), types.ModuleType("torch._utils")
    storages = {"float16": "HalfStorage", "float32": "FloatStorage", "int8": "CharStorage"}
    for name in storages.values():
        setattr(torch, name, type(name, (), {"__module__": "torch"}))
    utils._rebuild_tensor_v2 = type("_rebuild_tensor_v2", (), {"__module__": "torch._utils"})

    class Pickler(pickle.Pickler):
        def persistent_id(self, item):
            if isinstance(item, memoryview):
                archive.writestr(f"model/data/{len(archive.filelist)}", item.tobytes())
                kind = getattr(torch, storages[item.obj.dtype.name])
                return "storage", kind, str(len(archive.filelist) - 1), "cpu", len(item)
            return None

        def reducer_override(self, item):
            if not isinstance(item, np.ndarray):
                return NotImplemented
            strides = tuple(stride // item.itemsize for stride in item.strides)
            storage = memoryview(item.ravel("K").copy())
            return utils._rebuild_tensor_v2, (storage, 0, item.shape, strides, False, OrderedDict())

    program = io.BytesIO()
    with (
        mock.patch.dict(sys.modules, {"torch": torch, "torch._utils": utils}),
        zipfile.ZipFile(path, "w") as archive,
    ):
        Pickler(program, protocol).dump(OrderedDict(tensors))
        archive.writestr("model/data.pkl", program.getvalue())


def shard(folder, suffix, change=lambda tensor: tensor):
    """Replaces the one weights file with two shards and an index."""
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    stem, index = "pytorch_model" if suffix == "bin" else "model", {}
    for number in (1, 2):
        part = {name: change(tensors[name]) for name in list(tensors)[number - 1 :: 2]}
        path = folder / f"{stem}-0000{number}-of-00002.{suffix}"
        save_pickled(path, part) if suffix == "bin" else save_file(part, path)
        index |= dict.fromkeys(part, path.name)
    _dump(folder / f"{stem}.{suffix}.index.json", {"weight_map": index})
