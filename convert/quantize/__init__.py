"""Rounds weights to MLX's affine format, plainly or fitted to real activations."""
