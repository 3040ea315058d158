"""A prompt's pages stay on disk only for as long as the files that it came from allow."""

import hashlib
import os
import time

import pytest
from support.commands import GEEX, serving
from support.daemons import end_daemons
from support.forked import client, geex
from support.lsp_client import end_of
from support.projects import repository, write_files
from support.waiting import eventually

from geexmlx.settings.home import prompts_folder

LINES = [f"total_{number} = price_{number} * amount_{number}\n" for number in range(40)]
SOURCE = "".join(LINES)
TOKEN = "ghp_" + "q7Zk2VbN8xLw4RtY6mPc1HdJ9sFg3KaE5uWo"


@pytest.fixture
def root(tmp_path, monkeypatch, converted):
    monkeypatch.setenv("GEEX_MODEL", str(converted("llama")))
    monkeypatch.setenv("GEEX_BACKEND", "cpu")
    return repository(tmp_path / "project", {"src/bill.py": SOURCE})


def pages():
    return {path.name for path in prompts_folder().glob("*")}


def complete(*arguments, **keywords):
    done = geex("complete", "--max-tokens", 1, *arguments, **keywords)
    assert done.returncode == 0, done.stderr


def pages_after_any_command():
    complete("--show-prompt", "-l", "go", "sort a list")
    return pages()


WITHDRAWALS = {
    "geexignore": lambda root, home: write_files(root, {".geexignore": "bill.py\n"}),
    "deleted": lambda root, home: (root / "src/bill.py").unlink(),
    "renamed": lambda root, home: (root / "src/bill.py").rename(root / "src/secrets.py"),
    "edited out": lambda root, home: write_files(root, {"src/bill.py": "".join(LINES[1:])}),
    "globs": lambda root, home: write_files(home, {"settings.toml": 'disabled_globs = ["src/*"]'}),
}


@pytest.mark.parametrize("withdraw", WITHDRAWALS.values(), ids=WITHDRAWALS)
@pytest.mark.parametrize("flags", [[], ["--raw"]], ids=["suggestion", "raw"])
def test_a_files_pages_go_with_it(root, home, withdraw, flags):
    complete("--file", root / "src/bill.py", *flags)
    assert len(pages()) > 1
    withdraw(root, home)
    assert not pages_after_any_command()


def test_so_do_those_of_a_prompt_that_it_informed(root, home):
    write_files(root, {"app.py": "print(1)\n" * 60, "src/bill.py": LINES[0]})
    complete("--file", root / "app.py", "--context", root / "src/bill.py")
    assert pages()
    WITHDRAWALS["geexignore"](root, home)
    assert not pages_after_any_command()


def test_pages_from_before_an_edit_stay_and_writing_more_costs_none(root):
    complete("--file", root / "src/bill.py")
    before = pages()
    write_files(root, {"src/bill.py": f"import os\n{SOURCE}more = 1\n"})
    assert pages_after_any_command() == before
    write_files(root, {"src/bill.py": "".join(LINES[:30])})
    assert set() < pages_after_any_command() < before


def test_pages_expire(root):
    complete("--raw", SOURCE)
    young, *old = sorted(pages())
    for name in pages():
        then = time.time() - (13 if name == young else 15) * 24 * 3600
        os.utime(prompts_folder() / name, (then, then))
    assert old and pages_after_any_command() == {young}


@pytest.mark.parametrize("name", ["secrets.py", "ignored/a.py", "off/a.py"])
def test_a_secret_or_excluded_files_pages_are_never_written(root, home, name):
    write_files(root, {name: SOURCE, ".gitignore": "ignored/\n"})
    write_files(home, {"settings.toml": 'disabled_globs = ["off/*"]'})
    for flags in ([], ["--raw"]):
        complete("--file", root / name, *flags)
        assert not pages()


def test_a_pattern_from_the_projects_top_holds_with_no_project(root, home):
    complete("--file", root / "src/bill.py", "--no-project")
    assert pages()
    write_files(home, {"settings.toml": 'disabled_globs = ["/src/"]'})
    complete("--file", root / "src/bill.py", "--no-project")
    assert not pages()


