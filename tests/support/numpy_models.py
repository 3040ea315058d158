"""The architectures written out in float64, from the publishers' tensors. It shares no code with
geexmlx, and is itself held to the publishers' outputs where those are at hand."""

import json

import numpy as np


def load_tensors(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            kind = {"F16": "<f2", "F32": "<f4", "BF16": "<u2", "U32": "<u4", "I8": "i1"}[
                entry["dtype"]
            ]
            values = np.frombuffer(memoryview(data)[start:][slice(*entry["data_offsets"])], kind)
            if entry["dtype"] == "BF16":
                values = (values.astype("<u4") << 16).view("<f4")
            tensors[name] = values.reshape(entry["shape"])
    return tensors


def dequantised(folder):
    """A converted folder's tensors as floats."""
    config = json.loads((folder / "config.json").read_text())
    tensors = load_tensors(folder / "model.safetensors")
    for module in [name.removesuffix(".scales") for name in tensors if name.endswith(".scales")]:
        bits = config["quantization"].get(module, config["quantization"])["bits"]
        scales, biases = tensors.pop(f"{module}.scales"), tensors.pop(f"{module}.biases")
        codes = tensors[f"{module}.weight"][..., None] >> np.arange(0, 32, bits) & (2**bits - 1)
        values = (
            codes.reshape(*scales.shape, -1) * scales[..., None].astype(float) + biases[..., None]
        )
        tensors[f"{module}.weight"] = values.reshape(len(values), -1)
    return config, tensors


def _linear(tensors, name, x):
    return x @ tensors[f"{name}.weight"].T.astype(float) + tensors.get(f"{name}.bias", 0)


def _rms_norm(tensors, name, x, eps):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * tensors[f"{name}.weight"]


def _rotate(x, positions, frequencies, neighbours):
    """`x` is [tokens, heads, channels]. Pairs are turned as complex numbers."""
    pairs = np.arange(len(frequencies))
    real, imaginary = (2 * pairs, 2 * pairs + 1) if neighbours else (pairs, pairs + len(pairs))
    turned = (x[..., real] + 1j * x[..., imaginary]) * np.exp(
        1j * np.outer(positions, frequencies)
    )[:, None]
    x = x.copy()
    x[..., real], x[..., imaginary] = turned.real, turned.imag
    return x


def _attend(q, k, v, visible=None):
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], axis=1).swapaxes(0, 1) for x in (k, v))
    scores = q.swapaxes(0, 1) @ k.swapaxes(1, 2) / np.sqrt(q.shape[2])
    scores = np.where(np.tri(len(q), dtype=bool) if visible is None else visible, scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(len(q), -1)


def _swiglu(gate, up):
    return gate / (1 + np.exp(-gate)) * up


def llama(config, tensors, ids):
    heads, eps = config["num_attention_heads"], config["rms_norm_eps"]
    size = config.get("head_dim", config["hidden_size"] // heads)
    scaling = config.get("rope_scaling") or {}
    pairs = np.arange(size // 2 * scaling.get("partial_rotary_factor", 1))
    frequencies = config.get("rope_theta", 1e4) ** (-2 * pairs / size) / scaling.get("factor", 1)
    x = tensors["model.embed_tokens.weight"][ids].astype(float)
    for layer in range(config["num_hidden_layers"]):
        at = f"model.layers.{layer}"
        h = _rms_norm(tensors, f"{at}.input_layernorm", x, eps)
        q, k, v = (
            _linear(tensors, f"{at}.self_attn.{n}_proj", h).reshape(len(x), -1, size) for n in "qkv"
        )
        q, k = (
            _rotate(y, range(len(x)), frequencies, config.get("rope_traditional")) for y in (q, k)
        )
        x = x + _linear(tensors, f"{at}.self_attn.o_proj", _attend(q, k, v))
        h = _rms_norm(tensors, f"{at}.post_attention_layernorm", x, eps)
        h = _swiglu(*(_linear(tensors, f"{at}.mlp.{n}_proj", h) for n in ("gate", "up")))
        x = x + _linear(tensors, f"{at}.mlp.down_proj", h)
    head = "model.embed_tokens" if config.get("tie_word_embeddings") else "lm_head"
    return _linear(tensors, head, _rms_norm(tensors, "model.norm", x, eps))


def glm(config, tensors, ids, ratio_divides_positions):
    heads, size, eps = (
        config["num_attention_heads"],
        config["kv_channels"],
        config["layernorm_epsilon"],
    )
    ratio = config.get("rope_ratio", 1)
    base, positions = (
        (1e4, np.arange(len(ids)) / ratio)
        if ratio_divides_positions
        else (1e4 * ratio, range(len(ids)))
    )
    frequencies = base ** (-np.arange(size // 4) / (size // 4))
    x = tensors["transformer.embedding.word_embeddings.weight"][ids].astype(float)
    for layer in range(config["num_layers"]):
        at = f"transformer.encoder.layers.{layer}"
        h = _rms_norm(tensors, f"{at}.input_layernorm", x, eps)
        fused = _linear(tensors, f"{at}.self_attention.query_key_value", h).reshape(
            len(x), -1, size
        )
        q, k, v = np.split(fused, [heads, heads + config["multi_query_group_num"]], axis=1)
        q, k = (_rotate(y, positions, frequencies, True) for y in (q, k))
        x = x + _linear(tensors, f"{at}.self_attention.dense", _attend(q, k, v))
        h = _rms_norm(tensors, f"{at}.post_attention_layernorm", x, eps)
        h = _swiglu(*np.split(_linear(tensors, f"{at}.mlp.dense_h_to_4h", h), 2, axis=1))
        x = x + _linear(tensors, f"{at}.mlp.dense_4h_to_h", h)
    x = _rms_norm(tensors, "transformer.encoder.final_layernorm", x, eps)
    return _linear(tensors, "transformer.output_layer", x)


def chatglm1(config, tensors, ids, prompt_length):
    heads, index = config["num_attention_heads"], np.arange(len(ids))
    size = config["hidden_size"] // heads
    frequencies = (1e4 ** (-np.arange(size // 4) / (size // 4))).astype(np.float16).astype(float)
    streams = np.minimum(index, prompt_length - 1), np.maximum(index - prompt_length + 1, 0)
    visible = np.tri(len(ids), dtype=bool) | (index < prompt_length)

    def norm(name, x):
        centred = x - x.mean(-1, keepdims=True)
        return (
            _rms_norm(tensors, name, centred, config["layernorm_epsilon"]) + tensors[f"{name}.bias"]
        )

    def rotate(x):
        halves = zip(np.split(x, 2, axis=-1), streams, strict=True)
        return np.concatenate([_rotate(half, at, frequencies, False) for half, at in halves], -1)

    x = tensors["transformer.word_embeddings.weight"][ids].astype(float)
    for layer in range(config["num_layers"]):
        at = f"transformer.layers.{layer}"
        x = norm(f"{at}.input_layernorm", x)
        fused = _linear(tensors, f"{at}.attention.query_key_value", x).reshape(len(x), heads, -1)
        q, k, v = np.split(fused, 3, axis=-1)
        x = 56**0.5 * x + _linear(
            tensors, f"{at}.attention.dense", _attend(rotate(q), rotate(k), v, visible)
        )
        x = norm(f"{at}.post_attention_layernorm", x)
        h = _linear(tensors, f"{at}.mlp.dense_h_to_4h", x)
        h = h / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h**3)))
        x = 56**0.5 * x + _linear(tensors, f"{at}.mlp.dense_4h_to_h", h)
    return _linear(tensors, "transformer.word_embeddings", norm("transformer.final_layernorm", x))


def checkpoint_logits(folder, family, ids, prompt_length=None):
    config = json.loads((folder / "config.json").read_text())
    tensors = {}
    for file in folder.glob("model*.safetensors"):
        tensors |= load_tensors(file)
    if family == "chatglm1":
        return chatglm1(config, tensors, ids, prompt_length)
    if family in ("llama", "qwen2"):
        return llama(config, tensors, ids)
    return glm(config, tensors, ids, family in ("codegeex2", "chatglm2"))


def rms(difference):
    return float(np.sqrt(np.mean(np.square(difference))))
