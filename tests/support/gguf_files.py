"""Writes a publisher's folder as GGUF, with the gguf package's own names and rounding."""

import json
import re

import gguf
import numpy as np
from safetensors.numpy import load_file

ARCHITECTURES = {"qwen3_moe": "qwen3moe", "mistral": "llama"}
GLM_KEYS = {
    "num_hidden_layers": "num_layers", "max_position_embeddings": "seq_length",
    "intermediate_size": "ffn_hidden_size", "num_key_value_heads": "multi_query_group_num",
    "head_dim": "kv_channels", "rms_norm_eps": "layernorm_epsilon",
    "vocab_size": "padded_vocab_size",
}  # fmt: skip


def write(folder, path, kind="F16", values=None, extra=None, **splitting):
    """`values` replaces or adds keys of the header, and `extra` adds tensors."""
    config = json.loads((folder / "config.json").read_text())
    if config["model_type"] == "chatglm":
        config |= {usual: config[own] for usual, own in GLM_KEYS.items()}
        config["rope_theta"] = 1e4 * config["rope_ratio"]
    name = ARCHITECTURES.get(config["model_type"], config["model_type"])
    writer = gguf.GGUFWriter(path, name, **splitting)
    for key, value in (_sizes(config, name) | _vocabulary(folder, config) | (values or {})).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for tensor, weights in (_tensors(folder, config, name) | (extra or {})).items():
        if weights.ndim == 1 or "gate_inp" in tensor:
            writer.add_tensor(tensor, weights.astype(np.float32))
        else:
            raw = gguf.GGMLQuantizationType[kind]
            writer.add_tensor(tensor, gguf.quantize(weights.astype(np.float32), raw), raw_dtype=raw)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _sizes(config, name):
    rope = config.get("rope_parameters") or {"rope_theta": config.get("rope_theta", 1e4)}
    heads = config["num_attention_heads"]
    sizes = {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": heads,
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": config.get("head_dim"),
        "attention.layer_norm_rms_epsilon": config.get("rms_norm_eps"),
        "attention.layer_norm_epsilon": config.get("norm_epsilon"),
        "attention.sliding_window": config.get("sliding_window"),
        "rope.freq_base": float(rope["rope_theta"]),
        "rope.scaling.factor": rope.get("factor"),
        "expert_count": config.get("num_local_experts") or config.get("num_experts"),
        "expert_used_count": config.get("num_experts_per_tok"),
        "expert_feed_forward_length": config.get("moe_intermediate_size"),
    }
    return {f"{name}.{key}": value for key, value in sizes.items() if value}


def _vocabulary(folder, config):
    if (folder / "tokenizer.model").exists():
        tokens, scores, kinds = zip(*gguf.SentencePieceVocab(folder).all_tokens(), strict=True)
        own = {"model": "llama", "scores": list(scores), "bos_token_id": 1}
    else:
        file = json.loads((folder / "tokenizer.json").read_text())
        entries = {index: (token, 1) for token, index in file["model"]["vocab"].items()}
        entries |= {t["id"]: (t["content"], 3 if t["special"] else 4) for t in file["added_tokens"]}
        padded = (entries.get(n, (f"[PAD{n}]", 5)) for n in range(config["vocab_size"]))
        tokens, kinds = zip(*padded, strict=True)
        merges = [" ".join(pair) for pair in file["model"]["merges"]]
        own = {"model": "gpt2", "pre": "gpt-2", "merges": merges}
    own |= {"tokens": list(tokens), "token_type": list(map(int, kinds)), "eos_token_id": 0}
    return {f"tokenizer.ggml.{key}": value for key, value in own.items()}


def _tensors(folder, config, name):
    architecture = next(key for key, value in gguf.MODEL_ARCH_NAMES.items() if value == name)
    names = gguf.TensorNameMap(architecture, config["num_hidden_layers"])
    published, tensors = load_file(folder / "model.safetensors"), {}
    for key, weights in published.items():
        if re.search(r"experts\.[1-9]", key):
            continue
        if ".experts.0." in key:
            others = (key.replace("experts.0", f"experts.{n}") for n in range(1024))
            weights = np.stack([published[other] for other in others if other in published])
        if name == "llama" and re.search("[qk]_proj", key):
            size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
            pairs = np.arange(len(weights)).reshape(-1, 2, size // 2).swapaxes(1, 2)
            weights = weights[pairs.ravel()]
        key = key.replace("experts.0", "experts").removeprefix("transformer.")
        tensors[names.get_name(key, (".weight", ".bias"))] = weights
    return tensors
