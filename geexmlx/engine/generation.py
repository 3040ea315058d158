"""One request's way through the model, a small step at a time.

Between steps the caller may stop, roll back, or let another request have a turn. Whatever was
computed stays in the cache.
"""

import time
from collections import defaultdict

import numpy as np

from geexmlx.backends.protocol import Choice, Mask, Sampling, Sequence
from geexmlx.engine.drafting import look_up
from geexmlx.engine.engine import Engine


class Generation:
    def __init__(
        self, engine: Engine, prompt: list[int], sampling: Sampling, *, heal: bool = False
    ) -> None:
        self._engine = engine
        self._sampling = sampling
        redo = engine.healer.tokens_to_redo(prompt) if heal else 0
        self._start = len(prompt) - redo
        self._tokens = prompt[: self._start]
        self._history = "".join(map(chr, self._tokens))  # the same, for `str.rfind`
        self._typed_tokens = prompt[self._start :]
        self.typed = b"".join(map(engine.healer.spell, self._typed_tokens))
        """The end of the prompt, which the first tokens will spell again."""
        self._banned: defaultdict[int, list[int]] = defaultdict(list)
        self._sequence: Sequence | None = None
        self.cached_tokens = 0

    def step(self, limit: int) -> list[Choice]:
        """Prefills one chunk and returns nothing, or returns new tokens, drafted up to `limit`."""
        cache = self._engine.cache
        if self._sequence is None:
            self._sequence = cache.take(self._tokens[:-1])
            self.cached_tokens = len(self._sequence.tokens)
        sequence = self._sequence
        try:
            cache.make_room()
            choices = self._advance(sequence, limit)
        except BaseException:
            self._sequence = None
            cache.discard(sequence)
            raise
        self._tokens += [choice.token for choice in choices]
        self._history += "".join(chr(choice.token) for choice in choices)
        return choices

    def roll_back(self, count: int) -> None:
        """Returns to after `count` generated tokens, and bans the one that came next."""
        length = self._start + count
        self._banned[length].append(self._tokens[length])
        for position in [position for position in self._banned if position > length]:
            del self._banned[position]
        del self._tokens[length:]
        self._history = self._history[:length]
        if self._sequence:
            self._sequence.truncate(length - 1)

    def close(self) -> None:
        if self._sequence:
            self._engine.cache.give_back(self._sequence, self._start)
            self._engine.cache.make_room()
            self._sequence = None

    def _advance(self, sequence: Sequence, limit: int) -> list[Choice]:
        unseen = self._tokens[len(sequence.tokens) :]
        if len(unseen) > self._engine.chunk:
            sequence.prefill(unseen[: self._engine.chunk])
            return []
        if untyped := self._left_to_spell():
            return self._heal(sequence, unseen, untyped)
        if len(unseen) > 1 or self._bans():
            return self._verify(sequence, unseen, [], [self._without_banned(None)])
        return self._decode(sequence, unseen[0], limit)

    def _decode(self, sequence: Sequence, token: int, limit: int) -> list[Choice]:
        drafter = self._engine.drafter
        if drafter is None:
            return [sequence.decode(token, self._sampling)]
        guess = look_up(self._history)
        draft = drafter.draft(guess, limit - 1)
        began = time.perf_counter()
        if draft:
            choices = self._verify(sequence, [token], draft, [None] * (len(draft) + 1))
        else:
            choices = [sequence.decode(token, self._sampling)]
        drafter.learn(guess, len(draft), [c.token for c in choices], time.perf_counter() - began)
        return choices

    def _verify(
        self, sequence: Sequence, unseen: list[int], draft: list[int], masks: list[Mask | None]
    ) -> list[Choice]:
        """The model's choices as far as they follow `draft`, and one more."""
        choices = sequence.verify(unseen + draft, self._sampling, masks)
        accepted = 0
        while accepted < len(draft) and choices[accepted].token == draft[accepted]:
            accepted += 1
        sequence.truncate(len(self._tokens) + accepted)
        return choices[: accepted + 1]

    def _left_to_spell(self) -> bytes:
        generated = self._tokens[self._start : self._start + len(self.typed)]
        return self.typed[sum(len(self._engine.healer.spell(token)) for token in generated) :]

    def _heal(self, sequence: Sequence, unseen: list[int], untyped: bytes) -> list[Choice]:
        """The prompt's own tokens are the draft, so healing seldom takes more than one pass."""
        healer = self._engine.healer
        is_first_pass = len(self._tokens) == self._start and self._start not in self._banned
        draft = self._typed_tokens[:-1] if is_first_pass else []
        masks = [self._without_banned(healer.agreeing_with(untyped))]
        for token in draft:
            untyped = untyped[len(healer.spell(token)) :]
            masks.append(healer.agreeing_with(untyped))
        return self._verify(sequence, unseen, draft, masks)

    def _bans(self) -> list[int]:
        """A ban lasts through white space, or a blank line would get around it."""
        spell, position, banned = self._engine.healer.spell, len(self._tokens), list[int]()
        while self._banned:
            banned += self._banned.get(position, ())
            if position <= self._start or not spell(self._tokens[position - 1]).isspace():
                break
            position -= 1
        return banned

    def _without_banned(self, mask: Mask | None) -> Mask | None:
        if not (banned := self._bans()):
            return mask
        narrowed = np.ones(self._engine.vocab_size, bool) if mask is None else mask.copy()
        for token in banned:  # with every other way to spell it
            narrowed &= ~self._engine.healer.agreeing_with(self._engine.healer.spell(token))
        return narrowed if narrowed.any() else mask
