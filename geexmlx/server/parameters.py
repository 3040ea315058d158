"""The sampling fields that OpenAI's and llama.cpp's requests share."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from geexmlx.api.options import OptionKeywords, Options, read_options
from geexmlx.errors import RequestError
from geexmlx.server.responding import Framing

_MAX_STOPS = 64
_MAX_STOP_LENGTH = 256

_NEUTRAL_VALUES: dict[str, tuple[Any, ...]] = {
    "logprobs": (), "top_logprobs": (0,), "n_probs": (0,), "logit_bias": ({}, []), "best_of": (1,),
    "presence_penalty": (0,), "frequency_penalty": (0,), "repetition_penalty": (1,),
    "repeat_penalty": (1,), "dry_multiplier": (0,), "xtc_probability": (0,), "min_p": (0,),
    "typical_p": (1,), "mirostat": (0,), "min_tokens": (0,), "ignore_eos": (),
    "grammar": ("",), "json_schema": (), "response_format": ({"type": "text"},), "lora": ([],),
    "functions": ([],), "function_call": ("none", "auto"), "modalities": (["text"],), "audio": (),
    "web_search_options": (), "stop_token_ids": ([],), "continue_final_message": (),
    "guided_choice": (), "guided_regex": (), "guided_json": (), "guided_grammar": (),
}  # fmt: skip
"""Fields that we cannot honour, and the values besides null and false that change nothing."""


class Parameters(BaseModel):
    """Any other unknown field, `model` among them, is ignored."""

    model_config = ConfigDict(extra="allow", strict=True)

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    stop: str | list[str] | None = None
    stream: bool | None = None
    user: str | None = None

    @property
    def framing(self) -> Framing:
        return "text/event-stream" if self.stream else "application/json"

    @property
    def stops(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else self.stop or []

    def check_stops(self) -> None:
        if len(self.stops) > _MAX_STOPS or any(len(stop) > _MAX_STOP_LENGTH for stop in self.stops):
            raise RequestError(
                f"stop may have {_MAX_STOPS} strings, each of up to {_MAX_STOP_LENGTH} characters."
            )

    def options(self, max_tokens: int | None, choice: int = 0) -> Options:
        for name, value in (self.model_extra or {}).items():
            is_off = value is None or value is False
            if name in _NEUTRAL_VALUES and not is_off and value not in _NEUTRAL_VALUES[name]:
                raise RequestError(f"geexmlx cannot honour `{name}`. Leave it out.")
        self.check_stops()
        keywords = OptionKeywords(
            temperature=self.temperature or 0.0,
            top_p=self.top_p,
            top_k=max(self.top_k or 0, 0),  # llama.cpp and vLLM turn it off with -1
            seed=None if self.seed in (None, -1) else (self.seed or 0) + choice,
            stop=list(filter(None, self.stops)),
        )
        return read_options(keywords, max_tokens)


class ClientParameters(Parameters):
    """Clients mix the two protocols' names for the token limit, so each route takes them all."""

    max_completion_tokens: int | None = None
    max_tokens: int | None = None
    n_predict: int | None = None

    def token_limit(self, default: int | None) -> int | None:
        """None fills the context."""
        if self.n_predict is not None:
            return self.n_predict if self.n_predict >= 0 else None
        limits = (self.max_completion_tokens, self.max_tokens)
        return next((limit for limit in limits if limit is not None), default)
