"""What geexmlx keeps on disk: the model folder's format, the catalogue, downloads and settings."""
