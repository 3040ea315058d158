"""`geex complete`"""

import os
import re
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geexmlx.api.options import SUGGESTION_TOKENS, OptionKeywords, read_options
from geexmlx.cli.options import Json, Seed, Temperature, TopK, TopP, with_settings
from geexmlx.cli.terminal import log, print_json, progress_display
from geexmlx.errors import RequestError
from geexmlx.settings.values import Settings
from geexmlx.text.textfile import decode_text, read_text

if TYPE_CHECKING:
    from geexmlx.api.results import Stream


def _language_names(incomplete: str) -> list[str]:
    from geexmlx.prompts.language.table import LANGUAGES

    names = (language.name.lower().replace(" ", "-") for language in LANGUAGES)
    return [name for name in names if name.startswith(incomplete.lower())]


@with_settings("server", "api_key")
def complete(
    settings: Settings,
    prompt: Annotated[
        str | None, typer.Argument(help="A request, or comments and code; - reads standard input.")
    ] = None,
    language: Annotated[
        str | None,
        typer.Option(
            "--language",
            "-l",
            help="Default: from the prompt's tag or words, or from the file's name.",
            autocompletion=_language_names,
        ),
    ] = None,
    file: Annotated[Path | None, typer.Option(help="Complete at a cursor in this file.")] = None,
    line: Annotated[
        int | None, typer.Option(min=1, help="From 1. Default: the file's end.")
    ] = None,
    column: Annotated[
        int | None, typer.Option(min=1, help="From 1, in characters. Default: the line's end.")
    ] = None,
    context: Annotated[
        list[Path] | None, typer.Option(help="Another file to draw on, with --file. Repeatable.")
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(help="Default: 512, or 128 at a cursor.")
    ] = None,
    temperature: Temperature = 0.0,
    top_p: TopP = None,
    top_k: TopK = None,
    seed: Seed = None,
    stop: Annotated[list[str] | None, typer.Option(help="End at this text. Repeatable.")] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="The bare model: add and trim nothing.")
    ] = False,
    show_prompt: Annotated[
        bool, typer.Option("--show-prompt", help="Print what the model would see; load no weights.")
    ] = False,
    json: Json = False,
) -> None:
    """Write code for a request, or complete at a cursor in a file.

    \b
    geex complete -l java "bubble sort"
    geex complete --file app.py --line 12 --column 9
    """
    options = OptionKeywords(
        temperature=temperature, top_p=top_p, top_k=top_k, seed=seed, stop=stop
    )
    if max_tokens is not None:
        options["max_tokens"] = max_tokens
    checked = read_options(options, SUGGESTION_TOKENS)  # a mistake should not wait for a download
    if file is None:
        if line or column or context:
            raise RequestError("--line, --column and --context need --file.")
        prefix, suffix = _read_prompt(prompt), ""
    elif prompt is not None:
        raise RequestError("Give a prompt or --file, not both.")
    else:
        prefix, suffix = split_at(read_text(file), line, column)

    seen = prefix
    if file and not raw:
        from geexmlx.service.prompt_builder import read_document

        document, _ = read_document(prefix, suffix, language, file, context)
        if show_prompt and settings.server:
            from geexmlx.service.remote import RemoteModel

            asking = RemoteModel(settings.server, settings.api_key).stream
            options["timeout"] = 0
            asked = asking(
                prefix, suffix=suffix, language=language, path=file, context=context, **options
            )
            seen = asked.result().prompt
        elif show_prompt:
            from geexmlx.service.preview import preview_prompt

            seen = preview_prompt(document, settings, checked.max_tokens)
    elif not raw:
        from geexmlx.prompts.write.repairing import repair_prompt

        request = repair_prompt(prefix, language)
        seen = request.prompt
        if request.changes:
            log.info("Repaired the prompt: %s.", "; ".join(request.changes))
    if show_prompt:
        return print_json({"prompt": seen}) if json else _print_text(seen)

    from geexmlx.service.remote import load_or_connect

    with progress_display() as progress:
        model = load_or_connect(settings, progress)
    with closing(model):
        if file or raw:
            stream = model.stream(
                prefix,
                suffix=suffix,
                language=language,
                path=file,
                context=context,
                raw=raw,
                **options,
            )
        else:
            stream = model.stream_write(prefix, language=language, **options)
        return print_json(stream.result().to_json()) if json else _print_stream(stream)


def _read_prompt(prompt: str | None) -> str:
    if prompt not in (None, "-"):
        return decode_text(os.fsencode(prompt or ""), "The prompt")
    if sys.stdin is None or (prompt is None and sys.stdin.isatty()):
        raise RequestError('Say what to write, as in: geex complete -l python "bubble sort"')
    return decode_text(sys.stdin.buffer.read(), "Standard input")


def split_at(text: str, line: int | None, column: int | None) -> tuple[str, str]:
    if line is None:
        if column is not None:
            raise RequestError("--column needs --line.")
        return text, ""
    breaks = list(re.finditer(r"\r\n?|\n", text))
    if line > len(breaks) + 1:
        raise RequestError(f"--line is {line}, but the file ends on line {len(breaks) + 1}.")
    start = breaks[line - 2].end() if line > 1 else 0
    end = breaks[line - 1].start() if line <= len(breaks) else len(text)
    cursor = end if column is None else start + column - 1
    if cursor > end:
        raise RequestError(
            f"--column is {column}, but line {line} ends at column {end - start + 1}."
        )
    return text[:cursor], text[cursor:]


def _print_text(text: str) -> None:
    print(text, end="\n" if sys.stdout.isatty() and not text.endswith("\n") else "")


def _print_stream(stream: "Stream") -> None:
    """A pipe gets exactly the text; a terminal gets a final newline too."""
    piece = "\n"
    try:
        for piece in stream:
            print(piece, end="", flush=True)
    finally:
        if sys.stdout.isatty() and not piece.endswith("\n"):
            print()
    done = stream.result()
    if done.empty_reason:
        log.info("No suggestion: %s.", done.empty_reason)
    elif done.finish_reason == "length":
        log.info("Stopped after %d tokens. --max-tokens allows more.", done.usage.completion_tokens)
    elif done.finish_reason == "repetition":
        log.info("Stopped where the model began to repeat itself.")
