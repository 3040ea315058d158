"""SentencePiece and byte-level BPE behind one interface."""

from collections.abc import Mapping
from pathlib import Path

from geexmlx.errors import ModelError
from geexmlx.tokenizer.tokenizer import Codec, TextStream, Tokenizer

__all__ = ["TextStream", "Tokenizer", "load_tokenizer"]


def load_tokenizer(folder: Path, control_tokens: Mapping[str, int]) -> Tokenizer:
    """Imports only the library that this folder needs."""
    codec: Codec
    if (folder / "ice_text.model").exists():
        from geexmlx.tokenizer.chatglm1 import IceText

        codec = IceText(folder / "ice_text.model")
    elif (folder / "tokenizer.model").exists():
        from geexmlx.tokenizer.pieces import SentencePiece

        codec = SentencePiece(folder / "tokenizer.model")
    elif (folder / "tokenizer.json").exists():
        from geexmlx.tokenizer.bpe import ByteLevelBpe

        codec = ByteLevelBpe(folder / "tokenizer.json")
    else:
        raise ModelError(
            f"{folder} has no tokenizer.model or tokenizer.json. Download it with the weights."
        )
    return Tokenizer(codec, control_tokens)
