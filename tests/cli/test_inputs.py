"""Pipes, files and folders, for `geex complete` and `geex chat`."""

import json
import subprocess

import pytest
from support.commands import GEEX
from support.forked import geex
from support.http_client import post
from support.scripted import says
from support.servers import serving_scripted

from geexmlx.api.options import read_options
from geexmlx.api.requests import Snippet, Write
from geexmlx.cli import material
from geexmlx.cli.inputs import Inputs
from geexmlx.prompts.language.lookup import language_named
from geexmlx.settings.values import Settings

HOOKS = "HOOKS = []\n\n\ndef register_hook(callback):\n    HOOKS.append(callback)\n"
REQUEST = "write a test for this"
SHOW = ("complete", "--show-prompt", "-l", "python")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    files = {
        "src/hooks.py": HOOKS,
        "src/shapes.py": "def circle_area(radius):\n    return 3.14 * radius**2\n",
        "src/secrets.py": "hook = 'hidden'\n",
        "src/ignored.py": "hook = 'hidden'\n",
        ".gitignore": "ignored.py\n",
        ".git/HEAD": "ref: refs/heads/main\n",
    }
    for name, text in files.items():
        (tmp_path / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "work" / name).write_text(text)
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


def test_piped_code_goes_before_the_request_and_stays_out_of_the_answer(scripted):
    answer = "def test_hooks():\n    register_hook(print)\n"
    with serving_scripted(scripted(says(f"{REQUEST}\n", answer))) as url:
        piped = HOOKS.replace("\n", "\r\n").encode("utf-16")
        done = geex("complete", "-l", "python", REQUEST, "--json", "--server", url, input=piped)
    result = json.loads(done.stdout)
    assert result["prompt"] == f"# language: Python\n{HOOKS}\n\n# {REQUEST}\n"
    assert result["text"].strip() == answer.strip()


def test_an_open_pipe_with_nothing_in_it_is_given_up():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*GEEX, *SHOW, REQUEST], text=True, **pipes) as process:
        assert process.wait(120) == 0
        assert process.stdout.read() == f"# language: Python\n# {REQUEST}\n"
        assert "Nothing came on standard input" in process.stderr.read()


def test_a_file_can_come_on_standard_input_with_a_folder_as_its_context(folder):
    done = geex(*SHOW, "--file", "-", "--line", 2, "--context", "src", input=b"a = 1\nregi\nb = 2")
    assert done.stdout.endswith("a = 1\nregi") and "def register_hook" in done.stdout
    assert "hidden" not in done.stdout
    twice = geex(*SHOW, "--file", "-", "--context", "-")
    assert twice.returncode == 2 and "Standard input can be only one" in twice.stderr


def test_a_folder_is_shown_whole_and_a_project_only_where_it_is_related(folder):
    def names(context, project):
        python, inputs = language_named("python"), Inputs(Settings())
        found = material.for_request("remove all hooks", python, "", context, project, inputs)
        return [snippet.file for snippet in found]

    assert names([folder / "src"], None) == ["src/hooks.py", "src/shapes.py"]
    assert names([], folder) == ["src/hooks.py"]
    assert names([folder / "src/shapes.py", folder / "src/ignored.py"], folder) == [
        "src/hooks.py",
        "src/shapes.py",
    ]


@pytest.mark.parametrize(
    ("language", "text"), [("java", HOOKS), ("python", "Traceback (most recent call last):\n")]
)
def test_what_is_not_code_of_the_language_becomes_comments(scripted, language, text):
    request = Write(REQUEST, language, (Snippet("", text),))
    prompt = scripted(says("never", ""))._service.prompt(request, read_options({}, 16))
    assert f"{'#' if language == 'python' else '//'} {text.splitlines()[0]}\n" in prompt


def test_too_much_material_is_cut_to_what_the_request_is_about(scripted):
    filler = "".join(f"def other_{number}():\n    pass\n\n\n" for number in range(3000))
    model = scripted(says("never", ""), prompt_tokens=200)
    snippets = [vars(Snippet("", text)) for text in ("x" * 50_000, f"{filler}{HOOKS}\n{filler}")]
    request = {"kind": "write", "text": "test hooks", "language": "python", "material": snippets}
    with serving_scripted(model) as url:
        prompt = post(url, "/geex/prompt", {"request": request})["prompt"]
    assert "def register_hook" in prompt and len(model.tokenizer.encode(prompt)) <= 200


def test_chat_answers_once_about_files_and_a_pipe(scripted, folder):
    script, seen = says("assistant\n", "It registers."), []
    script.before_step = lambda rows: seen.extend(rows[0].tokens)
    model = scripted(script, "qwen2")
    with serving_scripted(model) as url:
        files = ("src/hooks.py", "src/secrets.py")
        done = geex("chat", "--server", url, "what is it?", *files, input=b"a ``` fence")
    assert (done.returncode, done.stdout) == (0, "It registers.\n")
    assert "Left out src/secrets.py" in done.stderr
    asked = f"src/hooks.py:\n```\n{HOOKS}```\n\n````\na ``` fence\n````\n\nwhat is it?"
    assert model.tokenizer.decode(seen).startswith(f"user\n{asked}\n")


def test_a_conversation_with_standard_input_closed_is_refused():
    closed = ["/bin/sh", "-c", 'exec "$@" <&-', "sh", *GEEX, "chat", "-m", "missing/"]
    done = subprocess.run(closed, capture_output=True, text=True)
    assert done.returncode == 2 and "Add a question" in done.stderr


@pytest.mark.parametrize("flag", ["--context", "--project"])
def test_raw_refuses_what_it_would_not_use_at_a_cursor(tmp_path, flag):
    (file := tmp_path / "a.py").write_text("x = ")
    done = geex("complete", "--show-prompt", "--raw", "--file", file, flag, tmp_path)
    assert done.returncode == 2 and "Leave out --context and --project" in done.stderr


@pytest.mark.parametrize("flag", ["--file", "--context"])
def test_a_huge_or_endless_file_is_refused(tmp_path, flag):
    with (huge := tmp_path / "huge.py").open("wb") as file:
        file.truncate(640 << 20)
    for path in (huge, "/dev/zero"):
        done = geex(*SHOW, flag, path, *[REQUEST] * (flag == "--context"))
        assert done.returncode == 1 and "has over 64 MiB" in done.stderr