def test_a_prompt_with_a_credential_in_it_is_never_written(root):
    write_files(root, {"src/bill.py": f'{SOURCE}use("{TOKEN}'})
    complete("--file", root / "src/bill.py")
    complete("--raw", f'{SOURCE}use("{TOKEN}')
    assert not pages()


def test_a_server_does_not_store_a_clients_files(root, converted):
    """It would never learn that one has been excluded or deleted."""
    with serving(converted("llama")) as (_, url):
        complete("--file", root / "src/bill.py", "--server", url)
    assert not pages()


def test_pages_of_the_first_format_go_and_the_users_own_files_stay(home):
    key = "a" * 64
    ours = {key: hashlib.sha256(key.encode() + b"page").digest() + b"page"}
    theirs = {"notes.txt": "mine", "b" * 64: "mine too", "drafts/" + "c" * 64: "mine"}
    write_files(prompts_folder(), ours | theirs)
    write_files(home, {"cache/indexes/mine.sqlite": "mine"})
    assert pages_after_any_command() == {"notes.txt", "b" * 64, "drafts"}
    assert geex("cache", "clear").returncode == 0
    assert all((prompts_folder() / name).read_text() == text for name, text in theirs.items())
    assert (home / "cache/indexes/mine.sqlite").exists()


@pytest.fixture
def new_editor(root, home, monkeypatch):
    monkeypatch.delenv("GEEX_SHARED")
    options = {"maxTokens": 1, "prefetch": False, "timeout": 0}
    with client([*GEEX, "lsp"], options=options) as editor:
        editor.wait_until_loaded()
        yield editor
    end_daemons(home)


@pytest.fixture
def editor(new_editor, root):
    """It has had a suggestion from the daemon, which has yet to write the prompt's last page."""
    uri, text = (root / "src/bill.py").as_uri(), SOURCE + "total = "
    new_editor.open(uri, text)
    new_editor.suggestion(uri, *end_of(text))
    assert new_editor.status()["daemon"] and eventually(lambda: len(pages()) > 1)
    return new_editor


def test_a_daemon_writes_nothing_back_after_the_cache_is_cleared(editor):
    assert geex("cache", "clear").returncode == geex("daemon", "stop").returncode == 0
    assert not pages()


def test_a_daemon_writes_nothing_back_of_a_file_that_is_now_ignored(editor, root, home):
    WITHDRAWALS["geexignore"](root, home)
    editor.notify(
        "textDocument/didSave", {"textDocument": {"uri": (root / ".geexignore").as_uri()}}
    )
    assert eventually(lambda: not pages())
    assert geex("daemon", "stop").returncode == 0 and not pages()


def test_nor_of_one_that_the_editor_now_excludes(editor):
    editor.notify("workspace/didChangeConfiguration", {"settings": {"disabledGlobs": ["src/*"]}})
    assert eventually(lambda: not pages())
    assert geex("daemon", "stop").returncode == 0 and not pages()


def test_nor_of_one_that_the_settings_exclude_after_the_editor_has_gone(editor, root, home):
    editor.process.kill()
    WITHDRAWALS["globs"](root, home)
    assert geex("daemon", "stop").returncode == 0 and not pages()


@pytest.mark.parametrize(
    ("name", "ending"), [("bill.py", "close"), ("bill.py", "exit"), ("new.py", "close")]
)
def test_text_that_was_never_saved_goes_when_its_file_is_closed(new_editor, root, name, ending):
    uri, pasted = (root / "src" / name).as_uri(), SOURCE.replace("price", "pasted")
    new_editor.open(uri, "")
    new_editor.type(uri, 0, 0, pasted)
    new_editor.suggestion(uri, *end_of(pasted))
    assert eventually(pages)
    if ending == "close":
        new_editor.notify("textDocument/didClose", {"textDocument": {"uri": uri}})
    else:
        new_editor.call("shutdown", None)
        new_editor.notify("exit", None)
    assert eventually(lambda: not pages())
    assert geex("daemon", "stop").returncode == 0 and not pages()


def test_text_that_was_saved_stays(editor, root):
    before = {name for name in pages() if "partial" not in name}
    editor.call("shutdown", None)
    editor.notify("exit", None)
    editor.process.wait(30)
    assert geex("daemon", "stop").returncode == 0 and before < pages()
