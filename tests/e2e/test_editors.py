"""Real editors, with the shipped configurations and a real model."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

EDITORS = Path(__file__).parents[2] / "editors"
START = "names = ['a', 'b']\nfor name in names:\n    p\n"
FINISHED = "names = ['a', 'b']\nfor name in names:\n    print(name)\n"

NEOVIM_SCRIPT = """
local function ghost_text()
  for _, mark in ipairs(vim.api.nvim_buf_get_extmarks(0, -1, 0, -1, { details = true })) do
    if mark[4].virt_text then return mark[4].virt_text[1][1] end
  end
end
local steps = {
  { function() return #vim.lsp.get_clients({ name = "geex", bufnr = 0 }) > 0 end, "GAr" },
  { function() return ghost_text() == "int(name)" end, "i" },
  { function() return ghost_text() == "nt(name)" end, "<Tab>" },
  { function() return vim.api.nvim_get_current_line():find(")") end, "<Esc>:wq<CR>" },
}
vim.uv.new_timer():start(50, 50, vim.schedule_wrap(function()
  if steps[1] and steps[1][1]() then vim.api.nvim_input(table.remove(steps, 1)[2]) end
end))
"""
EMACS_SCRIPT = """
(progn (find-file "a.py") (call-interactively 'eglot) (goto-char (1- (point-max))) (insert "ri")
       (completion-at-point) (save-buffer))
"""


def program(name):
    if not (path := shutil.which(name)):
        is_required = name == "nvim" and os.environ.get("GEEXMLX_FULL_CI")
        (pytest.fail if is_required else pytest.skip)(f"{name} is not installed")
    return path


@pytest.fixture
def project(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GEEX_MODEL", str(trained("smollm2-360m")))
    monkeypatch.setenv("GEEX_BACKEND", "cpu")
    for kind in ("CONFIG", "DATA", "STATE", "CACHE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / kind))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("a.py").write_text(START)
    return tmp_path


def eventually(condition, seconds=60):
    return any(condition() or time.sleep(0.2) for _ in range(5 * seconds))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_neovim(project, newline):
    version = subprocess.run([program("nvim"), "--version"], capture_output=True, text=True).stdout
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (0, 12):
        pytest.skip("ghost text needs Neovim 0.12")
    Path("a.py").write_text(START, newline=newline)
    (project / "script.lua").write_text(NEOVIM_SCRIPT)
    command = [
        "nvim",
        "--headless",
        "-u",
        EDITORS / "neovim" / "geex.lua",
        "a.py",
        "-S",
        project / "script.lua",
    ]
    subprocess.run(command, stdin=subprocess.DEVNULL, timeout=90, check=True)
    assert Path("a.py").read_bytes() == FINISHED.replace("\n", newline).encode()


@pytest.mark.editors
def test_emacs(project):
    command = [
        program("emacs"),
        "--batch",
        "-l",
        EDITORS / "emacs" / "geex.el",
        "--eval",
        EMACS_SCRIPT,
    ]
    subprocess.run(command, timeout=90, check=True)
    assert Path("a.py").read_text() == FINISHED


@pytest.mark.editors
def test_helix(project):
    shutil.copytree(EDITORS / "helix", project / "CONFIG" / "helix")

    def tmux(*arguments):
        command = [program("tmux"), "-S", project / "tmux", *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout

    def shows(text):
        return eventually(lambda: text in tmux("capture-pane", "-p"))

    tmux("new-session", "-d", f"{program('hx')} a.py")
    try:
        assert shows("for name")
        time.sleep(3)  # Helix asks only a server that has started
        tmux("send-keys", "geAri")
        assert shows("print(name)")
        for keys in ("Tab", "Enter", "Escape", ":wq", "Enter"):
            tmux("send-keys", keys)
            time.sleep(0.3)
        assert eventually(lambda: Path("a.py").read_text() == FINISHED, 5)
    finally:
        tmux("kill-server")


@pytest.mark.editors
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_vs_code(project, monkeypatch, newline):
    from playwright.sync_api import expect, sync_playwright

    monkeypatch.setenv("EXTENSIONS_GALLERY", "{}")  # no marketplace, so no network
    monkeypatch.setenv("PATH", str(Path(program("code-server")).parent), os.pathsep)  # its Node
    monkeypatch.setenv("HOME", str(project))  # it drops our PATH, like a start from the Dock
    (project / ".local" / "bin").mkdir(parents=True)
    (project / ".local" / "bin" / "geex").symlink_to(Path(sys.executable).with_name("geex"))
    Path("a.py").write_text(START, newline=newline)
    server = [
        program("code-server"),
        "--user-data-dir",
        project / "user",
        "--extensions-dir",
        project / "extensions",
    ]
    subprocess.run(
        [*server, "--install-extension", EDITORS / "vscode" / "geexmlx.vsix"], check=True
    )
    (project / "user" / "User").mkdir(exist_ok=True)
    settings = {
        "workbench.startupEditor": "none",
        "telemetry.telemetryLevel": "off",
        "editor.quickSuggestions": {"other": "off"},
        "chat.disableAIFeatures": True,
    }
    (project / "user" / "User" / "settings.json").write_text(json.dumps(settings))
    quiet = ["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"]
    command = [*server, "--auth", "none", "--bind-addr", "127.0.0.1:0", *quiet]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as process,
        sync_playwright() as playwright,
    ):
        try:
            url = next(
                found[0] for line in process.stdout if (found := re.search(r"http://127\S+", line))
            )
            page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
            page.goto(f"{url}?folder={Path.cwd()}")
            page.get_by_role("treeitem", name="a.py").click(timeout=60_000)
            expect(page.locator('.statusbar-item[aria-label*="smollm2-360m: cpu"]')).to_be_visible(
                timeout=60_000
            )
            page.locator(".view-line").nth(2).click()
            page.keyboard.press("End")
            page.keyboard.type("ri")
            expect(page.locator(".view-line").nth(2)).to_have_text("print(name)", timeout=30_000)
            page.keyboard.press("Tab")
            page.keyboard.press("Control+s")
            assert eventually(
                lambda: Path("a.py").read_bytes() == FINISHED.replace("\n", newline).encode(), 10
            )
            page.locator(".statusbar-item", has_text="geex").first.click()
            expect(
                page.locator('.statusbar-item[aria-label*="Suggestions are off"]')
            ).to_be_visible()
        finally:
            os.killpg(process.pid, signal.SIGKILL)
