"""Writes a model folder in the format of another runtime."""
