"""A PEFT LoRA adapter: low-rank updates, and tensors that replace the base's."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from geexmlx.convert.readers.checkpoint import read_tensor_file
from geexmlx.errors import ModelError
from geexmlx.store.fields import Fields
from geexmlx.store.files import read_json
from geexmlx.store.tensors import FLOAT_DTYPES, Floats, Tensor, damaged

_KEY = re.compile(
    r"(?:base_model\.model\.)?(?P<module>.+?)"
    r"(?:\.lora_(?P<side>[AB])|\.modules_to_save|\.base_layer)?(?:\.default)?\.(?P<kind>weight|bias)"
)
_SAME_SHAPED = re.compile(r"codegeex[24]|chatglm[23]|glm-?4")
"""Families whose adapters fit each other's tensors, so that only the name tells."""


@dataclass(frozen=True)
class Update:
    """scale * B @ A"""

    a: Tensor
    b: Tensor
    scale: float

    def rows(self, start: int, stop: int) -> Floats:
        return (self.b.floats(start, stop) * self.scale) @ self.a.floats()


@dataclass(frozen=True)
class Adapter:
    folder: Path | None = None
    updates: dict[str, Update] = field(default_factory=dict)
    """By module."""
    replacements: dict[str, Tensor] = field(default_factory=dict)
    """By tensor."""

    def mismatch(self, reason: str) -> ModelError:
        return ModelError(
            f"The adapter in {self.folder} is for another base model: {reason}. "
            "Convert it with the base that its adapter_config.json names."
        )


def read_adapter(folder: Path, family: str) -> Adapter:
    path = folder / "adapter_config.json"
    if not path.exists():
        raise ModelError(
            f"{folder} has no adapter_config.json. Give --lora a PEFT adapter's folder."
        )
    fields = Fields(read_json(path), str(path))
    fields.require(
        peft_type="LORA", use_dora=False, fan_in_fan_out=False, lora_bias=False, use_qalora=False,
        layer_replication=None, alora_invocation_tokens=None, trainable_token_indices=None,
    )  # fmt: skip
    initialisation = fields.raw.get("init_lora_weights")
    if str(initialisation).startswith(("pissa", "olora", "corda", "loftq")):
        raise fields.refuse("init_lora_weights", "one that leaves the base weights as they are")

    files = [folder / "adapter_model.safetensors", folder / "adapter_model.bin"]
    file = next(filter(Path.exists, files), files[0])
    sides: dict[str, dict[str, Tensor]] = {}
    replacements = {}
    for key, tensor in read_tensor_file(file).items():
        parts = _KEY.fullmatch(key)
        if not parts or "lora_" in parts["module"] or tensor.dtype not in FLOAT_DTYPES:
            raise ModelError(
                f"{file}: geexmlx cannot merge {key}. Merge this adapter with PEFT, then convert."
            )
        if parts["side"]:
            sides.setdefault(parts["module"], {})[parts["side"]] = tensor
        elif not parts["module"].endswith(".original_module"):
            replacements[f"{parts['module']}.{parts['kind']}"] = tensor
    if not sides and not replacements:
        raise damaged(file, "it holds no tensors")
    updates = {module: _update(fields, module, pair) for module, pair in sides.items()}
    adapter = Adapter(folder, updates, replacements)
    base = str(fields.raw.get("base_model_name_or_path") or "").rstrip("/\\")
    named = _SAME_SHAPED.findall(re.split(r"[/\\]", base)[-1].lower())
    families = {name.replace("-", "") for name in named}
    if families and family not in families:
        raise adapter.mismatch(f"it names {base[-80:]}, and this is {family}")
    return adapter


def _update(fields: Fields, module: str, pair: dict[str, Tensor]) -> Update:
    a, b = pair.get("A"), pair.get("B")
    if not (a and b and len(a.shape) == len(b.shape) == 2 and a.shape[0] == b.shape[1] > 0):
        raise damaged((a or pair["B"]).path, f"the two halves of {module} do not fit each other")
    rank = a.shape[0]  # whatever `r` and `rank_pattern` say, this is the rank that was trained
    alphas = fields.section("alpha_pattern")
    pattern = next((key for key in alphas.raw if _names(alphas, key, module)), None)
    alpha = fields.number("lora_alpha") if pattern is None else alphas.number(pattern)
    return Update(a, b, alpha / (math.sqrt(rank) if fields.flag("use_rslora") else rank))


def _names(alphas: Fields, pattern: str, module: str) -> bool:
    """PEFT matches each key, as a regular expression, against the end of the module's name."""
    try:
        return re.fullmatch(rf"(.*\.)?({pattern})", module) is not None
    except re.error:
        raise alphas.refuse(pattern, "a key that is a regular expression") from None
