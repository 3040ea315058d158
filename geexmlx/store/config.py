"""A model's architecture, read from a `config.json` in mlx-lm's terms."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from geexmlx.errors import RequestError
from geexmlx.store.families import ARCHITECTURES, Architecture
from geexmlx.store.fields import Fields

DEFAULT_CONTEXT = 8192

EMBEDDING = "model.embed_tokens"
HEAD = "lm_head"
FINAL_NORM = "model.norm"
LAYER_NORMS = ("input_layernorm", "post_attention_layernorm")
Q, K, V, OUT = ATTENTION = tuple(f"self_attn.{name}_proj" for name in "qkvo")
GATE, UP, DOWN = MLP = tuple(f"mlp.{name}_proj" for name in ("gate", "up", "down"))


@dataclass(frozen=True)
class Rope:
    frequencies: tuple[float, ...]
    """Radians a position, for each rotated pair of channels."""
    traditional: bool
    """Pairs are neighbours, not channels i and i + dims / 2."""

    @property
    def dims(self) -> int:
        return 2 * len(self.frequencies)


@dataclass(frozen=True)
class Config:
    architecture: Architecture
    hidden_size: int
    num_hidden_layers: int
    intermediate_size: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    vocab_size: int
    max_position_embeddings: int
    rms_norm_eps: float
    tie_word_embeddings: bool
    rope: Rope
    biased: tuple[str, ...]
    """The projections that have a bias."""

    @property
    def model_type(self) -> str:
        return self.architecture.model_type

    @property
    def head(self) -> str:
        return EMBEDDING if self.tie_word_embeddings else HEAD

    @property
    def projections(self) -> dict[str, tuple[int, int]]:
        """The [out, in] of each matrix in a layer."""
        hidden, ffn = self.hidden_size, self.intermediate_size
        queries = self.num_attention_heads * self.head_dim
        keys = self.num_key_value_heads * self.head_dim
        attention = {Q: (queries, hidden), K: (keys, hidden), V: (keys, hidden)}
        gate = {GATE: (ffn, hidden)} if self.architecture.has_gate else {}
        return {**attention, OUT: (hidden, queries), **gate, UP: (ffn, hidden), DOWN: (hidden, ffn)}

    def context_length(self, asked: int | None) -> int:
        limit = self.max_position_embeddings
        if asked is not None and asked > limit:
            raise RequestError(
                f"This model's context is {limit:,} tokens. Ask for no more than that."
            )
        return asked or min(limit, DEFAULT_CONTEXT)

    def matrices(self) -> Iterator[tuple[str, tuple[int, int]]]:
        """Every matrix's module name and [out, in], in the order of use."""
        yield EMBEDDING, (self.vocab_size, self.hidden_size)
        for layer in range(self.num_hidden_layers):
            for name, shape in self.projections.items():
                yield in_layer(layer, name), shape
        if not self.tie_word_embeddings:
            yield HEAD, (self.vocab_size, self.hidden_size)

    def vectors(self) -> Iterator[tuple[str, int]]:
        """Every norm's and bias's tensor name and length."""
        norms = [FINAL_NORM]
        for layer in range(self.num_hidden_layers):
            norms += [in_layer(layer, name) for name in LAYER_NORMS]
            for name in self.biased:
                yield f"{in_layer(layer, name)}.bias", self.projections[name][0]
        for norm in norms:
            yield f"{norm}.weight", self.hidden_size
            if self.architecture.has_norm_bias:
                yield f"{norm}.bias", self.hidden_size


def in_layer(layer: int, name: str) -> str:
    return f"model.layers.{layer}.{name}"


def parse_config(fields: Fields) -> Config:
    architecture = ARCHITECTURES.get(fields.text("model_type"))
    if architecture is None:
        raise fields.refuse("model_type", f"a supported architecture: {', '.join(ARCHITECTURES)}")
    fields.require(hidden_act="silu", use_sliding_window=False, partial_rotary_factor=1)
    fields.require(**dict.fromkeys(architecture.refused_keys))

    hidden = fields.integer("hidden_size")
    heads = fields.integer("num_attention_heads", high=1024)
    kv_heads = fields.integer("num_key_value_heads", heads, high=heads)
    if heads % kv_heads:
        raise fields.refuse("num_key_value_heads", f"a divisor of the {heads} attention heads")
    head_dim = fields.integer("head_dim", hidden // heads, low=4, high=1024)
    if head_dim % 4:
        raise fields.refuse("head_dim", "a multiple of 4")

    return Config(
        architecture=architecture,
        hidden_size=hidden,
        num_hidden_layers=fields.integer("num_hidden_layers", high=1024),
        intermediate_size=fields.integer("intermediate_size"),
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        head_dim=head_dim,
        vocab_size=fields.integer("vocab_size"),
        max_position_embeddings=fields.integer("max_position_embeddings", 2048, high=1 << 24),
        rms_norm_eps=fields.number("rms_norm_eps"),
        tie_word_embeddings=fields.flag("tie_word_embeddings"),
        rope=_rope(fields, head_dim)
        if architecture.decoder == "llama"
        else _chatglm1_rope(head_dim),
        biased=architecture.biased or _biased(fields),
    )


def _biased(fields: Fields) -> tuple[str, ...]:
    attention = ATTENTION if fields.flag("attention_bias") else ()
    return attention + MLP if fields.flag("mlp_bias") else attention


def rope_section(fields: Fields) -> Fields:
    """transformers 5 moved the base and the scaling into `rope_parameters`."""
    return fields.section("rope_scaling" if "rope_scaling" in fields else "rope_parameters")


def rope_base(fields: Fields) -> float:
    return fields.number("rope_theta", rope_section(fields).number("rope_theta", 10000))


def _rope(fields: Fields, head_dim: int) -> Rope:
    scaling, base = rope_section(fields), rope_base(fields)
    type_key = "type" if "type" in scaling else "rope_type"
    kind = scaling.text(type_key, "default")
    traditional = fields.flag("rope_traditional")
    frequencies = [base ** (-2 * pair / head_dim) for pair in range(head_dim // 2)]

    if kind == "proportional" and traditional:
        pairs = int(len(frequencies) * scaling.number("partial_rotary_factor", 1))
        frequencies = [f / scaling.number("factor", 1) for f in frequencies[: max(pairs, 1)]]
    elif kind == "linear":
        frequencies = [f / scaling.number("factor") for f in frequencies]
    elif kind == "llama3":
        frequencies = [_llama3_frequency(f, scaling) for f in frequencies]
    elif kind != "default":
        raise scaling.refuse(type_key, '"default", "linear" or "llama3"')
    return Rope(tuple(frequencies), traditional)


def _llama3_frequency(frequency: float, scaling: Fields) -> float:
    """Slows the pairs that turned few times over the original context, and blends in between."""
    low, high = scaling.number("low_freq_factor", 1), scaling.number("high_freq_factor", 4)
    turns = scaling.number("original_max_position_embeddings", 8192) * frequency / math.tau
    kept = 1.0 if turns >= high else 0.0 if turns <= low else (turns - low) / (high - low)
    return frequency * (kept + (1 - kept) / scaling.number("factor"))


def _chatglm1_rope(head_dim: int) -> Rope:
    """Each half of a head turns on its own, at frequencies that were trained rounded to float16."""
    exact = (10000 ** (-4 * pair / head_dim) for pair in range(head_dim // 4))
    return Rope(tuple(struct.unpack("e", struct.pack("e", f))[0] for f in exact), traditional=False)
