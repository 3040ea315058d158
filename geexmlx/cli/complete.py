"""Defines `geex complete`, which writes code for a prompt or completes at a cursor."""

import re
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from geexmlx.api.options import (
    PROGRAM_TOKENS,
    SUGGESTION_TOKENS,
    OptionKeywords,
    Options,
    read_options,
)
from geexmlx.api.requests import Raw, Suggest, Write
from geexmlx.api.results import Stream
from geexmlx.cli import asking
from geexmlx.cli.inputs import PIPE_SECONDS, STANDARD_INPUT, Inputs
from geexmlx.cli.options import (
    Encoding,
    Json,
    Seed,
    Temperature,
    TopK,
    TopP,
    open_service,
    with_settings,
)
from geexmlx.cli.terminal import log, print_json
from geexmlx.errors import RequestError
from geexmlx.settings.values import Settings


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
    file: Annotated[
        Path | None, typer.Option(help="Complete at a cursor in this file; - reads standard input.")
    ] = None,
    line: Annotated[
        int | None, typer.Option(min=1, help="From 1. Default: the file's end.")
    ] = None,
    column: Annotated[
        int | None, typer.Option(min=1, help="From 1, in characters. Default: the line's end.")
    ] = None,
    context: Annotated[
        list[Path] | None, typer.Option(help="A file or folder to draw on. Repeatable.")
    ] = None,
    project: Annotated[
        Path | None,
        typer.Option(
            help="A folder whose files inform the suggestion. Default: --file's Git tree."
        ),
    ] = None,
    no_project: Annotated[bool, typer.Option("--no-project", help="Read no project.")] = False,
    candidates: Annotated[
        int | None, typer.Option(help="How many first lines to compare. --json lists the others.")
    ] = None,
    min_confidence: Annotated[
        float | None,
        typer.Option(help="At a cursor, print only what is this likely. 0 prints all of it."),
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
    encoding: Encoding = None,
    json: Json = False,
) -> None:
    """Write code for a request, or complete at a cursor in a file.

    \b
    geex complete -l java "bubble sort"
    cat hooks.py | geex complete -l python "write a test for this"
    geex complete --file app.py --line 12 --column 9
    """
    options = OptionKeywords(
        temperature=temperature,
        top_p=top_p,
        top_k=top_k,
        seed=seed,
        stop=stop,
        candidates=candidates,
    )
    if max_tokens is not None:
        options["max_tokens"] = max_tokens
    if min_confidence is not None:
        options["min_confidence"] = min_confidence
    elif file and not (raw or candidates or temperature):  # those ask for what is less likely
        options["min_confidence"] = settings.min_confidence
    usual_tokens = SUGGESTION_TOKENS if file or raw else PROGRAM_TOKENS
    checked = read_options(options, usual_tokens)  # a mistake should not wait for a download
    if project and no_project:
        raise RequestError("Give --project or --no-project, not both.")
    if file is None and (line or column):
        raise RequestError("--line and --column need --file.")
    if file is not None and prompt is not None:
        raise RequestError("Give a prompt or --file, not both. --context adds a file to a prompt.")
    if raw and (context or project):
        raise RequestError("--raw adds nothing to the prompt. Leave out --context and --project.")
    inputs = Inputs(settings, encoding)
    text, piped = _read_texts(inputs, prompt, file, context or [], raw=raw)
    prefix, suffix = _split_at(text, line, column)
    others = [path for path in context or () if str(path) != STANDARD_INPUT]
    path = None if file is None or str(file) == STANDARD_INPUT else file.absolute()

    request: Raw | Suggest | Write
    asked = None
    if raw:
        request = asking.raw_request(inputs, prefix, path)
    elif file:
        from geexmlx.workspace.privacy import project_root

        if path and project is None and not no_project and settings.project_context:
            project = project_root(path)
        asked = asking.suggestion_request(
            inputs, prefix, suffix, language, path, piped, others, project
        )
        request = asked.request
    else:
        request = asking.writing_request(inputs, prefix, language, piped, others, project)

    from geexmlx.service.tidying import tidying_meanwhile

    with tidying_meanwhile(settings):
        if show_prompt:
            seen = _prompt_for(request, settings, checked)
            if json:
                print_json({"prompt": seen})
            else:
                _print_text(seen)
            return
        with closing(open_service(settings)) as service:
            timed = read_options(options, usual_tokens)  # its timeout starts here
            stream = service.submit(request, timed)
            stream = asked.vetted(stream, timed) if asked else stream
            if json:
                print_json(stream.result().to_json())
            else:
                _print_stream(stream)


def _prompt_for(request: Raw | Suggest | Write, settings: Settings, options: Options) -> str:
    """Returns the prompt that the model would see, without loading any weights."""
    if isinstance(request, Raw):
        return str(request.prompt)
    if isinstance(request, Write) and not request.material:
        from geexmlx.prompts.write.repairing import repair_prompt

        return repair_prompt(request.text, request.language).prompt
    if settings.server:
        with closing(open_service(settings)) as service:
            return service.prompt(request, options)
    from geexmlx.service.preview import preview_prompt

    return preview_prompt(request, settings, options)


def _read_texts(
    inputs: Inputs, prompt: str | None, file: Path | None, context: list[Path], *, raw: bool
) -> tuple[str, str]:
    """Returns the prompt or the document, and any other text that came on standard input."""
    is_asked_for = STANDARD_INPUT in map(str, context)
    if str(file or prompt) == STANDARD_INPUT or (file is None and prompt is None):
        if is_asked_for:
            raise RequestError(
                "Standard input can be only one of the prompt, --file and --context."
            )
        if file is None and (sys.stdin is None or (prompt is None and sys.stdin.isatty())):
            raise RequestError('Say what to write, as in: geex complete -l python "bubble sort"')
        return inputs.standard_input(), ""
    text = inputs.file(file) if file else inputs.argument(prompt or "")
    if raw:
        return text, ""
    if is_asked_for:
        return text, inputs.standard_input()
    # Programs call this at a cursor, where a wait would be felt.
    return text, inputs.piped(0 if file else PIPE_SECONDS)


def _split_at(text: str, line: int | None, column: int | None) -> tuple[str, str]:
    """Returns the text before and after the cursor. Lines and columns count from 1."""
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


def _print_stream(stream: Stream) -> None:
    """Prints the answer as it comes, and then logs why it was empty or cut short.

    A pipe gets exactly the text. A terminal gets a final newline too.
    """
    piece = "\n"
    try:
        for piece in stream:
            print(piece, end="", flush=True)
    finally:
        if sys.stdout.isatty() and not piece.endswith("\n"):
            print()
    done = stream.result()
    for edit in done.edits:
        log.info("The file's imports also need: %s", edit.text.strip(", \r\n"))
    if done.empty_reason:
        remedy = " --min-confidence 0 prints it." if "the floor" in done.empty_reason else ""
        log.info("No suggestion: %s.%s", done.empty_reason, remedy)
    elif done.finish_reason == "length":
        log.info("Stopped after %d tokens. --max-tokens allows more.", done.usage.completion_tokens)
    elif done.finish_reason == "repetition":
        log.info("Stopped where the model began to repeat itself.")
