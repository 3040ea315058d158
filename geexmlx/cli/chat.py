"""`geex chat`"""

import re
import select
import sys
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geexmlx.api.options import CHAT_TOKENS, OptionKeywords, read_options
from geexmlx.api.requests import Chat
from geexmlx.cli import inputs
from geexmlx.cli.options import Seed, Temperature, TopP, open_service, with_settings
from geexmlx.cli.terminal import log
from geexmlx.errors import ContextError, RequestError
from geexmlx.settings.values import Settings
from geexmlx.text.textfile import with_lf

if TYPE_CHECKING:
    from geexmlx.api.results import Stream
    from geexmlx.api.service import Service

_FENCE = '"""'
_HELP = (
    "/clear forgets the conversation, /history prints it, and /exit or Ctrl-D leaves. "
    f"Paste several lines, or put {_FENCE} on a line before and after them."
)
_CUT_SHORT = {
    "length": "Stopped at the token limit. --max-tokens allows more.",
    "repetition": "Stopped where the model began to repeat itself.",
}


@with_settings("api_key")
def chat(
    settings: Settings,
    question: Annotated[
        str | None, typer.Argument(help="Answer this and leave; - reads standard input.")
    ] = None,
    files: Annotated[list[Path] | None, typer.Argument(help="Files that it is about.")] = None,
    context: Annotated[
        list[Path] | None,
        typer.Option(
            "--context", "--file", "-f", help="A file or folder to talk about. Repeatable."
        ),
    ] = None,
    system: Annotated[str | None, typer.Option(help="Instructions for the whole chat.")] = None,
    max_tokens: Annotated[int, typer.Option(help="The most to an answer.")] = CHAT_TOKENS,
    temperature: Temperature = 0.0,
    top_p: TopP = None,
    seed: Seed = None,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Chat with the model of this `geex serve`.")
    ] = None,
) -> None:
    """Answer a question, or chat in the terminal, where Ctrl-C stops only an answer.

    \b
    geex chat "what does this do?" app.py
    git diff | geex chat "write a commit message"
    """
    from geexmlx.library.catalogue import CATALOGUE, catalogue_name
    from geexmlx.prompts.chat.formats import base_model_error

    options = OptionKeywords(max_tokens=max_tokens, temperature=temperature, top_p=top_p, seed=seed)
    read_options(options, max_tokens)
    # The `server` setting names the editor's model, which may be unable to chat.
    settings = replace(settings, server=server)
    name = None if server else catalogue_name(settings.model)
    if name and not CATALOGUE[name].can_chat:
        raise base_model_error()  # before a download
    question, attached = _read_inputs(question, [*(files or ()), *(context or ())], settings)
    with closing(open_service(settings)) as service:
        model = service.describe()
        if not model.chat:
            raise base_model_error()
        if question is not None:
            return _answer_once(service, system, f"{attached}{question}", options)
        if sys.stdin.isatty():
            with suppress(ImportError):
                import readline  # noqa: F401  (gives `input` editing and history)
            log.info("Chatting with %s. %s", model.name, _HELP)
        # In the opening, the files outlast the turns that a full context forgets.
        return _converse(service, _opening(f"{attached}{system or ''}".strip()), options)


def _read_inputs(
    question: str | None, paths: list[Path], settings: Settings
) -> tuple[str | None, str]:
    """The question, and the texts that go before it."""
    from geexmlx.workspace.context import display_name

    named = [path for path in paths if str(path) != inputs.STANDARD_INPUT]
    texts = [(display_name(path), text) for path, text in inputs.read_files(named, settings)]
    if question == inputs.STANDARD_INPUT:
        question = inputs.standard_input()
    elif question is not None:
        question = inputs.argument_text(question)
        texts.append(("", inputs.piped_text() if named == paths else inputs.standard_input()))
    elif named != paths:
        raise RequestError("Standard input cannot be both a file and the chat. Add a question.")
    if question is not None and not question.strip():
        raise RequestError('The question is empty. Try: geex chat "what is a closure?"')
    return question, "".join(_fenced(name, text) for name, text in texts if text.strip())


def _fenced(name: str, text: str) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)  # or the text could close it
    heading = f"{name}:\n" if name else ""
    return f"{heading}{fence}\n{with_lf(text).rstrip()}\n{fence}\n\n"


def _opening(system: str | None) -> list[dict[str, str]]:
    return [{"role": "system", "content": system}] if system else []


def _answer_once(
    service: "Service", system: str | None, question: str, options: OptionKeywords
) -> None:
    messages = [*_opening(system), {"role": "user", "content": question}]
    _print_answer(service.submit(Chat(messages), read_options(options, CHAT_TOKENS)), is_last=True)


def _converse(service: "Service", opening: list[dict[str, str]], options: OptionKeywords) -> None:
    turns: list[dict[str, str]] = []
    while (line := _ask()) is not None and line.strip() not in ("/exit", "/quit"):
        match line.strip():
            case "":
                pass
            case "/clear":
                turns.clear()
                log.info("Cleared.")
            case "/history":
                print(*(f"{turn['role']}: {turn['content']}" for turn in turns), sep="\n")
            case "/help":
                log.info(_HELP)
            case _:
                question = {"role": "user", "content": line}
                if stream := _start(service, opening, turns, question, options):
                    turns += [question, {"role": "assistant", "content": _print_answer(stream)}]


def _ask() -> str | None:
    """One message, or None at the end of the input."""
    is_terminal, lines = sys.stdin.isatty(), list[str]()
    try:
        lines.append(input("> " * is_terminal))
        if lines[0].strip() == _FENCE:
            lines.clear()
            while (line := input()).strip() != _FENCE:
                lines.append(line)
        else:  # the rest of a paste is waiting already
            while is_terminal and select.select([sys.stdin], [], [], 0.02)[0]:
                lines.append(input())
    except EOFError:
        if not lines:
            return None
    except KeyboardInterrupt:
        if not is_terminal:
            raise
        log.info("\nCtrl-D or /exit leaves.")
        return ""
    return "\n".join(lines)


def _start(
    service: "Service",
    opening: list[dict[str, str]],
    turns: list[dict[str, str]],
    question: dict[str, str],
    options: OptionKeywords,
) -> "Stream | None":
    """Forgets the older half of `turns` at a time, so that the cache is seldom lost."""
    kept = turns
    while True:
        try:
            stream = service.submit(
                Chat([*opening, *kept, question]), read_options(options, CHAT_TOKENS)
            )
        except ContextError as error:
            if not kept and not sys.stdin.isatty():
                raise
            if not kept:
                log.info("%s", error)
                return None
            kept = kept[len(kept) - len(kept) // 4 * 2 :]
            continue
        if len(kept) < len(turns):
            log.info("The context is full, so the oldest turns are forgotten.")
            turns[:] = kept
        return stream


def _print_answer(stream: "Stream", *, is_last: bool = False) -> str:
    """Ctrl-C ends the command only if no turn is to follow."""
    pieces, reason = [], ""
    survived = () if is_last else (KeyboardInterrupt,)
    with closing(stream), suppress(*survived):
        for piece in stream:
            pieces.append(piece)
            print(piece, end="", flush=True)
        reason = stream.result().finish_reason
    print(flush=True)
    if reason in _CUT_SHORT:
        log.info(_CUT_SHORT[reason])
    return "".join(pieces)
