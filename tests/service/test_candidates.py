"""N-grams, candidates and confidence, on a real model and on the scripted one."""

import inspect
import textwrap

import pytest
from support.projects import write_files
from support.scripted import says

import geexmlx
from geexmlx.engine.drafting import Drafter
from geexmlx.engine.generation import Generation

CALL = "ledger.zq_post(entry, audit=Trail.QUUX)"
CALLER = "def settle(ledger, entry):\n    entry.validate()\n    "


@pytest.fixture(scope="module")
def model(trained):
    with geexmlx.load(trained("smollm2-135m"), backend="cpu") as model:
        yield model


@pytest.fixture
def project(tmp_path):
    files = {
        f"{name}.py": f"{CALLER.replace('settle', name)}{CALL}\n" for name in ("aa", "bb", "cc")
    }
    return write_files(tmp_path / "project", files)


def test_ngrams_bring_a_line_that_the_prompt_does_not_have(trained, project):
    # This prompt is too small to show any other code.
    with geexmlx.load(trained("smollm2-135m"), backend="cpu", prompt_tokens=64) as model:
        done = model.complete(f"{CALLER}ledger.", path="a.py", project=project, candidates=1)
        assert "zq_post" not in done.prompt and done.text.startswith(CALL.removeprefix("ledger."))
        assert "zq" not in model.complete(f"{CALLER}ledger.", path="a.py").text
        assert (
            "zq"
            not in model.complete(f"{CALLER}ledger.", raw=True, project=project, max_tokens=8).text
        )


@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_ngrams_guide_every_backend_and_infill_models(converted, backend, project, family):
    """Random weights are in doubt about everything."""
    with geexmlx.load(converted(family), backend=backend, prompt_tokens=64) as model:
        asked = {"path": "a.py", "project": project, "max_tokens": 6, "candidates": 1}
        done = model.complete(f"{CALLER}ledger.zq_post(entry,", **asked)
    assert "Trail" not in done.prompt and done.text.startswith(" audit")


def test_the_projects_ngrams_are_drafts(scripted, project, monkeypatch):
    guesses = []
    accept = Generation.accept
    monkeypatch.setattr(
        Generation, "accept", lambda job, *rest: guesses.append(job._guess) or accept(job, *rest)
    )
    model = scripted(says("date()\n    ", f"{CALL}\n\n\nx = 1\n"), prompt_tokens=64)
    assert model.complete(CALLER, path="a.py", project=project).text == CALL
    drafts = [model.tokenizer.decode(guess.tokens) for guess in guesses if guess]
    assert any("Trail" in draft for draft in drafts)


@pytest.mark.parametrize("name", ["sys", "re"])
def test_the_text_after_the_cursor_chooses_among_candidates(model, name):
    use = {"sys": "sys.exit(len(sys.argv))", "re": "re.compile('a+', re.I)"}[name]
    done = model.complete(
        "import os\nimport ", suffix=f"\n{use}\n", language="python", candidates=8
    )
    assert done.text == name and done.alternatives and name not in done.alternatives
    assert len(set(done.alternatives)) == len(done.alternatives) < 8


def test_one_candidate_has_no_alternatives_and_a_stream_gives_the_ranked_text(model):
    prefix = "import os\nimport "
    asked = {"suffix": "\nre.compile('a+', re.I)\n", "language": "python"}
    alone = model.complete(prefix, candidates=1, **asked)
    stream = model.stream(prefix, candidates=8, **asked)
    assert "".join(stream) == stream.result().text == "re" and alone.alternatives == ()


def test_candidates_leave_no_caches_behind(model):
    text = "import os\nimport json\n\n"
    for line in ("a = 1\n", "b = os.sep\n", "c = [a]\n", "d = json.dumps(c)\n") * 2:
        model.complete(text := text + line, suffix="\nprint(d)\n", path="kept.py", candidates=4)
    idle = model._service.scheduler.caches._idle
    assert sum("kept.py" in model.tokenizer.decode(entry.tokens) for entry in idle) <= 5


def test_confidence_is_high_for_a_forced_line_and_low_for_an_open_one(model):
    forced = model.complete("if __name__ == '__ma", language="python")
    free = model.complete("def f():\n    print('", language="python")
    assert forced.confidence > 0.7 and free.confidence < 0.2


def test_a_line_that_cannot_reach_the_floor_is_given_up_early(scripted):
    line = "first + second + third + fourth + fifth"
    model = scripted(says("x = ", f"{line}\ny = 2\n", logprob=-1.0))
    shown = model.complete("x = ", language="python", candidates=1)
    silent = model.complete("x = ", language="python", min_confidence=0.5)
    assert shown.text == line and silent.text == "" and "confidence" in silent.empty_reason
    assert silent.usage.completion_tokens < shown.usage.completion_tokens / 3


def whole_guess(drafter, guess, limit):
    """In place of a length that depends on timings."""
    return guess.tokens[:limit] if guess else []


def test_drafting_through_a_half_typed_word_changes_no_suggestion(trained, monkeypatch):
    monkeypatch.setattr(Drafter, "draft", whole_guess)
    source = inspect.getsource(textwrap.TextWrapper._handle_long_word)
    cursors = range(source.rindex("cur_line.append") - 8, source.rindex("cur_line.append") + 30, 3)
    texts = {}
    for drafting in (True, False):
        with geexmlx.load(trained("smollm2-135m"), backend="cpu", drafting=drafting) as model:
            asked = {"language": "python", "max_tokens": 8}
            texts[drafting] = [model.complete(source[:at], **asked).text for at in cursors]
    assert texts[True] == texts[False] and sum(map(bool, texts[True])) > len(cursors) / 2


def test_a_half_typed_word_and_what_follows_it_share_a_pass(scripted, monkeypatch):
    monkeypatch.setattr(Drafter, "draft", whole_guess)
    line, passes = "return self.width - len(text)", {}
    typed = f"def room(self, text):\n    {line}\n\n\ndef left(self, text):\n    return self.wi"
    for drafting in (True, False):
        script = says("left(self, text):\n    ", f"{line}\n")
        model = scripted(script, drafting=drafting)
        assert model.complete(typed, language="python", max_tokens=0).text == ""
        script.steps.clear()
        done = model.complete(typed, language="python", max_tokens=3, candidates=1)
        assert done.text and "dth - len(text)".startswith(done.text)
        passes[drafting] = script.passes
    assert passes[True] == 1 and passes[False] >= 3
