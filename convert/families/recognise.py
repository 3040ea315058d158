"""Tells the families apart. Every GLM calls itself `chatglm`, so it takes several clues."""

import logging
import re
from pathlib import Path

from geexmlx.errors import ModelError
from geexmlx.store.families import FAMILIES
from geexmlx.store.fields import Fields
from geexmlx.store.files import read_json

log = logging.getLogger(__name__)


def recognise_family(folder: Path, fields: Fields, asked: str | None = None) -> str:
    model_type = fields.raw.get("model_type")
    fitting = [name for name, row in FAMILIES.items() if row.publisher_type == model_type]
    if not fitting:
        known = dict.fromkeys(f"`{row.publisher_type}`" for row in FAMILIES.values())
        raise ModelError(
            f"{fields.origin}: the architecture {str(model_type)[:40]!r} is not supported. "
            f"geexmlx converts {', '.join(known)} checkpoints; CodeGeeX's are `chatglm`."
        )
    if asked is None:
        return fitting[0] if len(fitting) == 1 else _glm_family(folder, fields)
    if asked not in fitting:
        raise ModelError(f"{folder} is a {model_type} checkpoint, not {asked}. Drop --family.")
    has_pieces = FAMILIES[asked].tokenizer in ("sentencepiece", "icetk")
    if has_pieces and _is_rank_file(folder / "tokenizer.model"):
        raise ModelError(f"{folder} has GLM-4's tokenizer, not {asked}'s. Drop --family.")
    return asked


def _glm_family(folder: Path, fields: Fields) -> str:
    if "position_encoding_2d" in fields or "inner_hidden_size" in fields:
        return "chatglm1"
    tokenizer = str(read_json(folder / "tokenizer_config.json", optional=True))
    if "ChatGLM4Tokenizer" in tokenizer or _is_rank_file(folder / "tokenizer.model"):
        return "codegeex4" if "<|code_prefix|>" in tokenizer else "glm4"
    if "rotary_percent" in fields or "interleaved_qkv" in fields:
        return "codegeex2"

    ratio = fields.number("rope_ratio", 1)
    if ratio in (16, 50):
        return "chatglm2" if ratio == 16 else "chatglm3"
    source = folder / "tokenization_chatglm.py"  # searched as text, never run
    if "<|user|>" in tokenizer or (source.is_file() and b"<|user|>" in source.read_bytes()):
        return "chatglm3"
    for clue in (fields.raw.get("_name_or_path"), tokenizer):
        if named := re.search("codegeex2|chatglm[23]", str(clue).lower()):
            return named[0]
    if ratio != 1:
        raise ModelError(
            f"{folder} could be ChatGLM2 or ChatGLM3, which read `rope_ratio` differently. "
            "Run `geex convert` with --family chatglm2 or --family chatglm3."
        )
    log.warning(
        "Taking %s for ChatGLM2. If it is ChatGLM3, convert with --family chatglm3.", folder
    )
    return "chatglm2"


def _is_rank_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return re.match(rb"[A-Za-z0-9+/=]+ \d+\r?\n", file.read(64)) is not None
