"""`geex lsp`: suggestions in any editor, by the Language Server Protocol."""
