"""What a prompt can learn from the rest of a project, as functions of text."""
