"""Several GPUs, each in a process of its own, since MLX can use only one card in a process."""
