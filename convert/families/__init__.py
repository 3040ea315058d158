"""Recognises a family, and puts its config, tensors and tokenizer in our terms."""
