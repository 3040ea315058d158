"""The model families, and what a converted folder records about its own."""

from dataclasses import asdict, dataclass, field
from typing import Any

from geexmlx.errors import ModelError
from geexmlx.store.fields import Fields

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Family:
    model_type: str
    """In the publisher's `config.json`."""
    dtype: str | None
    """What quantised weights compute in on a GPU; None follows the checkpoint. M1 and M2 only
    emulate bfloat16, so it is kept for the families that overflow float16."""
    prefix: tuple[str, ...] = ()
    suffix: tuple[str, ...] = ()
    stop: tuple[str, ...] = ()
    """Control tokens that end an answer, besides the checkpoint's own end tokens."""


_GLM4_STOP = ("<|endoftext|>", "<|user|>", "<|observation|>")
_CHAT_STOP = ("<|endoftext|>", "<|im_end|>", "<|eot_id|>")
_QWEN_STOP = (
    "<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>", "<|fim_pad|>", "<|repo_name|>",
    "<|file_sep|>", *_CHAT_STOP,
)  # fmt: skip

FAMILIES = {
    "codegeex2": Family("chatglm", "F16", ("[gMASK]", "sop")),
    "chatglm2": Family("chatglm", "F16", ("[gMASK]", "sop")),
    "chatglm3": Family("chatglm", "F16", ("[gMASK]", "sop"), stop=("<|user|>", "<|observation|>")),
    "glm4": Family("chatglm", "BF16", ("[gMASK]", "<sop>"), stop=_GLM4_STOP),
    "codegeex4": Family("chatglm", "BF16", ("[gMASK]", "<sop>"), stop=_GLM4_STOP),
    "chatglm1": Family("chatglm", "F16", suffix=("[gMASK]", "<sop>"), stop=("<eop>",)),
    "llama": Family("llama", None, stop=_CHAT_STOP),
    "qwen2": Family("qwen2", "BF16", stop=_QWEN_STOP),
}


@dataclass(frozen=True)
class Traits:
    """The `geexmlx` key of `config.json`: what mlx-lm's own keys leave unsaid."""

    family: str
    prefix_ids: tuple[int, ...]
    suffix_ids: tuple[int, ...]
    stop_ids: tuple[int, ...]
    control_tokens: dict[str, int]
    source: str = ""
    sha256: dict[str, str] = field(default_factory=dict)
    """Of every other file in the folder."""

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT_VERSION, **asdict(self)}


def parse_traits(fields: Fields) -> Traits:
    version, family = fields.integer("format"), fields.raw.get("family")
    if version > FORMAT_VERSION or not isinstance(family, str) or family not in FAMILIES:
        raise ModelError(
            f"{fields.origin}: a newer geexmlx made this model (format {version}, family {family}; "
            f"this one reads format {FORMAT_VERSION}). Upgrade geexmlx, or convert the model again."
        )
    controls, hashes = fields.section("control_tokens"), fields.section("sha256")
    return Traits(
        family=family,
        prefix_ids=fields.ids("prefix_ids"),
        suffix_ids=fields.ids("suffix_ids"),
        stop_ids=fields.ids("stop_ids"),
        control_tokens={name: controls.integer(name, low=0) for name in controls.raw},
        source=fields.text("source", ""),
        sha256={name: hashes.text(name) for name in hashes.raw},
    )
