;;; geex-lsp-mode.el --- Ghost text from geexmlx, through lsp-mode  -*- lexical-binding: t -*-

;; Load this from your init file, and run M-x lsp in a buffer.  TAB accepts.
;; geex is an add-on, so it runs beside the language's own server, if there is one.

(require 'json)
(defvar lsp--cur-workspace)             ; so that `let' binds lsp-mode's own variable

(defvar geex-command '("geex" "lsp")
  "The command that starts the server.")

(defun geex--ask-at-each-key ()
  "Have lsp-mode ask for ghost text without first waiting for `lsp-idle-delay'.
That is half a second, so nothing would show while you type."
  (when (fboundp 'lsp-inline-completion--after-change)
    (remove-hook 'lsp-on-change-hook #'lsp-inline-completion--after-change t)
    (add-hook 'after-change-functions #'lsp-inline-completion--after-change 90 t)))

(with-eval-after-load 'lsp-mode
  (when (require 'lsp-inline-completion nil t)
    (lsp-register-client
     (make-lsp-client
      :server-id 'geex
      :new-connection (lsp-stdio-connection (lambda () geex-command))
      :activation-fn (lambda (&rest _) (derived-mode-p 'prog-mode))
      :add-on? t
      :multi-root t))                   ; one copy of the model for every project
    (add-hook 'lsp-inline-completion-mode-hook #'geex--ask-at-each-key)
    (when (eql lsp-inline-completion-idle-delay 2) ; the default, which is long for typing
      (setq lsp-inline-completion-idle-delay 0))
    (unless (lookup-key lsp-inline-completion-active-map (kbd "TAB"))
      (define-key lsp-inline-completion-active-map (kbd "TAB") #'lsp-inline-completion-accept))))

(defun geex-lsp-status ()
  "Show the model, and the last request's prompt and timings."
  (interactive)
  (let* ((lsp--cur-workspace (lsp-find-workspace 'geex))
         (status (lsp-request "workspace/executeCommand" '(:command "geex.status")))
         (json-encoding-pretty-print t))
    (with-output-to-temp-buffer "*geex*"
      (princ (json-encode status)))))

(defun geex-lsp-control (command)
  "Run COMMAND, which is one of geex's controls or its statistics."
  (interactive
   (list (completing-read "geex: " '("toggleSuggestions" "snooze" "toggleManual" "toggleDelay"
                                     "toggleOneLine" "toggleComments" "stats"))))
  (let ((lsp--cur-workspace (lsp-find-workspace 'geex)))
    (lsp-request "workspace/executeCommand" (list :command (concat "geex." command)))))

(provide 'geex-lsp-mode)
;;; geex-lsp-mode.el ends here
