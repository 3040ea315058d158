"""The rules that a model's text passes through on its way out."""
