"""Next edits through the Python API. The rules' sure ones need no words from a model."""

import shutil

import numpy as np
import pytest
from support.projects import commit, repository
from support.scripted import says, scripted_service

from geexmlx import Model, RequestError
from geexmlx.api.options import read_options
from geexmlx.api.progress import silent
from geexmlx.api.requests import Rate
from geexmlx.evaluate.edits import choose_commits, choose_spreads, evaluate_commits
from geexmlx.evaluate.edits_across import evaluate_spreads
from geexmlx.prompts.edit.changes import callee_at
from geexmlx.prompts.edit.formats import EDIT_FORMATS, edit_format_of
from geexmlx.prompts.edit.proposals import propose
from geexmlx.prompts.edit.steps import steps_between
from geexmlx.prompts.edit.tokens import Tokens
from geexmlx.prompts.language.lookup import language_named
from geexmlx.prompts.language.syntax import Syntax
from geexmlx.settings.values import Settings
from geexmlx.text.difference import difference

TOTALS = """\
def mean(items):
    total = 0
    for item in items:
        total += item

    print(total)

    return total / len(items)


def other():
    total = 5
    return total
"""


def best(before, after, language=""):
    """The document after the rules' best proposal."""
    syntax = Syntax(after, language_named(language))
    proposals = propose(steps_between([before], after), syntax, difference(before, after)[2])
    return max(proposals, key=lambda proposal: proposal.chance).applied_to(after)


def run_to_the_end(model, history, text, **more):
    cursor = difference(history[-1], text)[2]
    while len(history) < 9 and (
        edit := model.next_edit(text, cursor=cursor, history=history, **more)
    ):
        history, cursor = [*history, text], edit.start + len(edit.text)
        text = text[: edit.start] + edit.text + text[edit.end :]
    return text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_rename_is_finished_within_its_function_and_then_it_is_quiet(base_model, newline):
    before = TOTALS.replace("\n", newline)
    text = run_to_the_end(base_model, [before], before.replace("total", "running", 1), path="a.py")
    assert text == before.replace("total", "running", 4)


@pytest.mark.parametrize(
    ("document", "first", "second"),
    [
        ("p = a.size\n\nq = bee.size\n", ("a.size", "get(a)"), ("bee.size", "get(bee)")),
        ("user_id = 1\n\nsend(USER_ID)\n", ("user_id", "account_id"), ("USER_ID", "ACCOUNT_ID")),
        ("let userId = 1\n\nsetUserId(2)\n", ("userId", "ownerKey"), ("setUserId", "setOwnerKey")),
        ("log(a, 1)\n\nlog(b, 1)\n", ("log(a, 1)", "emit(a, 1, True)"), ("log(b, 1)", "emit(b, 1, True)")),
        ("def area(w):\n    pass\n\nunit = 1\narea(3)\n", ("(w)", "(w, unit)"), ("(3)", "(3, unit)")),
        ("def area(w, h):\n    pass\n\narea(3, 4)\n", ("w, h", "w"), ("3, 4", "3")),
        ("func f(a int) {\n}\n\nf(1)\n", ("a int", "ctx Context, a int"), ("f(1", "f(ctx, 1")),
        ("  width: int\n\n\n  self.width = width\n", ("int\n", "int\n  height: int\n"), ("= width\n", "= width\n  self.height = height\n")),
        ("from a import Tool\nx = 1\nALL = [Pen, Tool]\n", ("from a import Tool\n", ""), (", Tool]", "]")),
    ],
)  # fmt: skip
def test_rules_generalise(document, first, second):
    edited = document.replace(*first)
    assert best(document, edited) == edited.replace(*second)


def test_where_names_are_not_followed_a_rename_still_leaves_strings_and_members_alone():
    before = 'def f() do\n  size = 1\n  g("size", a.size, size)\nend\n'
    after = before.replace("size = 1", "n = 1")
    assert 'g("size", a.size, n)' in best(before, after, "elixir")


def test_what_was_undone_is_not_offered_again(base_model):
    once, twice = (TOTALS.replace("total", "running", count) for count in (1, 2))
    edit = base_model.next_edit(once, cursor=30, history=[TOTALS, once, twice], path="a.py")
    assert once[: edit.start] + edit.text + once[edit.end :] != twice
    assert base_model.next_edit(TOTALS, cursor=30, history=[TOTALS, once], path="a.py") is None


def test_an_edit_that_would_break_the_syntax_is_not_offered(base_model):
    before = (
        "a = [wrap(one)]\nb = [wrap(two)]\n\n\nwrap(three).x = 1\n\n\nfor wrap(c).d in e: pass\n"
    )
    history = [before, before.replace("wrap(one)", "await one")]
    text = history[1].replace("wrap(two)", "await two")
    assert run_to_the_end(base_model, history, text, language="python") == text


@pytest.mark.parametrize("marker", ["", "  # <|file_sep|>"])
def test_qwen_gets_sweeps_format_unless_the_text_has_its_markers(scripted, marker):
    before = f"limit = 3\nif size > limit and ok:\n    pass{marker}\n"
    script = says("<|file_sep|>updated/a.py\n", "if ok:\n    pass\n\x04", logprob=-0.001)
    text = before.removeprefix("limit = 3\n")
    edit = scripted(script, "qwen2").next_edit(text, cursor=0, history=[before], path="a.py")
    assert (
        edit is None
        if marker
        else text[: edit.start] + edit.text + text[edit.end :] == "if ok:\n    pass\n"
    )


