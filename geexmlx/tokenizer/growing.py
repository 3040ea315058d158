"""Tokenises a prompt that differs from the last one only near its end, as it does at each key."""

import re
from functools import lru_cache

from geexmlx.tokenizer.tokenizer import Tokenizer

_LONG_TEXT = 2000
_PIECE = 500  # characters, or a few more
_WORD_END = re.compile("[A-Za-z](?= )")


class PieceEncoder:
    """Remembers the tokens of recent pieces, if cutting a text changes none of its tokens."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._encode_piece = lru_cache(maxsize=64)(tokenizer.encode)

    def encode(self, text: str) -> list[int]:
        if len(text) < _LONG_TEXT or not self._tokenizer.splits_before_spaces:
            return self._tokenizer.encode(text)
        ids, start = [], 0
        while cut := _WORD_END.search(text, start + _PIECE):
            ids += self._encode_piece(text[start : cut.end()])
            start = cut.end()
        return ids + self._tokenizer.encode(text[start:])
