"""The table of model families. Code elsewhere asks a row for a fact, and never compares a name."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Architecture:
    """What a layer is made of. The defaults are Llama's."""

    model_type: str
    """In a converted folder's `config.json`."""
    decoder: Literal["llama", "chatglm1"] = "llama"
    """The file that holds the forward pass, in C and in MLX."""
    has_gate: bool = True
    has_norm_bias: bool = False
    biased: tuple[str, ...] | None = None
    """The projections that have a bias. With None, the config says."""
    is_causal: bool = True
    """False if the prompt is read in both directions, so that no part of it can be reused."""
    refused_keys: tuple[str, ...] = ()
    """Config keys that would change the result, and that the decoders do not honour."""


@dataclass(frozen=True)
class Family:
    name: str
    architecture: Architecture
    layout: Literal["transformers", "glm", "chatglm1"] = "transformers"
    """How the publisher names its config's keys and its tensors."""
    tokenizer: Literal["transformers", "sentencepiece", "tiktoken", "icetk"] = "transformers"
    dtype: str | None = None
    """What quantised weights compute in on a GPU; None follows the checkpoint. M1 and M2 only
    emulate bfloat16, so it is kept for the families that overflow float16."""
    rope_ratio_scales: Literal["positions", "base"] = "base"
    """What `rope_ratio` means in a GLM config."""
    appended_controls: tuple[str, ...] = ()
    """Control tokens that are in no file. They follow the tokenizer's last piece, in this order."""
    prefix: tuple[str, ...] | None = ()
    """Control tokens before a prompt. With None, the tokenizer says if it has a start token."""
    suffix: tuple[str, ...] = ()
    stop: tuple[str, ...] = ()
    """Control tokens that end an answer, besides the checkpoint's own end tokens."""
    chat: str = "template"
    """One of `CHAT_STYLES` in prompts/chat/styles.py."""
    infill: str | None = None
    """One of `INFILL_CONTROLS` in prompts/cursor/formats.py, if its models usually have one."""

    @property
    def publisher_type(self) -> str:
        """The `model_type` in the publisher's `config.json`."""
        return self.architecture.model_type if self.layout == "transformers" else "chatglm"


_QKV = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
_LLAMA = Architecture("llama", refused_keys=("sliding_window",))
_QWEN2 = Architecture("qwen2", biased=_QKV)
_CHATGLM1 = Architecture(
    "chatglm1",
    decoder="chatglm1",
    has_gate=False,
    has_norm_bias=True,
    biased=(*_QKV, "self_attn.o_proj", "mlp.up_proj", "mlp.down_proj"),
    is_causal=False,
)

_GLM_CONTROLS = ("[MASK]", "[gMASK]", "[sMASK]", "sop", "eop")
_GLM_ROLES = ("<|system|>", "<|user|>", "<|assistant|>", "<|observation|>")
_CHAT_STOP = ("<|endoftext|>", "<|im_end|>", "<|eot_id|>")
_QWEN_STOP = (
    "<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>", "<|fim_pad|>", "<|repo_name|>",
    "<|file_sep|>", *_CHAT_STOP,
)  # fmt: skip

_CODEGEEX2 = Family(
    "codegeex2",
    _LLAMA,
    layout="glm",
    tokenizer="sentencepiece",
    dtype="F16",
    rope_ratio_scales="positions",
    appended_controls=_GLM_CONTROLS,
    prefix=("[gMASK]", "sop"),
)
_GLM4 = Family(
    "glm4",
    _LLAMA,
    layout="glm",
    tokenizer="tiktoken",
    dtype="BF16",
    prefix=("[gMASK]", "<sop>"),
    stop=("<|endoftext|>", "<|user|>", "<|observation|>"),
    chat="glm template",
)
_ROWS = (
    _CODEGEEX2,
    replace(_CODEGEEX2, name="chatglm2", chat="rounds from 1"),
    replace(
        _CODEGEEX2,
        name="chatglm3",
        rope_ratio_scales="base",
        appended_controls=_GLM_CONTROLS + _GLM_ROLES,
        stop=("<|user|>", "<|observation|>"),
        chat="roles with metadata",
    ),
    _GLM4,
    replace(_GLM4, name="codegeex4", chat="roles", infill="suffix first"),
    Family(
        "chatglm1",
        _CHATGLM1,
        layout="chatglm1",
        tokenizer="icetk",
        dtype="F16",
        suffix=("[gMASK]", "<sop>"),
        stop=("<eop>",),
        chat="rounds from 0",
    ),
    Family("llama", _LLAMA, prefix=None, stop=_CHAT_STOP),
    Family("qwen2", _QWEN2, dtype="BF16", stop=_QWEN_STOP, infill="prefix first"),
)

FAMILIES = {family.name: family for family in _ROWS}
ARCHITECTURES = {family.architecture.model_type: family.architecture for family in _ROWS}
