"""Reads llama.cpp's files as if they were the publisher's checkpoint."""
