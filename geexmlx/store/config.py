"""A model's architecture, read from a `config.json` in mlx-lm's terms."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from geexmlx.errors import RequestError
from geexmlx.store.families import ARCHITECTURES, Architecture, Mlp
from geexmlx.store.fields import Fields

DEFAULT_CONTEXT = 8192

EMBEDDING = "model.embed_tokens"
HEAD = "lm_head"
FINAL_NORM = "model.norm"
LAYER_NORMS = ("input_layernorm", "post_attention_layernorm")
HEAD_NORMS = ("self_attn.q_norm", "self_attn.k_norm")
OUTPUT_NORMS = ("post_self_attn_layernorm", "post_mlp_layernorm")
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
class Experts:
    count: int
    chosen: int
    """By each token."""
    normalised: bool
    """The chosen experts' probabilities are scaled to add up to 1."""


@dataclass(frozen=True)
class Config:
    architecture: Architecture
    hidden_size: int
    num_hidden_layers: int
    intermediate_size: int
    """Of one expert, if there are experts."""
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
    sliding_window: int | None = None
    """The positions that a token sees, its own included."""
    experts: Experts | None = None

    @property
    def model_type(self) -> str:
        return self.architecture.model_type

    @property
    def head(self) -> str:
        return EMBEDDING if self.tie_word_embeddings else HEAD

    @property
    def projections(self) -> dict[str, tuple[int, int]]:
        """The [out, in] of each matrix in a layer. Experts lie one below another."""
        hidden, ffn = self.hidden_size, self.intermediate_size
        queries = self.num_attention_heads * self.head_dim
        keys = self.num_key_value_heads * self.head_dim
        shapes = {Q: (queries, hidden), K: (keys, hidden), V: (keys, hidden)}
        shapes[OUT] = (hidden, queries)
        mlp, count = self.architecture.mlp, self.experts.count if self.experts else 1
        if mlp.router:
            shapes[mlp.router] = (count, hidden)
        if mlp.gate:
            shapes[mlp.gate] = (count * ffn, hidden)
        shapes[mlp.up] = (2 * ffn if mlp.is_joined else count * ffn, hidden)
        shapes[mlp.down] = (count * hidden, ffn)
        return shapes

    @property
    def norms(self) -> dict[str, int]:
        """The length of each norm in a layer."""
        norms = dict.fromkeys(LAYER_NORMS, self.hidden_size)
        if self.architecture.has_head_norms:
            norms |= dict.fromkeys(HEAD_NORMS, self.head_dim)
        if self.architecture.has_output_norms:
            norms |= dict.fromkeys(OUTPUT_NORMS, self.hidden_size)
        return norms

    @property
    def active_ffn(self) -> int:
        """The MLP's channels that one token passes through."""
        return self.intermediate_size * (self.experts.chosen if self.experts else 1)

    def experts_in(self, name: str) -> int:
        """How many experts the matrix `name` holds, or 0 for an ordinary one."""
        mlp = self.architecture.mlp
        is_stack = name.endswith((mlp.gate or mlp.up, mlp.up, mlp.down))
        return self.experts.count if self.experts and is_stack else 0

    def stored_shape(self, name: str, rows: int, columns: int) -> tuple[int, ...]:
        count = self.experts_in(name)
        return (count, rows // count, columns) if count else (rows, columns)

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
        norms = {FINAL_NORM: self.hidden_size}
        for layer in range(self.num_hidden_layers):
            norms |= {in_layer(layer, name): size for name, size in self.norms.items()}
            for name in self.biased:
                yield f"{in_layer(layer, name)}.bias", self.projections[name][0]
        for norm, size in norms.items():
            yield f"{norm}.weight", size
            if self.architecture.has_norm_bias:
                yield f"{norm}.bias", size


def in_layer(layer: int, name: str) -> str:
    return f"model.layers.{layer}.{name}"


def parse_config(fields: Fields) -> Config:
    architecture = ARCHITECTURES.get(fields.text("model_type"))
    if architecture is None:
        raise fields.refuse("model_type", f"a supported architecture: {', '.join(ARCHITECTURES)}")
    fields = with_defaults(fields, architecture)
    fields.require(**{"hidden_act": "silu", "use_sliding_window": False, **architecture.fixed})

    hidden = fields.integer("hidden_size")
    heads = fields.integer("num_attention_heads", high=1024)
    kv_heads = fields.integer("num_key_value_heads", heads, high=heads)
    if heads % kv_heads:
        raise fields.refuse("num_key_value_heads", f"a divisor of the {heads} attention heads")
    head_dim = fields.integer("head_dim", hidden // heads, low=4, high=1024)
    if head_dim % 4:
        raise fields.refuse("head_dim", "a multiple of 4")

    experts = _experts(fields) if architecture.mlp.router else None
    has_window = architecture.has_window and "sliding_window" in fields
    if architecture.decoder == "llama":
        rope = _rope(fields, _rotary(fields, architecture, head_dim))
    else:
        rope = _chatglm1_rope(head_dim)
    return Config(
        architecture=architecture,
        hidden_size=hidden,
        num_hidden_layers=fields.integer("num_hidden_layers", high=1024),
        intermediate_size=fields.integer(
            "moe_intermediate_size" if experts else "intermediate_size"
        ),
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        head_dim=head_dim,
        vocab_size=fields.integer("vocab_size"),
        max_position_embeddings=fields.integer("max_position_embeddings", 2048, high=1 << 24),
        rms_norm_eps=fields.number(architecture.eps_key),
        tie_word_embeddings=fields.flag("tie_word_embeddings"),
        rope=rope,
        biased=_biased(fields, architecture),
        sliding_window=fields.integer("sliding_window", high=1 << 24) if has_window else None,
        experts=experts,
    )


def with_defaults(fields: Fields, architecture: Architecture) -> Fields:
    return Fields({**architecture.defaults, **fields.raw}, fields.origin)


def _experts(fields: Fields) -> Experts:
    key = "num_local_experts" if "num_local_experts" in fields else "num_experts"
    count = fields.integer(key, high=1024)
    chosen = fields.integer("num_experts_per_tok", high=min(count, 64))
    return Experts(count, chosen, fields.flag("norm_topk_prob"))


def _biased(fields: Fields, architecture: Architecture) -> tuple[str, ...]:
    if architecture.biased is not None:
        return architecture.biased
    attention = architecture.attention_biased if fields.flag("attention_bias") else ()
    if architecture.mlp != Mlp():
        fields.require(mlp_bias=False)
    return attention + MLP if fields.flag("mlp_bias") else attention


def _rotary(fields: Fields, architecture: Architecture, head_dim: int) -> int:
    """The channels of a head that turn."""
    if not architecture.has_partial_rope:
        fields.require(partial_rotary_factor=1)
        return head_dim
    share = fields.number("partial_rotary_factor", 1)
    rotary = int(head_dim * rope_section(fields).number("partial_rotary_factor", share))
    if rotary % 2 or not 0 < rotary <= head_dim:
        raise fields.refuse("partial_rotary_factor", "a share of a head that is whole pairs")
    fields.require(rope_traditional=True)
    return rotary


def rope_section(fields: Fields) -> Fields:
    """transformers 5 moved the base and the scaling into `rope_parameters`."""
    return fields.section("rope_scaling" if "rope_scaling" in fields else "rope_parameters")


def rope_base(fields: Fields) -> float:
    return fields.number("rope_theta", rope_section(fields).number("rope_theta", 10000))


def _rope(fields: Fields, rotary: int) -> Rope:
    scaling, base = rope_section(fields), rope_base(fields)
    type_key = "type" if "type" in scaling else "rope_type"
    kind = scaling.text(type_key, "default")
    traditional = fields.flag("rope_traditional")
    frequencies = [base ** (-2 * pair / rotary) for pair in range(rotary // 2)]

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
    if turns >= high:
        return frequency
    kept = 0.0 if turns <= low else (turns - low) / (high - low)
    return frequency * (kept + (1 - kept) / scaling.number("factor"))


def _chatglm1_rope(head_dim: int) -> Rope:
    """Each half of a head turns on its own, at frequencies that were trained rounded to float16."""
    exact = (10000 ** (-4 * pair / head_dim) for pair in range(head_dim // 4))
    return Rope(tuple(struct.unpack("e", struct.pack("e", f))[0] for f in exact), traditional=False)
