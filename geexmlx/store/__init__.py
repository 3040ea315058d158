"""The format of a model folder, and the table of model families."""
