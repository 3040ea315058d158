"""The decoder in C, over the mapped weights file."""
