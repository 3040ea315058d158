"""`geex bench` and `geex eval`"""

import random
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from geexmlx.api.options import OptionKeywords
from geexmlx.cli.options import Json, Temperature, TopP, open_local_service, with_settings
from geexmlx.cli.terminal import print_json, print_table, progress_display
from geexmlx.errors import RequestError
from geexmlx.settings.values import Settings
from geexmlx.text.sizes import size_text

if TYPE_CHECKING:
    from geexmlx.service.local import LocalService


def _open_cold(settings: Settings) -> "LocalService":
    """A prompt from an earlier run would flatter the timings."""
    return open_local_service(replace(settings, disk_cache=0))


@with_settings()
def bench(
    settings: Settings,
    prefill: Annotated[int, typer.Option(min=2, help="Tokens in the timed prompt.")] = 256,
    decode: Annotated[int, typer.Option(min=2, help="Tokens to generate.")] = 64,
    file_tokens: Annotated[int, typer.Option(min=32, help="The size of the file typed in.")] = 2000,
    json: Json = False,
) -> None:
    """Measure a model's speed and memory on this machine."""
    from geexmlx.evaluate.bench import measure
    from geexmlx.library import install, locations

    with progress_display() as progress:
        install.obtain(locations.locate(settings.model), progress)  # converting is not loading
    with progress_display() as progress:
        result = measure(lambda: _open_cold(settings), prefill, decode, file_tokens, progress)
    return print_json(result) if json else _print_figures(result)


def _print_figures(result: dict[str, Any]) -> None:
    keystroke = f"{result['keystroke_seconds'] * 1000:.0f} ms for 4 tokens in a cached file"
    if paused := result.get("keystroke_after_pause_seconds"):
        keystroke += f", and {paused * 1000:.0f} ms after a pause"
    memory = size_text(result["peak_memory_bytes"])
    if gpu_memory := result.get("peak_gpu_memory_bytes"):
        memory += f", {size_text(gpu_memory)} on the GPU"
    bandwidth = size_text(result["memory_bytes_per_second"])
    print(
        f"model        {result['model']}: {result['plan']}",
        f"load         {result['load_seconds']:.2f} s to the first token",
        f"prefill      {result['prefill_tokens_per_second']:.1f} tokens/s",
        f"decode       {result['decode_tokens_per_second']:.1f} tokens/s",
        f"keystroke    {keystroke}",
        f"peak memory  {memory}",
        f"bandwidth    decode uses {result['bandwidth_share']:.0%} of {bandwidth}/s",
        sep="\n",
    )


@with_settings()
def evaluate(
    settings: Settings,
    path: Annotated[
        Path,
        typer.Argument(
            exists=True,
            help="A folder of source code, or HumanEval-X or infilling .jsonl(.gz) files.",
        ),
    ],
    edits: Annotated[
        bool,
        typer.Option("--edits", help="Score next edits, by replaying the folder's Git history."),
    ] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Default: 200 cursors or commits, or every problem.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Chooses the cursors, problems and samples.")] = 0,
    language: Annotated[str | None, typer.Option("--language", "-l", help="Only this one.")] = None,
    allow_code_execution: Annotated[
        bool,
        typer.Option("--allow-code-execution", help="Run the model's code, as pass@k must."),
    ] = False,
    pipeline: Annotated[
        Literal["both", "geexmlx", "bare", "reference"],
        typer.Option(
            help="`geexmlx` leaves out the bare model and the steps. `reference` is for pass@k."
        ),
    ] = "both",
    samples: Annotated[int, typer.Option(min=1, help="Solutions to a problem.")] = 1,
    temperature: Temperature = 0.0,
    top_p: TopP = None,
    json: Json = False,
) -> None:
    """Measure the quality of completions, beside the bare model's."""
    from geexmlx.evaluate import cursors, passing, problems
    from geexmlx.model import Model
    from geexmlx.prompts.language.lookup import require_language

    only = require_language(language) if language else None
    rows: list[dict[str, Any]] = []
    if edits:
        from geexmlx.evaluate.edits import choose_commits, evaluate_commits

        commits = choose_commits(path, limit or 200, seed, only)
        with closing(open_local_service(settings)) as service, progress_display() as progress:
            rows = evaluate_commits(service, commits, seed, progress)
        return print_json(rows) if json else print_table(rows)
    with ExitStack() as held:
        progress = held.enter_context(progress_display())
        sets = {file.name: problems.read_problems(file) for file in problems.problem_files(path)}
        if not sets:
            holes = cursors.choose_holes(path, limit or 200, seed, only)
            service = held.enter_context(closing(_open_cold(settings)))
            rows = cursors.evaluate_holes(
                service, path, holes, progress, in_steps=pipeline != "geexmlx"
            )
        elif not allow_code_execution:
            raise RequestError(
                "Scoring runs code that a model wrote, with your rights and only limits on time "
                "and memory. Add --allow-code-execution, ideally inside a container."
            )
        solvers: dict[str, passing.Solver] = {"reference": passing.reference}
        if sets and pipeline != "reference":
            model = held.enter_context(Model(_open_cold(settings)))
            options = OptionKeywords(temperature=temperature, top_p=top_p, seed=seed)
            makers = {"bare": passing.with_bare_model, "geexmlx": passing.with_pipeline}
            solvers = {
                n: make(model, options) for n, make in makers.items() if pipeline in (n, "both")
            }
        for name, all_problems in sets.items():
            if all_problems and only in (None, all_problems[0].language):
                count = min(limit or len(all_problems), len(all_problems))
                indices = sorted(random.Random(seed).sample(range(len(all_problems)), count))
                scores = passing.score(
                    [all_problems[i] for i in indices], solvers, samples, progress
                )
                rows += [{"set": name.partition(".")[0], **row} for row in scores]
    if not rows:
        raise RequestError(f"{path} has no problems{f' in {only.name}' if only else ''}.")
    return print_json(rows) if json else print_table(rows)
