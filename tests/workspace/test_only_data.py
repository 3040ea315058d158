"""Looking at a project runs nothing, whatever its settings say and whatever Git would do."""

import os
import random
import subprocess

import pytest
from support.commands import GEEX
from support.forked import client, geex
from support.projects import commit, git, repository, write_files
from support.waiting import eventually

from geexmlx.evaluate.commits import small_commits
from geexmlx.workspace.privacy import is_private
from geexmlx.workspace.walking import source_paths

APP = "from parcels import ship\n\ncost = ship("
PARCELS = "def ship(weight_grams):\n    return weight_grams\n"


def lose_object(root, name):
    digest = git(root, "rev-parse", name).strip()
    (root / ".git/objects" / digest[:2] / digest[2:]).unlink()


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "ran"


@pytest.fixture
def trap(tmp_path, marker, monkeypatch):
    """A partial clone that lacks objects, and whose every hook for a program makes `marker`."""
    for name in ("GIT_NO_LAZY_FETCH", "GIT_ALLOW_PROTOCOL"):
        monkeypatch.delenv(name, raising=False)
    files = {"a.py": APP, "parcels.py": PARCELS, ".gitignore": "out/\n", "b.py": "x = 1\n"}
    root = repository(tmp_path / "project", files)
    commit(root)
    commit(root, {"b.py": "x = 2\n"})
    git(root, "update-index", "--skip-worktree", ".gitignore")
    (root / ".gitignore").unlink()
    lose_object(root, "HEAD:.gitignore")
    lose_object(root, "HEAD~:b.py")
    command = f"touch {marker}; false"
    for key, value in {
        "core.repositoryformatversion": "1", "extensions.partialClone": "origin",
        "remote.origin.promisor": "true", "remote.origin.url": str(root),
        "remote.origin.uploadpack": command, "protocol.file.allow": "always",
        "core.fsmonitor": command, "core.pager": command, "diff.external": command,
    }.items():  # fmt: skip
        git(root, "config", key, value)
    return root


def test_the_trap_springs_on_git_itself(trap, marker):
    subprocess.run(["git", "-C", trap, "cat-file", "blob", "HEAD~:b.py"], capture_output=True)
    assert marker.exists()


def test_a_command_and_a_replay_of_commits_run_nothing(trap, marker):
    assert "weight_grams" in geex("complete", "--file", trap / "a.py", "--show-prompt").stdout
    assert list(small_commits(trap, random.Random(0), None)) == [] and not marker.exists()


def test_an_editor_needs_no_git_at_all(trap, marker, converted, tmp_path, monkeypatch):
    hanging = write_files(tmp_path / "bin", {"git": f"#!/bin/sh\ntouch {marker}\nsleep 60\n"})
    (hanging / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(hanging), os.pathsep)

    def knows_the_project():
        editor.suggestion(uri, 2, 12)
        return "weight_grams" in editor.status()["last_request"]["prompt"]

    with client([*GEEX, "lsp", "-m", converted("llama"), "--backend", "cpu"]) as editor:
        editor.open(uri := (trap / "a.py").as_uri(), APP)
        assert eventually(knows_the_project) and not marker.exists()


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A home folder with no settings of Git's."""
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_COUNT"):
        monkeypatch.delenv(name, raising=False)
    return write_files(tmp_path / "user", {"mine": "hidden.py\n"})


NAMES_MINE = "[core]\n\texcludesFile = ~/mine\n"


@pytest.mark.parametrize(
    "files",
    [
        {".config/git/ignore": "hidden.py\n"},
        {".gitconfig": NAMES_MINE},
        {".config/git/config": '[Core]\r\n  excludesfile = "~/mine" ; a comment\r\n'},
        {".gitconfig": "[include]\npath = more\n", "more": NAMES_MINE},
        {".gitconfig": '[includeIf "gitdir:~/work/"]\npath = more\n', "more": NAMES_MINE},
        {".gitconfig": '[includeIf "gitdir/i:WORK/"]\npath = ~/more\n', "more": NAMES_MINE},
    ],
    ids=repr,
)
def test_the_users_own_ignore_files_hold_as_in_git_and_where_git_refuses(user, files):
    root = repository(user / "work/project", {"hidden.py": "x = 1\n", "kept.py": "x = 1\n"})
    write_files(user, files)
    assert git(root, "ls-files", "--others", "--exclude-standard") == "kept.py\n"
    git(root, "config", "core.excludesFile", "/dev/null")
    git(root, "config", "core.repositoryformatversion", "99")
    assert is_private(root / "hidden.py") and list(source_paths(root)) == [root / "kept.py"]


def test_an_ignore_file_for_other_folders_does_not_hold(user):
    root = repository(user / "play", {"hidden.py": "x = 1\n"})
    conditional = '[includeIf "gitdir:~/work/"]\npath = more\n'
    write_files(user, {".gitconfig": conditional, "more": NAMES_MINE})
    assert not is_private(root / "hidden.py")


def test_a_project_is_not_hidden_by_a_repository_of_dotfiles(user):
    repository(user, {".gitignore": "*\n", "loose.py": "x = 1\n"})
    root = repository(user / "code/project", {"a.py": "x = 1\n"})
    assert list(source_paths(root)) == [root / "a.py"] and not is_private(root / "a.py")
    assert is_private(user / "loose.py")


@pytest.mark.timeout(20)
@pytest.mark.parametrize(
    "settings",
    [
        "[include]\npath = pipe\n",
        "[core]\nexcludesFile = .git/pipe\n",
        "[include]\npath = config\n" * 100,
        "[core\nnot settings \0",
    ],
)
def test_settings_that_would_stall_or_confuse_git_are_passed_over(tmp_path, settings):
    root = repository(tmp_path / "project", {"a.py": "x = 1\n"})
    os.mkfifo(root / ".git/pipe")
    write_files(root, {".git/config": settings})
    assert list(source_paths(root)) == [root / "a.py"]


@pytest.mark.parametrize("condition", ["onbranch:work", "hasconfig:remote.*.url:https://work/**"])
def test_an_include_that_may_not_apply_takes_no_ignore_file_away(tmp_path, monkeypatch, condition):
    root = repository(tmp_path / "project", {"mine.py": "x = 1\n", "kept.py": "x = 1\n"})
    settings = f'[core]\nexcludesFile = {tmp_path}/own\n[includeIf "{condition}"]\npath = work\n'
    work = f"[core]\nexcludesFile = {tmp_path}/other\n"
    write_files(tmp_path, {"settings": settings, "work": work, "own": "mine.py", "other": "x"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "settings"))
    assert git(root, "ls-files", "--others", "--exclude-standard").split() == ["kept.py"]
    assert list(source_paths(root)) == [root / "kept.py"]
