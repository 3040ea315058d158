"""What goes into a prompt, and how seldom its start moves."""

import os
from itertools import pairwise

import pytest
from support.scripted import says

from geexmlx.prompts.cursor import surroundings
from geexmlx.prompts.language import lexer

HEAD = "import os\nfrom typing import (\n    Any,\n)\n\n"


def functions(count, name="helper"):
    return "".join(f"def {name}_{n}(value):\n    return value + {n}\n\n" for n in range(count))


@pytest.fixture
def model(scripted):
    return scripted(says("never", ""), prompt_tokens=1024)


def prompt(model, prefix, **arguments):
    return model.complete(prefix, language="python", timeout=0, **arguments).prompt


@pytest.mark.parametrize(
    "body",
    [functions(10_000), "x = [" + "1, " * 350_000, "# " + "排序🙂" * 20_000],
    ids=["lines", "line", "dense"],
)
def test_a_huge_file_keeps_its_tag_imports_and_end_within_the_budget(model, body):
    text = prompt(model, HEAD + body + "\nlast = ")
    assert text.startswith(f"# language: Python\n{HEAD}") and text.endswith(
        body[-50:] + "\nlast = "
    )
    assert 200 < len(model.tokenizer.encode(text)) <= 1024


def test_work_does_not_grow_with_the_file(model, monkeypatch):
    seen = []
    encode = model.tokenizer.encode
    monkeypatch.setattr(
        model.tokenizer, "encode", lambda text: seen.append(len(text)) or encode(text)
    )
    monkeypatch.setattr(
        surroundings, "scan", lambda text, *rest: seen.append(len(text)) or lexer.scan(text, *rest)
    )
    for text in (functions(10_000), "1, " * 350_000):
        prompt(model, text, suffix=text)
    assert sum(seen) < 40_000


def test_the_start_of_the_prompt_moves_rarely(model):
    text, others = HEAD + functions(400), {"util.py": functions(200, "tool") + "def value(): ...\n"}
    prompts = [prompt(model, text[:end], context=others) for end in range(9_000, 13_000, 7)]
    moves = sum(not later.startswith(earlier) for earlier, later in pairwise(prompts))
    assert 1 <= moves <= 6


def test_moving_the_cursor_within_the_first_window_keeps_the_other_files_as_they_are(model):
    text = "".join(f"total_{n} = tool_{n * 7}(n)\n" for n in range(60))
    others = {"util.py": functions(500, "tool")}
    ends = text.index("total_3 "), text.index("tool_140") + 6
    prompts = [prompt(model, text[:end], suffix=text[end:], context=others) for end in ends]
    assert "# Path: util.py" in prompts[0] and prompts[1].startswith(prompts[0])


def test_the_relevant_piece_is_chosen_and_commented(model):
    wanted = "def parse_invoice(blob):\n    return blob.total\n"
    others = {
        "a.py": functions(300),
        "billing.py": f"{functions(150, 'tool')}{wanted}\n{functions(9)}",
    }
    text = prompt(model, "from billing import parse_invoice\n\nx = ", context=others)
    assert (
        "# Path: billing.py\n" in text
        and "# def parse_invoice(blob):\n#     return blob.total\n" in text
    )
    assert (
        text.startswith("# language: Python\n") and text.endswith("\n\nx = ") and "a.py" not in text
    )


def test_secret_and_ignored_files_stay_out(model, tmp_path):
    files = {
        ".env": "A=LEAK", ".env.local": "A=LEAK", "id_rsa": "LEAK", "server.pem": "LEAK",
        "secrets.py": "LEAK = 1", "build/out.py": "LEAK = 1", "sub/mine.py": "LEAK = 1",
        "notes.txt": "-----BEGIN RSA PRIVATE KEY-----\nLEAK",
        "settings.py": 'API_KEY = "LEAK-0123456789"\nDEBUG = True',
        "sub/kept.log": "KEPT",
    }  # fmt: skip
    rules = {
        ".git/HEAD": "",
        ".gitignore": "build/\n*.log\n[\n",
        "sub/.gitignore": "!kept.log",
        ".geexignore": "mine.py",
    }
    for name, text in (files | rules).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    os.symlink(tmp_path / ".env", tmp_path / "link.py")
    paths = [tmp_path / name for name in (*files, "link.py")]
    for context in (paths, {str(path): path.read_text() for path in paths}):
        text = prompt(model, "x = ", context=context)
        assert "LEAK" not in text and str(tmp_path) not in text
        assert "# DEBUG = True" in text and "# Path: sub/kept.log\n# KEPT" in text


def test_markers_in_a_document_stay_text(scripted):
    model = scripted(says("never", ""), "qwen2")
    plain, marked = (
        model.complete(text, timeout=0).usage.prompt_tokens for text in ("", "<|fim_middle|>")
    )
    assert marked - plain == len(model.tokenizer.encode("<|fim_middle|>")) > 1


def test_the_language_comes_from_the_path_or_the_shebang(model):
    assert model.complete("x", path="A.java", timeout=0).prompt == "// language: Java\nx"
    assert model.complete("#!/bin/bash\n", timeout=0).prompt == "# language: Shell\n#!/bin/bash\n"
    assert prompt(model, "# language: Python\nx") == "# language: Python\nx"
