"""SentencePiece, as CodeGeeX2, ChatGLM2 and 3 and Llama 2 use it."""

from pathlib import Path

from sentencepiece import SentencePieceProcessor

from geexmlx.store.files import require_model_file
from geexmlx.store.tensors import damaged


class SentencePiece:
    reversible = True

    def __init__(self, path: Path) -> None:
        require_model_file(path)
        try:
            self._model = SentencePieceProcessor(model_proto=path.read_bytes())
            # The file decides. CodeGeeX2's differs from ChatGLM2's in this flag alone.
            self.adds_space: bool = self._model.encode("a", out_type=str)[0].startswith("▁")
        except (RuntimeError, ValueError, IndexError):
            raise damaged(path, "it is not a SentencePiece model") from None
        self.size: int = self._model.get_piece_size()

    def encode(self, text: str) -> list[int]:
        return list(self._model.encode(text))

    def spell(self, token: int) -> bytes:
        piece: str = self._model.id_to_piece(token)
        if piece.startswith("<") and self._model.is_byte(token):
            return bytes([int(piece[3:5], 16)])
        if self._model.is_control(token) or self._model.is_unknown(token):
            return b""
        return piece.replace("▁", " ").encode()

    def find(self, piece: str) -> int | None:
        token: int = self._model.piece_to_id(piece)
        return token if self._model.id_to_piece(token) == piece else None
