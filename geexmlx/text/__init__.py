"""Bytes as text, and sizes as people read them."""
