"""Answers requests, with a model in this process or with one behind a server."""
