"""Gathers what `geex complete` shows the model beside a request or a document."""

from collections.abc import Sequence
from pathlib import Path

from geexmlx.api.requests import MAX_KNOWLEDGE_CHARACTERS, MAX_SNIPPETS, Snippet
from geexmlx.cli import inputs
from geexmlx.cli.terminal import log
from geexmlx.prompts.context.credentials import without_credential_lines
from geexmlx.prompts.write.material import excerpts, words_of
from geexmlx.settings.values import Settings
from geexmlx.text.textfile import with_lf
from geexmlx.workspace.context import MAX_CONTEXT_FILES, display_name, require_project
from geexmlx.workspace.privacy import Label, StrPath

_CHARACTERS_A_TOKEN = 3
_QUERY_CHARACTERS = 2000


def for_request(
    request: str, piped: str, context: Sequence[Path], project: Path | None, settings: Settings
) -> tuple[Snippet, ...]:
    """What the user pointed at most directly gets room first, and goes nearest the request."""
    room = whole_room = min(
        settings.prompt_tokens * _CHARACTERS_A_TOKEN, MAX_KNOWLEDGE_CHARACTERS // 2
    )
    files = inputs.read_files([path for path in context if not path.is_dir()], settings)
    in_folders = inputs.read_files([path for path in context if path.is_dir()], settings)
    from_pipe = Snippet("", without_credential_lines(with_lf(piped)))
    groups = [
        [from_pipe],
        _snippets(files, None),
        _snippets([each for each in in_folders if each not in files], None),
    ]
    material: list[Snippet] = []
    for group in groups:
        kept = excerpts(group, request, room)
        if _size(kept) < _size(group):
            log.info("Only part of the context fits in the prompt. --prompt-tokens allows more.")
        material, room = [*kept, *material], room - sum(len(each.text) for each in kept)
    if project:
        root, given = require_project(project), dict(files + in_folders)
        rest = [
            (path, text) for path, text in inputs.read_files([root], settings) if path not in given
        ]
        others = [each for each in _snippets(rest, root) if each.text != from_pipe.text]
        query = f"{request}\n{piped[:_QUERY_CHARACTERS]}"
        material[:0] = excerpts(others, query, min(room, whole_room // 2), only_related=True)
    return tuple(material[-MAX_SNIPPETS:])


def for_document(
    prefix: str, piped: str, context: Sequence[Path], settings: Settings
) -> list[StrPath | tuple[StrPath, str]]:
    """A request takes only so many files, so a folder gives those most like the text."""
    wanted = words_of(prefix[:_QUERY_CHARACTERS] + prefix[-_QUERY_CHARACTERS:])
    in_folders = inputs.read_files([path for path in context if path.is_dir()], settings)
    in_folders.sort(key=lambda file: -len(wanted & words_of(f"{file[0].stem} {file[1]}")))
    from_pipe = [(Label("standard input"), piped)] if piped.strip() else []
    files = [path for path in context if not path.is_dir()]
    return [*from_pipe, *files, *in_folders[:MAX_CONTEXT_FILES]]


def _snippets(files: Sequence[tuple[Path, str]], root: Path | None) -> list[Snippet]:
    return [
        Snippet(display_name(path, root), without_credential_lines(text)) for path, text in files
    ]


def _size(snippets: Sequence[Snippet]) -> int:
    return sum(len(snippet.text.strip()) for snippet in snippets)
