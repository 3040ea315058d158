import json
import shutil
import sys

import pytest
from support import reference
from support.commands import geex
from support.scripted import says

from geexmlx.api.progress import silent
from geexmlx.evaluate import cursors, limits, passing, problems

PROBLEM = {
    "task_id": "Python/0",
    "prompt": 'def double(x):\n    """Twice x."""\n',
    "canonical_solution": "    return 2 * x\n",
    "test": "assert double(4) == 8",
}


@pytest.fixture
def problem_file(tmp_path):
    (tmp_path / "humaneval.jsonl").write_text(json.dumps(PROBLEM) + "\n")
    return tmp_path / "humaneval.jsonl"


def test_a_model_that_knows_the_file_scores_full_marks(scripted, tmp_path):
    text = "".join(f"value_{n} = call({n}, 'text')\n" for n in range(12))
    (tmp_path / "a.py").write_text(text)
    holes = cursors.choose_holes(tmp_path, 8, 0, None)
    assert (
        holes
        == cursors.choose_holes(tmp_path, 8, 0, None)
        != cursors.choose_holes(tmp_path, 8, 1, None)
    )
    right, wrong = (
        {
            row["pipeline"]: row
            for row in cursors.evaluate_holes(
                scripted(script)._service, tmp_path, holes, silent, in_steps=True
            )
        }
        for script in (says("# Path: a.py\n", text), says("never", ""))
    )
    assert [
        right["geexmlx"][key] for key in ("cursors", "exact_line", "edit_similarity", "parses")
    ] == [8, 1, 1, 1]
    assert (wrong["geexmlx"]["exact_line"], wrong["bare"]["shown"]) == (0, 0)


def test_eval_on_a_folder_prints_each_step(converted, tmp_path):
    (tmp_path / "a.js").write_text("let a = 1;\nlet b = 2;\n")
    rows = json.loads(
        geex("eval", tmp_path, "-m", converted("llama"), "--backend", "cpu", "--json").stdout
    )
    assert [row["pipeline"] for row in rows[:6]] == [
        "bare",
        "+ healing",
        "+ fitting",
        "+ context",
        "+ n-grams",
        "geexmlx",
    ]
    assert {(row["language"], row["cursors"]) for row in rows} == {("JavaScript", 2)}


def test_code_runs_only_after_the_flag(problem_file):
    refused = geex("eval", problem_file)
    assert refused.returncode == 2 and "--allow-code-execution" in refused.stderr
    allowed = geex(
        "eval", problem_file, "--allow-code-execution", "--pipeline", "reference", "--json"
    )
    assert json.loads(allowed.stdout) == [
        {"set": "humaneval", "pipeline": "reference", "problems": 1, "pass@1": 1}
    ]


@pytest.mark.parametrize(
    ("body", "score"), [("    return x + x\n\nprint(", 1), ("    return x\n\nprint(", 0)]
)
def test_both_pipelines_are_scored_by_the_tests(scripted, problem_file, body, score):
    model = scripted(says(PROBLEM["prompt"], body))
    solvers = {"bare": passing.with_bare_model(model, {}), "ours": passing.with_pipeline(model, {})}
    rows = passing.score(problems.read_problems(problem_file), solvers, 1, silent)
    assert [row["pass@1"] for row in rows] == [score, score]


def test_pass_at_k():
    assert [passing.pass_at(*case) for case in ((1, 4, 1), (2, 4, 1), (4, 4, 0))] == [0.25, 0.5, 0]


def test_a_missing_toolchain_is_reported_and_not_scored(tmp_path, monkeypatch):
    (tmp_path / "go.jsonl").write_text(json.dumps(PROBLEM | {"task_id": "Go/0"}))
    monkeypatch.setattr(shutil, "which", lambda name: None)
    rows = passing.score(
        problems.read_problems(tmp_path / "go.jsonl"), {"r": passing.reference}, 1, silent
    )
    assert rows == [{"problems": 0, "note": "not scored: go is not installed"}]


@pytest.mark.parametrize(
    ("code", "seconds"),
    [("while True: pass", 0.3), ("import time; a = b'1' * 10**8; time.sleep(20)", 60)],
)
def test_time_and_memory_are_limited(tmp_path, monkeypatch, code, seconds):
    monkeypatch.setattr(limits, "MEMORY_BYTES", 50 << 20)
    assert not limits.run_limited([sys.executable, "-c", code], tmp_path, seconds, {}).succeeded


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *(
            f"humaneval-x/humanevalx_{language}"
            for language in ("python", "cpp", "java", "js", "go", "rust")
        ),
        *(
            f"humaneval-infilling/HumanEval-{kind}Infilling"
            for kind in ("SingleLine", "MultiLine", "RandomSpan")
        ),
    ],
)
def test_reference_solutions_pass_and_empty_ones_fail(name):
    first, *_ = chosen = problems.read_problems(reference.shared("data", f"{name}.jsonl.gz"))[
        :60:30
    ]
    if tool := problems.missing_tool(first.language):
        pytest.skip(f"{tool} is not installed")
    for problem in chosen:
        outcome = problems.run_tests(problem, problem.solution)
        assert outcome.succeeded, outcome.output
    assert not problems.run_tests(first, "").succeeded
