"""A loaded model at work: its thread, its engine, and the loop that takes a task to its end.

The caller's thread asks for one small step at a time. Requests from several threads therefore take
turns, and a request stops as soon as its caller stops asking.
"""

import time
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager

from geexmlx.api.options import Options
from geexmlx.api.progress import Progress, silent
from geexmlx.api.results import Completion, FinishReason, Timings, Usage
from geexmlx.backends.choose import Resources, choose_device, open_backend
from geexmlx.backends.devices import Device
from geexmlx.backends.plan import Plan
from geexmlx.backends.protocol import Backend, Choice, Sampling
from geexmlx.engine.engine import Engine
from geexmlx.engine.generation import Generation
from geexmlx.engine.model_thread import ModelThread
from geexmlx.errors import GeexError
from geexmlx.library.install import obtain
from geexmlx.library.locations import locate
from geexmlx.prompts.output.rules import Ending
from geexmlx.service.generated_text import GeneratedText
from geexmlx.service.prompt_builder import PromptBuilder, Task
from geexmlx.settings.values import Settings
from geexmlx.store.tensors import Floats

_MAX_ESCAPES = 3


class Session:
    def __init__(
        self,
        settings: Settings,
        progress: Progress = silent,
        open_backend: "Callable[..., tuple[Backend, Plan]]" = open_backend,
    ) -> None:
        self._open_backend = open_backend
        resources = Resources.from_settings(settings)
        location = locate(settings.model)
        self.name, self.threads = location.name, resources.thread_count
        self._worker = ModelThread()
        self._owned = ExitStack()
        # This also runs on collection and at exit, so the thread is always joined.
        self.close = weakref.finalize(self, self._worker.stop, self._owned.close)
        try:
            # First, so that a missing GPU is not reported after a long download.
            device = self._worker.call(lambda: choose_device(resources.backend))
            self.folder = obtain(location, progress)
            self._worker.call(lambda: self._load(device, resources, settings))
        except BaseException:
            self.close()
            raise

    def _load(self, device: Device | None, resources: Resources, settings: Settings) -> None:
        backend, self.plan = self._open_backend(self.folder, device, resources)
        self._owned.callback(backend.close)
        self.prompt_builder = PromptBuilder(self.folder, self.plan.context, settings.prompt_tokens)
        self.engine = Engine(
            backend, self.folder.config, self.prompt_builder.tokenizer, self.plan.cache_bytes
        )
        if not settings.drafting:
            self.engine.drafter = None
        self._owned.callback(self.engine.cache.clear)

    def require_open(self) -> None:
        if not self.close.alive:
            raise GeexError("The model is closed. Load it again.")

    def logits(self, ids: list[int]) -> Floats:
        return self._worker.call(lambda: self.engine.logits(ids))

    def tokens(self, ids: list[int], options: Options) -> Iterator[int]:
        """The bare model's tokens, up to and without its end token."""
        left = int(min(options.max_tokens, self.plan.context - len(ids)))
        with self._generation(ids, options, heal=False) as generation:
            while left > 0:
                for choice in self._step(generation, left):
                    if choice.token in self.folder.traits.stop_ids:
                        return
                    left -= 1
                    yield choice.token

    def answer(
        self, task: Task, options: Options, began: float
    ) -> Generator[str, None, Completion]:
        """Yields the text as it becomes certain. `began` is when the request was made."""
        shown, first_token_at, escapes = "", None, _MAX_ESCAPES * task.escapes_loops
        reason: Ending | None = None
        with self._generation(task.ids, options, heal=task.heals) as generation:
            answer = GeneratedText(task, self.prompt_builder.tokenizer, len(generation.typed))
            limit = int(min(options.max_tokens, self.plan.context - len(task.ids)))
            while not (reason := reason or _interruption(options, began)):
                choices = self._step(generation, limit - answer.new_tokens)
                first_token_at = first_token_at or (time.perf_counter() if choices else None)
                reason = self._take(choices, answer, limit)
                ending = answer.output.ending
                if ending and ending.retry and escapes and answer.roll_back(ending.keep):
                    self._worker.call(lambda: generation.roll_back(len(answer)))
                    reason, escapes = None, escapes - 1
                certain = "" if options.min_confidence else answer.output.shown()
                if len(certain) > len(shown):
                    yield certain[len(shown) :]
                    shown = certain

        text, finish_reason, note = answer.output.finish(reason)
        confidence = answer.confidence()
        if text and confidence < options.min_confidence:
            text, note = "", f"its confidence, {confidence:.2f}, is below the floor"
        if len(text) > len(shown):
            yield text[len(shown) :]
        calls, ended = task.tool_calls(), time.perf_counter()
        return Completion(
            text=text,
            finish_reason=finish_reason,
            prompt=task.prompt,
            usage=Usage(len(task.ids), generation.cached_tokens, answer.new_tokens),
            confidence=confidence,
            empty_reason=None if text or calls else _why_empty(finish_reason, note),
            tool_calls=calls,
            timings=Timings((first_token_at or ended) - began, ended - (first_token_at or ended)),
        )

    def _take(self, choices: list[Choice], answer: GeneratedText, limit: int) -> Ending | None:
        for choice in choices:
            if limit == 0:  # only the prompt was wanted
                return "length"
            if choice.token in self.folder.traits.stop_ids:
                return "stop"
            answer.add(choice)
            if answer.output.ending:
                return answer.output.ending.reason
            if answer.new_tokens >= limit:
                return "length"
        return None

    def _step(self, generation: Generation, limit: int) -> list[Choice]:
        return self._worker.call(lambda: generation.step(limit))

    @contextmanager
    def _generation(self, ids: list[int], options: Options, *, heal: bool) -> Iterator[Generation]:
        sampling = Sampling(options.temperature, options.top_k, options.top_p, options.seed)
        generation = Generation(self.engine, ids, sampling, heal=heal)
        try:
            yield generation
        finally:
            self._worker.submit(generation.close)  # without waiting: the collector may be calling


def _interruption(options: Options, began: float) -> FinishReason | None:
    if options.cancel is not None and options.cancel.is_set():
        return "cancelled"
    return "time" if time.perf_counter() - began >= options.timeout else None


def _why_empty(reason: FinishReason, note: str | None) -> str:
    interruptions = {"cancelled": "the request was cancelled", "time": "time ran out"}
    return interruptions.get(reason) or note or "the model had nothing to add"
