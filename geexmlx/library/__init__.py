"""From a model's name to its folder: the catalogue, downloads and the store on disk."""
