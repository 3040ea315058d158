"""The models that geexmlx knows by name."""

from dataclasses import dataclass

DEFAULT_MODEL = "codegeex2-6b"
SMALL_MODELS = "smollm2-360m, smollm2-135m or qwen2.5-coder-0.5b"

_REGISTER = "commercial use requires registration with the publisher"


@dataclass(frozen=True)
class Entry:
    repository: str
    family: str
    download: float
    """Bytes: two a parameter."""
    licence: str
    summary: str


CATALOGUE = {
    "codegeex2-6b": Entry("zai-org/codegeex2-6b", "codegeex2", 12.5e9, _REGISTER, "code"),
    "codegeex4-9b": Entry(
        "zai-org/codegeex4-all-9b", "codegeex4", 18.8e9, _REGISTER, "code, infill, chat"
    ),
    "qwen2.5-coder-0.5b": Entry(
        "Qwen/Qwen2.5-Coder-0.5B", "qwen2", 1.0e9, "Apache-2.0", "code, infill"
    ),
    "qwen2.5-coder-1.5b": Entry(
        "Qwen/Qwen2.5-Coder-1.5B", "qwen2", 3.1e9, "Apache-2.0", "code, infill"
    ),
    "qwen2.5-coder-7b": Entry(
        "Qwen/Qwen2.5-Coder-7B", "qwen2", 15.2e9, "Apache-2.0", "code, infill"
    ),
    "smollm2-135m": Entry(
        "HuggingFaceTB/SmolLM2-135M-Instruct", "llama", 0.27e9, "Apache-2.0", "small, chat"
    ),
    "smollm2-360m": Entry("HuggingFaceTB/SmolLM2-360M", "llama", 0.72e9, "Apache-2.0", "small"),
    "smollm2-360m-instruct": Entry(
        "HuggingFaceTB/SmolLM2-360M-Instruct", "llama", 0.72e9, "Apache-2.0", "small, chat"
    ),
    "chatglm-6b": Entry("zai-org/chatglm-6b", "chatglm1", 13.4e9, "see its MODEL_LICENSE", "chat"),
    "chatglm2-6b": Entry("zai-org/chatglm2-6b", "chatglm2", 12.5e9, _REGISTER, "chat"),
    "chatglm2-6b-32k": Entry("zai-org/chatglm2-6b-32k", "chatglm2", 12.5e9, _REGISTER, "chat"),
    "chatglm3-6b": Entry("zai-org/chatglm3-6b", "chatglm3", 12.5e9, _REGISTER, "chat, tools"),
    "chatglm3-6b-32k": Entry(
        "zai-org/chatglm3-6b-32k", "chatglm3", 12.5e9, _REGISTER, "chat, tools"
    ),
    "glm-4-9b": Entry("zai-org/glm-4-9b", "glm4", 18.8e9, _REGISTER, "base"),
    "glm-4-9b-chat": Entry("zai-org/glm-4-9b-chat", "glm4", 18.8e9, _REGISTER, "chat, tools"),
}


def former_name(repository: str) -> str:
    """The GLM models moved from THUDM, where older downloads and links still point."""
    return repository.replace("zai-org/", "THUDM/")


def catalogue_name(reference: str) -> str | None:
    """The name for a catalogue name or its hub id, in any case."""
    for name, entry in CATALOGUE.items():
        spellings = (name, entry.repository, former_name(entry.repository))
        if reference.lower() in map(str.lower, spellings):
            return name
    return None
