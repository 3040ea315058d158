"""Reads a publisher's files: checkpoints, pickles and adapters."""
