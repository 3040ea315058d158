"""Real Emacs, with each shipped configuration."""

import subprocess
from pathlib import Path

import pytest
from support.editors import EDITORS, FINISHED, program

LSP_MODE_SCRIPT = """
(progn (require 'lsp-mode)
       (setq lsp-auto-guess-root t lsp-client-packages nil lsp-auto-configure nil)
       (find-file "a.py") (lsp)
       (while (not (lsp-feature? "textDocument/inlineCompletion")) (accept-process-output nil 0.1))
       (lsp-inline-completion-mode)
       (dotimes (_ 2) (geex-lsp-control "snooze"))
       (goto-char (1- (point-max))) (insert "ri")
       ;; Emacs is never idle in a batch, so run the timers that would not have waited.
       (dolist (timer (copy-sequence timer-idle-list))
         (when (zerop (float-time (timer--time timer))) (timer-event-handler timer)))
       (call-interactively (key-binding (kbd "TAB"))) (save-buffer))
"""
EMACS_SCRIPT = """
(progn (setq eglot-sync-connect t eglot-connect-timeout 80 jsonrpc-default-request-timeout 80)
       (find-file "a.py") (call-interactively 'eglot)
       ;; Eglot gives up on a request after ten seconds, which loading the model can outlast.
       (while (equal "loading" (plist-get (jsonrpc-request (eglot-current-server)
                               :workspace/executeCommand '(:command "geex.status")) :state))
         (accept-process-output nil 0.1))
       (goto-char (1- (point-max))) (insert "ri")
       (geex-control "toggleSuggestions")
       (completion-at-point)
       (unless (looking-back "ri" nil) (error "A suggestion came though they were off"))
       (geex-control "toggleSuggestions")
       (dolist (name '("snooze" "toggleManual" "toggleDelay" "toggleOneLine" "toggleComments"))
         (dotimes (_ 2) (geex-control name)))
       (geex-control "stats") (save-current-buffer (save-window-excursion (geex-status)))
       (delete-char -1) (insert "i") ; or Eglot would use its last answer again
       (completion-at-point) (save-buffer))
"""


@pytest.mark.editors
def test_emacs_lsp_mode(project):
    emacs = [program("emacs"), "--batch", "--funcall", "package-initialize"]
    found = subprocess.run(
        [*emacs, "--eval", '(kill-emacs (if (locate-library "lsp-inline-completion") 0 1))']
    )
    if found.returncode:
        pytest.skip("lsp-mode 10 is not installed, or is not on EMACSLOADPATH")
    subprocess.run(["git", "init", "--quiet"], check=True)  # lsp-mode asks about a bare folder
    ours = EDITORS / "emacs" / "geex-lsp-mode.el"
    subprocess.run([*emacs, "-l", ours, "--eval", LSP_MODE_SCRIPT], timeout=180, check=True)
    assert Path("a.py").read_text() == FINISHED


@pytest.mark.editors
@pytest.mark.slow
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
