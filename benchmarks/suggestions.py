"""Exact first lines at the cursors of `geex eval`, from this geexmlx and from a release.

Each side runs in a process of its own, through the public API, and appends to a file. A run that
is stopped goes on where it was, and `--report` scores what there is.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path
from statistics import fmean

from workspace import WORK, print_table

from geexmlx.evaluate.cursors import choose_holes, parses
from geexmlx.prompts.language.lookup import require_language
from geexmlx.settings.values import DEFAULT_FLOOR

WORKER = """
import inspect, json, sys
import geexmlx

model = geexmlx.load(sys.argv[1], backend="cpu", threads=int(sys.argv[2]))
knows_projects = "project" in inspect.signature(model.complete).parameters
for line in sys.stdin:
    hole = json.loads(line)
    more = {"project": hole["project"]} if knows_projects else {}
    if knows_projects:
        project = model._documents.project(hole["project"])
        if not project.revision:
            project.refresh()
        project.wait(None)
    done = model.complete(hole["prefix"], suffix=hole["suffix"], path=hole["path"], **more)
    print(json.dumps({"text": done.text, "confidence": done.confidence}), flush=True)
"""


def holes_of(projects, seed):
    """A file of each project in turn, so that part of a run is a fair sample too."""
    by_project = []
    for project in projects:
        folder, language, count = project.rsplit(":", 2)
        by_file = defaultdict(list)
        for hole in choose_holes(Path(folder), int(count), seed, require_language(language)):
            by_file[hole.file.path].append((str(Path(folder).resolve()), hole))
        by_project.append(by_file.values())
    return [
        pair for turn in zip_longest(*by_project, fillvalue=[]) for file in turn for pair in file
    ]


def results(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def run(python, model, threads, holes, path):
    lines = []
    for project, hole in holes[len(results(path)) :]:
        text = hole.file.text
        around = {"prefix": text[: hole.start], "suffix": text[hole.end :]}
        lines.append(json.dumps({"project": project, "path": str(hole.file.path), **around}))
    with path.open("a") as output:
        command = [python, "-P", "-c", WORKER, model, str(threads)]
        subprocess.run(command, input="\n".join(lines), stdout=output, text=True, check=True)


def share(outcomes):
    outcomes = list(outcomes)
    return f"{fmean(outcomes):.1%}" if outcomes else ""


def row(name, cases):
    """A case is a hole, our result, and the release's or None."""

    def is_exact(hole, result):
        return result["text"].partition("\n")[0].rstrip() == hole.truth

    ours = [(hole, result, is_exact(hole, result)) for hole, result, _ in cases]
    shown = [each for each in ours if each[1]["text"] and each[1]["confidence"] >= DEFAULT_FLOOR]
    sound = [(h, r) for h, r, _ in ours if r["text"] and parses(h.file.text, h.file.language)]
    return (
        name,
        len(cases),
        share(is_exact(hole, theirs) for hole, _, theirs in cases if theirs),
        share(exact for _, _, exact in ours),
        share(exact for hole, _, exact in ours if hole.is_at_line_start),
        share(exact for _, _, exact in shown),
        share(result["confidence"] >= DEFAULT_FLOOR for _, result, exact in ours if exact),
        share(
            parses(hole.filled_with(result["text"]), hole.file.language) for hole, result in sound
        ),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("projects", nargs="+", metavar="FOLDER:LANGUAGE:CURSORS")
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument("--release", metavar="PYTHON", help="run this installation's side instead")
    parser.add_argument("--report", action="store_true")
    parser.add_argument("--name", default="suggestions", help="of the files of results")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=2)
    chosen = parser.parse_args()
    holes = holes_of(chosen.projects, chosen.seed)
    WORK.mkdir(parents=True, exist_ok=True)
    ours, theirs = (WORK / f"{chosen.name}-{side}.jsonl" for side in ("ours", "release"))
    if not chosen.report:
        python, path = (chosen.release, theirs) if chosen.release else (sys.executable, ours)
        run(python, chosen.model, chosen.threads, holes, path)

    groups = defaultdict(list)
    paired = results(theirs) or [None] * len(holes)
    for (_, hole), *both in zip(holes, results(ours), paired, strict=False):
        groups[hole.file.language.name].append((hole, *both))
    groups["All"] = [case for cases in groups.values() for case in cases]
    header = (
        "",
        "Cursors",
        "Release",
        "Exact",
        "At line start",
        "Right of shown",
        "Shown of right",
    )
    print_table((*header, "Still parses"), [row(name, cases) for name, cases in groups.items()])


if __name__ == "__main__":
    main()