def test_a_rating_is_the_sum_of_the_models_log_probabilities(base_model):
    prompt, texts = "import os\nprint(os", (".path.sep)", ".banana)")
    done = base_model._service.submit(Rate(prompt, texts), read_options({}, 0)).result()
    for text, rated in zip(texts, done.logprobs, strict=True):
        ids, skip = (
            base_model.tokenizer.encode(prompt + text),
            len(base_model.tokenizer.encode(prompt)),
        )
        logits = base_model.logits(ids).astype(float)
        logprobs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        expected = sum(logprobs[at - 1, ids[at]] for at in range(skip, len(ids)))
        assert rated.logprob == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize(
    "arguments", [{"cursor": 9}, {"cursor": "0"}, {"history": "x"}, {"history": [1]}]
)
def test_bad_arguments_are_named(scripted, arguments):
    with pytest.raises(RequestError, match=next(iter(arguments))):
        scripted(says("never", "")).next_edit("x = 1", **{"cursor": 0, "history": []} | arguments)


def test_eval_replays_a_history(base_model, tmp_path):
    root = repository(tmp_path / "project", {})
    text = "def f():\n    total = 0\n\n    print(total)\n\n    return total\n"
    commit(root, {"a.py": text})
    commit(root, {"a.py": text.replace("total", "running")})
    (row,) = evaluate_commits(base_model._service, choose_commits(root, 9, 0, None), 0, silent)
    assert (row["commits"], row["right"], row["unwanted"]) == (1, 1, 0)


def test_eval_replays_a_commit_across_files(scripted, tmp_path):
    files = {"a.py": "def load(): ...\n", "b.py": "from a import load\n", "c.py": "load = 1\n"}
    commit(root := repository(tmp_path / "project", files))
    commit(root, {name: files[name].replace("load", "read") for name in ("a.py", "b.py")})
    service = scripted(says("never", ""))._service
    (row,) = evaluate_spreads(service, choose_spreads(root, 9, 0, None), silent)
    assert (row["commits"], row["right"], row["unwanted"]) == (1, 1, 0)


def test_zeta_rewrites_its_editable_region(converted, tmp_path):
    folder = shutil.copytree(converted("qwen2"), tmp_path / "zeta")
    written = "b = 2\nc = 3\n<|editable_region_end|>"
    script = says("### Response:\n<|editable_region_start|>\n", written, logprob=-0.001)
    with Model(scripted_service(Settings(model=str(folder), backend="cpu"), script)) as model:
        edit = model.next_edit("b = 2\nc = 0\n", cursor=5, history=["b = 1\nc = 0\n"], path="a.py")
    assert (edit.start, edit.end, edit.text) == (10, 11, "3")


@pytest.mark.parametrize(
    ("written", "text"), [("b = 2\nc = 3\n>>>>>>> UPDATED\n", "3"), ("NO_EDITS\n", None)]
)
def test_zeta_2_rewrites_the_region_between_its_markers(written, text):
    before, after = "b = 1\nc = 0\n", "b = 2\nc = 0\n"
    rewrite = EDIT_FORMATS["zeta-2"].lay_out(steps_between([before], after), after, "a.py", 5)
    assert rewrite.prompt == (
        "<[fim-suffix]>\n<[fim-prefix]><filename>edit_history\n--- a/a.py\n+++ b/a.py\n"
        "@@ -1,3 +1,3 @@\n-b = 1\n+b = 2\n c = 0\n \n\n<filename>a.py\n"
        "<<<<<<< CURRENT\nb = 2<|user_cursor|>\nc = 0\n=======\n<[fim-middle]>"
    )
    proposal = rewrite.proposal(written.partition(rewrite.stop[0])[0], after)
    assert (proposal and proposal.applied_to(after)) == (text and f"b = 2\nc = {text}\n")


@pytest.mark.parametrize(
    ("name", "control", "chosen"),
    [
        ("zed-industries/zeta-2", "<[fim-suffix]>", ("zeta-2", True)),
        ("Seed-Coder-8B-Base", "<[fim-suffix]>", ("", False)),
        ("zeta-Q4_K_M.gguf", "<|file_sep|>", ("zeta", True)),
        ("gazeta-coder", "<|file_sep|>", ("sweep", False)),
        ("zeta", "", ("", False)),
    ],
)
def test_a_models_edit_format_comes_from_the_table(name, control, chosen):
    assert edit_format_of([name], [control]) == chosen


@pytest.mark.parametrize("language", ["python", ""])
@pytest.mark.parametrize("sign", ["(", ")", "]"])
def test_a_bracket_in_a_string_opens_and_closes_no_call(language, sign):
    tokens = Tokens(f'send(host, "{sign}", port)\n', language_named(language))
    assert callee_at(tokens, tokens.places["port"][0]) == "send"


def test_a_bracket_in_a_comment_closes_no_call():
    tokens = Tokens("send(\n    host,  # 1) first\n    port,\n)\n", language_named("python"))
    assert callee_at(tokens, tokens.places["port"][0]) == "send"


@pytest.mark.parametrize(
    ("use", "left"),
    [
        ('log("a, depth, b", width, depth)\n', 'log("a, depth, b", width)\n'),
        ('print(depth + ":)")\n', ""),
        ("print(depth)  # 1) the depth:\n", ""),
    ],
)
def test_a_removed_names_uses_go_whatever_strings_and_comments_hold(use, left):
    before = f"width = 1\ndepth = 2\nprint(width)\n{use}"
    after = before.replace("depth = 2\n", "")
    assert best(before, after, "python") == f"width = 1\nprint(width)\n{left}"
