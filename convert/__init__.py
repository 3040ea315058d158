"""A publisher's checkpoint in, a model folder out. NumPy only: no torch and no MLX."""

from geexmlx.convert.converter import convert

__all__ = ["convert"]
