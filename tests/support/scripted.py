"""A backend that writes what it is told to, so that the text pipeline can be tested exactly."""

import time
from dataclasses import dataclass

from geexmlx.backends.protocol import Choice
from geexmlx.tokenizer import load_tokenizer

END = "\x04"


@dataclass
class Script:
    """The model believes in these documents, in this order of preference.

    It continues the first whose start agrees with the end of its text, or says `END` as its end
    token. `after` is the text that each document follows.
    """

    after: str
    continuations: tuple[str, ...]
    seconds_a_step: float = 0
    logprob: float = -0.1
    passes: int = 0


def says(after, *continuations, **options):
    return Script(after, continuations, **options)


class ScriptedBackend:
    prefill_chunk = 16

    def __init__(self, folder, script):
        self.script = script
        self.end_token = folder.traits.stop_ids[0]
        tokenizer = load_tokenizer(folder.path, folder.traits.control_tokens)
        self.spellings = list(map(tokenizer.spell, range(folder.config.vocab_size)))
        self.shown = self.spellings.copy()
        for name, token in folder.traits.control_tokens.items():
            self.shown[token] = name.encode()
        self.longest_first = sorted(range(len(self.shown)), key=lambda t: -len(self.shown[t]))

    def new_sequence(self):
        return ScriptedSequence(self, [])

    def close(self):
        pass

    def choose(self, tokens, mask):
        text = b"".join(self.shown[token] for token in tokens)
        anchor = self.script.after.encode()
        for continuation in self.script.continuations:
            rest = _rest_of(anchor + continuation.encode(), text, len(anchor))
            if rest is None:
                continue
            if rest in (b"", END.encode()):
                return self.end_token
            for token in self.longest_first:
                if (
                    self.shown[token]
                    and rest.startswith(self.shown[token])
                    and (mask is None or mask[token])
                ):
                    return token
        allowed = (
            t
            for t in self.longest_first
            if mask is not None and mask[t] and not mask[self.end_token]
        )
        return next(allowed, self.end_token)


def _rest_of(document, text, anchor_length):
    """Healing may have taken back some of the anchor, so its start is enough."""
    for length in range(min(len(document), len(text)), min(anchor_length, 1) - 1, -1):
        if text.endswith(document[:length]):
            return document[length:]
    return None


class ScriptedSequence:
    def __init__(self, backend, tokens):
        self._backend, self.tokens = backend, tokens

    @property
    def nbytes(self):
        return len(self.tokens)

    def prefill(self, tokens):
        self._backend.script.passes += 1
        time.sleep(self._backend.script.seconds_a_step)
        self.tokens += tokens

    def decode(self, token, sampling):
        return self.verify([token], sampling, [None])[0]

    def verify(self, tokens, sampling, masks):
        self.prefill(tokens)
        ends = range(len(self.tokens) - len(masks) + 1, len(self.tokens) + 1)
        choices = map(self._backend.choose, (self.tokens[:end] for end in ends), masks)
        return [Choice(token, self._backend.script.logprob) for token in choices]

    def truncate(self, length):
        del self.tokens[length:]

    def fork(self, length):
        return ScriptedSequence(self._backend, self.tokens[:length])
