"""The decoder in MLX: the same code on Metal, on CUDA and on MLX's CPU device."""
