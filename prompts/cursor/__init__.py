"""A suggestion at a cursor: what the model sees, and how its answer fits the file."""
