"""The original ChatGLM-6B's tokenizer: SentencePiece, with white space written as markers."""

import re

from geexmlx.tokenizer.pieces import SentencePiece

_BLANK = re.compile(rb"<\|blank_(\d{1,2})\|>")


class IceText(SentencePiece):
    reversible = False  # it normalises punctuation and drops some white space

    def encode(self, text: str) -> list[int]:
        text = text.replace("\n", "<n>").replace("\t", "<|tab|>")
        return super().encode(re.sub(" {2,80}", lambda run: f"<|blank_{len(run[0])}|>", text))

    def spell(self, token: int) -> bytes:
        piece = super().spell(token)
        if blank := _BLANK.fullmatch(piece):
            return b" " * int(blank[1])
        return {b"<n>": b"\n", b"<|tab|>": b"\t"}.get(piece, piece)
