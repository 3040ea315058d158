"""Finds passwords, tokens and private keys in text, so that they go no further."""
